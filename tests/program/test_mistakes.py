"""Each mistake in a program gets one message that points at its line, before a search is paid."""

import copy

import numpy as np
import pytest
import torch
from programs import TEST, VAL, Diary, epoch_of, parts, wrong

import pba

GLOBAL_PARTS = parts()


def no_optimizer(trial):
    model, optimizer, scheduler = parts()
    for _ in trial.epochs(10, model=model, scheduler=scheduler):  # here
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))


def no_scheduler(trial):
    model, optimizer, decay = parts()
    for _ in trial.epochs(10, model=model, optimizer=optimizer):  # here
        epoch_of(model, optimizer, trial.augment)
        decay.step()
        trial.validate(wrong(model))


def no_model(trial):
    model, optimizer, _ = parts()
    for _ in trial.epochs(10, optimizer=optimizer):  # here
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))


def no_scaler(trial):
    model, optimizer, _ = parts()
    tools = {"scaler": torch.amp.GradScaler("cpu")}
    for _ in trial.epochs(10, model=model, optimizer=optimizer):  # here
        tools["scaler"].scale(model(trial.augment(VAL[0]) / 255).sum()).backward()
        tools["scaler"].step(optimizer)
        tools["scaler"].update()
        trial.validate(wrong(model))


def no_average(trial):
    model, optimizer, _ = parts()
    ema = copy.deepcopy(model)
    for _ in trial.epochs(10, model=model, optimizer=optimizer):  # here
        epoch_of(model, optimizer, trial.augment)
        ema[-1].weight.data.lerp_(model[-1].weight.data, 0.5)
        trial.validate(wrong(ema))


def a_late_optimizer(trial):
    model, optimizer, _ = parts()
    for epoch in trial.epochs(10, model=model, optimizer=optimizer):  # here
        if epoch == 1:
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))


def a_model_from_outside(trial):
    model, optimizer, _ = GLOBAL_PARTS
    for _ in trial.epochs(10, model=model, optimizer=optimizer):  # here
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))


def no_loop(trial):  # here
    pass


def no_augment(trial):
    model, optimizer, _ = parts()
    for _ in trial.epochs(10, model=model, optimizer=optimizer):  # here
        epoch_of(model, optimizer, lambda images: images)
        trial.validate(wrong(model))


def seldom_validates(trial):
    model, optimizer, _ = parts()
    for epoch in trial.epochs(10, model=model, optimizer=optimizer):  # here
        epoch_of(model, optimizer, trial.augment)
        if epoch % 5 == 0:
            trial.validate(wrong(model))


def stops_early(trial):
    model, optimizer, _ = parts()
    epochs = trial.epochs(10, model=model, optimizer=optimizer)
    for epoch in epochs:
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))
        if epoch == 8:
            break  # here


def takes_one_epoch(trial):
    model, optimizer, _ = parts()
    next(trial.epochs(10, model=model, optimizer=optimizer))  # here


def a_number_as_state(trial):
    trial.epochs(10, step=0)  # here


def an_object_in_its_state(trial):
    model, optimizer, _ = parts()
    for _ in trial.epochs(10, model=model, optimizer=optimizer, diary=Diary([range(3)])):  # here
        epoch_of(model, optimizer, trial.augment)
        trial.validate(wrong(model))


def crashes(trial):
    return {}["rate"]  # here


def scored_by(make_errors):
    def program(trial):
        model, optimizer, _ = parts()
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, trial.augment)
            trial.validate(make_errors(model))  # here

    return program


def ignores_change(model):
    return lambda change: wrong(model)(lambda images: images)  # here


def accuracy(model):
    return lambda change: ~wrong(model)(change)  # here


MISTAKES = [
    (no_optimizer, r"`optimizer` \(Adam\).*add optimizer=optimizer"),
    (no_scheduler, r"`decay` \(MultiStepLR\)"),
    (no_model, r"`model` \(Sequential\)"),
    (no_scaler, r"`tools\['scaler'\]` \(GradScaler\)"),
    (no_average, "`ema`"),
    (a_late_optimizer, r"An optimiser \(SGD\)"),
    (a_model_from_outside, "Make it inside the function"),
    (no_loop, "never calls trial.epochs"),
    (no_augment, "No image went through trial.augment"),
    (seldom_validates, "without trial.validate"),
    (stops_early, "left early"),
    (takes_one_epoch, "left early"),
    (a_number_as_state, "cannot store step=, a int"),
    (an_object_in_its_state, "diary= holds objects"),
    (crashes, "KeyError: 'rate'"),
    (scored_by(ignores_change), "never calls `change`"),
    (scored_by(accuracy), "Give trial.validate higher_is_better=True"),
    (scored_by(lambda model: 0.5), "takes a function"),
    (scored_by(lambda model: lambda change: np.nan), "NaN"),
    (scored_by(lambda model: lambda change: None), "one for each image, not None"),
    (scored_by(lambda model: lambda change: (0.3, 0.9)), r"not \(0.3, 0.9\)"),
    (scored_by(lambda model: lambda change: model(change(VAL[0]) / 255)), r"shape \(200, 2\)"),
]


@pytest.mark.parametrize(("program", "words"), MISTAKES)
def test_a_mistake_is_named_with_its_line_before_any_member_trains(here, program, words):
    with pytest.raises(pba.PBAError, match=words) as caught:
        pba.search(pba.SearchConfig(program=program, out="run"))
    assert str(caught.value).endswith("# here")
    assert __file__ in str(caught.value)
    assert caught.value.exit_status == 2
    assert not (here / "run/work/rounds").exists()


def test_after_a_mistake_the_same_folder_takes_the_mended_program(here):
    with pytest.raises(pba.PBAError, match="MultiStepLR"):
        pba.screen(pba.ScreenConfig(program=no_scheduler, out="run"))
    assert "Traceback" in (here / "run/logs/rehearsal.log").read_text()
    assert pba.screen(pba.ScreenConfig(program=scored_by(wrong), out="run")).can_judge


def test_a_comparison_needs_a_test_and_says_so_before_it_runs_what_follows_the_loop(here):
    def saves(trial):
        model, optimizer, _ = parts()
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, trial.augment)
            trial.validate(wrong(model))
        torch.save(model.state_dict(), "model.pt")

    for program in (saves, lambda trial: scored_by(wrong)(trial)):
        with pytest.raises(pba.PBAError, match=r"never calls trial\.test"):
            pba.compare(pba.CompareConfig(program=program, schedule="mild", out="run"))
    assert not (here / "model.pt").exists()


def test_what_only_looks_like_a_mistake_is_let_through(here):
    def program(trial):
        model, optimizer, _ = parts()
        teacher = copy.deepcopy(model)
        head = model[-1]
        idle_scaler = torch.amp.GradScaler("cpu", enabled=False)
        warm_up = torch.optim.lr_scheduler.LinearLR(optimizer)
        cosine = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: np.cos(epoch / 10))
        both = torch.optim.lr_scheduler.SequentialLR(optimizer, [warm_up, cosine], [2])
        for _ in trial.epochs(10, model=model, optimizer=optimizer, scheduler=both):
            while True:
                epoch_of(model, optimizer, trial.augment)
                break
            idle_scaler.update()
            trial.validate(lambda change: list(wrong(model)(change).split(64)))
            both.step()
        trial.test(wrong(teacher, TEST))
        return head

    assert pba.search(pba.SearchConfig(program=program)).val_error == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data": "photos"}, "not both"),
        ({"epochs": 3}, "--epochs does not reach"),
        ({"lr": 0.1}, "--lr does not reach"),
        ({"program": "programs:step"}, "one argument"),
        ({"program": "programs:absent"}, "has no 'absent'"),
        ({"program": "programs.py:plain"}, "without .py"),
    ],
)
def test_settings_that_do_not_fit_a_program(here, settings, words):
    with pytest.raises(pba.PBAError, match=words):
        pba.search(pba.SearchConfig(**{"program": "programs:plain", **settings}))
    assert not any(here.glob("results/*"))
