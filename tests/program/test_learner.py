"""A program as a learner: its spans, its checkpoints, its changes and its scores."""

import copy
import pickle
from functools import partial

import numpy as np
import programs
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import TRAIN, VAL, epoch_of, parts, wrong
from torchvision.transforms import v2

import pba
from pba.evolution.learner import Flip, Mismatch, Span, TrainingSpec
from pba.training.program.function import Program
from pba.training.program.learner import ProgramLearner, rehearse
from pba.training.rivals import Rival

STAGES = pba.Schedule(10, [(0, pba.Policy(noise=0.1, share=1)), (4, pba.Policy(cutout=0.5))])
TRAINING = TrainingSpec(STAGES, 10, 3)


def learner_of(function, folder):
    program = Program(function)
    return ProgramLearner(program, *rehearse(program, 0, False, folder), folder)


def states_in(folder):
    return torch.load(folder / "state.pt", weights_only=True)["states"]


@settings(max_examples=8)
@given(st.sets(st.integers(1, 9), min_size=1))
def test_spans_give_the_weights_of_one_unbroken_training(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("spans")
    learner = learner_of(programs.plain, folder)
    learner.train(Span(TRAINING, range(10), None, folder / "whole"), lambda trained: None)
    origin = None
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 10], strict=True):
        span = Span(TRAINING, range(start, stop), origin, folder / str(stop), 0.5)
        learner.train(span, lambda trained: trained.evaluate("val", change=Flip.MIRROR))
        origin = span.target
    found = states_in(origin)
    assert found["diary"]["entries"] == [STAGES.at(epoch).to_dict() for epoch in range(10)]
    torch.testing.assert_close(found["model"], states_in(folder / "whole")["model"], atol=0, rtol=0)


def test_members_share_their_order_and_not_their_draws(tmp_path):
    seen = []

    def augment(trial, images):
        seen.append((images, trial.augment(images)))
        return seen[-1][1]

    def program(trial):
        model, optimizer, _ = parts()
        model.add_module("augment", torch.nn.Identity())
        model.augment.add_module("held", trial.augment)  # so its state is in the checkpoint
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, partial(augment, trial))
            trial.validate(wrong(model))

    learner = learner_of(program, tmp_path)
    learner.train(Span(TRAINING, range(1), None, tmp_path / "trunk"), id)
    for member in (0, 1):
        training = TRAINING._replace(member=member)
        learner.train(Span(training, range(1, 2), tmp_path / "trunk", tmp_path / "next"), id)
    assert seen[-1][0].equal(seen[-3][0])
    assert not seen[-1][1].equal(seen[-3][1])


class Policies(torch.utils.data.Dataset):
    def __init__(self, trial):
        self.trial = trial

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.trial.augment(TRAIN[0][index])
        return self.trial.augment.policy.cutout


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_copied_dataset_in_a_lasting_worker_follows_the_schedule(here, start):
    seen = []

    def program(trial):
        data = copy.deepcopy(Policies(trial))
        options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": start}
        loader = torch.utils.data.DataLoader(data, **options)
        next(iter(loader))
        for _ in trial.epochs(5, diary=programs.Diary()):
            seen.extend(map(float, loader))

    pba.train(pba.TrainConfig(program=program, schedule=STAGES))
    assert seen == [0, 0, 0.5, 0.5, 0.5]


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    learner = learner_of(programs.plain, tmp_path)
    torch.save({"states": Trap()}, tmp_path / "state.pt", pickle_module=pickle)
    with pytest.raises(pba.PBAError, match="Cannot read"):
        learner.train(Span(TRAINING, range(1, 2), tmp_path, tmp_path / "next"), id)
    assert not (tmp_path / "sprung").exists()


def test_change_moves_targets_and_otherwise_leaves_even_floats_alone(tmp_path):
    images = torch.rand(4, 3, 8, 8)
    masks = torch.arange(8).expand(4, 8, 8)
    results = []

    def errors(change):
        assert not torch.is_grad_enabled()
        results.append(change(images, masks=masks, boxes=torch.tensor([[[1.0, 2, 4, 6]]] * 4)))
        return np.arange(4)

    def program(trial):
        model, optimizer, _ = parts()
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, trial.augment)
            trial.validate(errors)

    def examine(trained):
        for change in (None, None, Flip.MIRROR, Mismatch()):
            trained.evaluate("val", change=change)

    learner_of(program, tmp_path).train(Span(TRAINING, range(5), None, tmp_path), examine)
    rehearsed, plain, mirrored, mismatched = results
    assert rehearsed[0].equal(images)
    assert plain[0].equal(images)
    torch.testing.assert_close(mirrored[0], images.flip(3), atol=1 / 255, rtol=0)
    assert mirrored[1].equal(masks.flip(2))
    assert mirrored[2][0].tolist() == [[4, 2, 7, 6]]
    assert mismatched[1].equal(masks)
    shown = (255 * mismatched[0]).round().byte()
    assert all(any(image.equal(other) for other in TRAIN[0]) for image in shown)


@pytest.mark.parametrize("has_own_average", [False, True])
def test_an_average_is_scored_unless_the_program_puts_its_own_in_place(tmp_path, has_own_average):
    trained = []
    scored = []

    def program(trial):
        model, optimizer, _ = parts()
        bias = model[-1].bias
        optimizer.register_step_post_hook(lambda *_: trained.append(bias.detach().clone()))
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, trial.augment)
            if has_own_average:
                model[-1].weight.data *= 0.9
            trial.validate(lambda change: scored.append(bias.clone()) or wrong(model)(change))

    span = Span(TRAINING, range(4), None, tmp_path, averaged_share=0.5)
    learner_of(program, tmp_path).train(span, lambda end: end.evaluate("val"))
    wanted = trained[-1] if has_own_average else torch.stack(trained[-4:]).mean(0)
    torch.testing.assert_close(scored[-1], wanted)
    assert states_in(tmp_path)["model"]["2.bias"].equal(trained[-1])


def test_the_rehearsal_sees_into_a_loaders_workers(tmp_path):
    traits, samples = rehearse(Program(programs.with_workers), 0, False, tmp_path)
    assert (traits.epochs, traits.steps_per_epoch, traits.counts) == (6, 2, {"val": 200})
    assert (traits.single_numbers, traits.higher_is_better) == (["val"], True)
    assert sorted(map(int, map(torch.sum, samples))) == sorted(TRAIN[0].sum((1, 2, 3)).tolist())


def test_the_rehearsal_measures_memory(tmp_path):
    def hungry(trial):
        hoard = np.ones(50_000_000)
        programs.with_workers(trial)
        return hoard

    programs_ = (programs.with_workers, hungry)
    usual, more = (rehearse(Program(each), 0, False, tmp_path)[0].memory for each in programs_)
    assert more.host - usual.host == pytest.approx(4e8, rel=0.3)


@pytest.mark.parametrize("kind", ["masks", "boxes"])
def test_a_rival_takes_the_schedules_place_and_moves_targets(tmp_path, kind):
    given = {
        "masks": torch.arange(8).expand(200, 8, 8),
        "boxes": [torch.tensor([[1.0, 2, 4, 6]])] * 200,
    }
    results = []

    def program(trial):
        trial.configure(mask_fill=255)
        model, optimizer, _ = parts()
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            results.append(trial.augment(VAL[0], **{kind: given[kind]}))
            trial.validate(wrong(model))

    training = TRAINING._replace(rival=Rival(v2.RandomHorizontalFlip(1), "mine"))
    learner_of(program, tmp_path).train(Span(training, range(1), None, tmp_path), id)
    images, moved = results[-1]
    assert images.equal(VAL[0].flip(3))
    assert moved[0].tolist() == (
        [[4, 2, 7, 6]] if kind == "boxes" else [list(range(7, -1, -1))] * 8
    )
