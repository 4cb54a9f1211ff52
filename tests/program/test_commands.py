"""screen, search, train and compare on a program."""

import ast
from functools import partial

import nbclient
import numpy as np
import own_code
import programs
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from programs import TEST, VAL, epoch_of, parts, wrong
from runs import TESTS, Command, curves, events, record
from torchvision.transforms import v2

import pba
from pba.analysis.arms import ArmResult
from pba.analysis.verdict import judge
from pba.cli.main import main
from pba.core.fingerprint import fingerprint
from pba.evolution.budget import Pace
from pba.evolution.learner import Profile
from pba.training.machine import Node
from pba.training.program.memory import Memory
from pba.training.program.scoring import ProgramScoring


def test_a_search_on_ray_resumes_and_exports_what_its_winner_was_trained_under(here):
    words = ["search", "--program", "programs:plain", "--out", "run", "--forbid", "cutout"]
    first = Command(*words, cwd=here, AFTER_THE_LOOP=here / "after")
    first.wait_for((here / "run/work/rounds/00002.json").exists)
    first.process.terminate()
    first.finish(130)
    said = Command(*words, cwd=here, AFTER_THE_LOOP=here / "after").finish()
    assert "Resuming after epoch" in said
    assert "pba compare --program programs:plain --schedule run --forbid cutout" in said
    assert ("diary" in said, "library" in said, (here / "after").exists()) == (False,) * 3

    run = here / "run"
    summary = record(run)
    log = (run / f"logs/member-{summary['winner']:02}.log").read_text()
    assert "said by a library" in log
    diary = ast.literal_eval(log.rpartition("the diary is ")[2].partition("\n")[0])
    schedule = pba.Schedule.load(run)
    assert diary == [schedule.at(epoch).to_dict() for epoch in range(10)]
    assert not any(policy["mirror"] or policy["cutout"] for policy in diary)
    assert summary["effects"]["mirror"]["verdict"] == "harms"
    assert curves(run)["winner", "val/error"][-1] == (10, summary["val_error"])
    assert events(run / "tensorboard/winner").Images("augmented")
    assert not (run / "work").exists()

    undisturbed = pba.search(pba.SearchConfig(program="programs:plain", forbid="cutout"))
    assert (undisturbed.out / "schedule.json").read_bytes() == (run / "schedule.json").read_bytes()


CELL = """
import programs, pba, pytest

def train(trial):
    programs.plain(trial, 2)

def impatient(trial):
    for epoch in trial.epochs(9, diary=programs.Diary()):
        if epoch == 8: break

result = pba.compare(pba.CompareConfig(program=train, schedule="mild", seeds=1, concurrency=1))
assert result.arms["none"].test_error == 0
with pytest.raises(pba.PBAError, match="line 8: if epoch == 8"):
    pba.screen(pba.ScreenConfig(program=impatient))
""".strip()


def test_a_notebooks_function_reaches_the_workers_with_its_source(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTER_THE_LOOP", str(tmp_path / "after"))
    cells = [f"import sys; sys.path.append({str(TESTS)!r})", CELL]
    nbclient.execute(new_notebook(cells=list(map(new_code_cell, cells))), cwd=tmp_path)
    assert not (tmp_path / "after").exists()
    assert "diary" in (tmp_path / "results/compare-train-mild/logs/none-seed-1.log").read_text()


def test_train_calls_the_function_once_and_stretches_the_schedule(here, capsys):
    schedule = pba.Schedule(100, [(0, pba.Policy.named("mild")), (75, pba.Policy())])
    ends = []
    config = pba.TrainConfig(
        program=partial(programs.plain, epochs=8, ends=ends), schedule=schedule
    )
    result = pba.train(config)
    ((model, diary),) = ends
    assert diary == [schedule.at(0).to_dict()] * 6 + [pba.Policy().to_dict()] * 2
    assert result.test_error == pytest.approx(wrong(model, TEST)(lambda x: x).float().mean())
    assert [step for step, _ in curves(result.out)["train", "val/error"]] == list(range(1, 9))
    assert "the diary is" in capsys.readouterr().out
    assert pba.train(config) == result
    assert len(ends) == 1


def test_a_training_resumes_to_the_same_weights_but_not_as_another_program(here):
    ends = []
    faults = [KeyboardInterrupt]

    def program(trial, epochs=5):
        model, optimizer, _ = parts()
        for epoch in trial.epochs(epochs, model=model, optimizer=optimizer):
            if epoch == 3 and faults:
                raise faults.pop()
            epoch_of(model, optimizer, trial.augment)
            ends.append((epoch, model[-1].weight.clone()))

    with pytest.raises(KeyboardInterrupt):
        pba.train(pba.TrainConfig(program=program, schedule="mild", out="a"))
    with pytest.raises(pba.PBAError, match="The program changed"):
        pba.train(pba.TrainConfig(program=partial(program, epochs=6), schedule="mild", out="a"))
    for out in "ab":
        assert (
            pba.train(pba.TrainConfig(program=program, schedule="mild", out=out)).val_error is None
        )
    assert [epoch for epoch, _ in ends].count(0) == 2
    assert ends[-1][1].equal(ends[-6][1])


def test_one_number_from_a_loaders_workers_is_enough_to_screen(here):
    result = pba.screen(pba.ScreenConfig(program=programs.with_workers))
    assert (result.verdicts["mirror"], result.verdicts["hue"]) == ("changes", "keeps")
    found = record(result.out)["screen"]
    assert (found["error"], found["images"]) == (0, 200)
    assert found["guessing_error"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("is_one_number", [False, True])
def test_intervals_hold_the_truth_and_are_wider_for_one_number(is_one_number):
    rng = np.random.default_rng(0)
    profile = Profile(
        scoring=ProgramScoring(), epochs=1, steps_per_epoch=1, units={"test": np.arange(300)},
        single_numbers=("test",) * is_one_number,
    )  # fmt: skip
    intervals = []
    for _ in range(200):
        hardness = rng.random(300)
        results = {}
        for arm, error in (("searched", 0.2), ("none", 0.25)):
            errors = (hardness < error).astype(float)
            scores = {"errors": np.full(300, errors.mean()) if is_one_number else errors}
            results[arm] = [ArmResult([], scores, scores)] * 2
        verdict = judge(profile, results, "accuracy")
        intervals.append([verdict.difference_interval, verdict.arms["none"].interval])
    low, high = np.transpose(intervals)
    assert ((low < [[-0.05], [0.25]]) & (high > [[-0.05], [0.25]])).mean(1).min() > 0.9
    assert np.mean(high[0] - low[0]) == pytest.approx(0.134 if is_one_number else 0.051, abs=0.01)


def test_moves_are_not_judged_where_the_labels_could_not_follow(here):
    def program(trial):
        model, optimizer, _ = parts()
        for _ in trial.epochs(10, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, lambda x: trial.augment(x, masks=x[:, 0])[0])
            trial.validate(wrong(model))

    verdicts = pba.screen(pba.ScreenConfig(program=program)).verdicts
    assert "hue" in verdicts
    assert not verdicts.keys() & {"mirror", "turn", "rotate", "shift", "trivial"}


def test_operations_are_searched_and_a_comparison_takes_over_from_the_search(here, capsys):
    def accurate(trial):
        model, optimizer, _ = parts()
        for _ in trial.epochs(6, model=model, optimizer=optimizer):
            epoch_of(model, optimizer, trial.augment)
            trial.validate(lambda change: ~wrong(model, VAL)(change), higher_is_better=True)
        trial.test(lambda change: ~wrong(model, TEST)(change))

    shared = {"program": accurate, "operation": [own_code.blank_out]}
    search = pba.search(pba.SearchConfig(**shared, forbid="hue"))
    assert record(search.out)["effects"]["blank_out"]["verdict"] == "harms"
    rival = v2.RandomHorizontalFlip(0.9)
    result = pba.compare(pba.CompareConfig(**shared, schedule=search.out, rival=rival, seeds=2))
    assert result.arms["searched"].test_error == 0
    assert result.arms["yours"].test_error > 0.8
    assert result.stopped["standard"] == "the screen ruled out mirror"
    assert "From the search: --forbid hue" in capsys.readouterr().err
    assert main(["train", "--schedule", str(result.out)]) == 2
    assert "--program MODULE:accurate" in capsys.readouterr().err


def test_workers_are_planned_from_the_memory_of_the_trunk(here, monkeypatch):
    monkeypatch.setattr("pba.tuning.placement.this_node", lambda device: Node(8, 50e9))

    def measured(work):
        return work(), Memory(host=int(20e9))

    monkeypatch.setattr("pba.commands.program_trainee.with_peak_memory", measured)
    assert record(pba.search(pba.SearchConfig(program=programs.plain)).out)["concurrency"] == 2


def test_a_time_limit_cuts_a_programs_epochs(here, monkeypatch):
    pace = Pace(epoch=100, round=0)
    monkeypatch.setattr("pba.commands.program_trainee.ProgramTrainee.pace", lambda *_: pace)
    config = pba.SearchConfig(program=programs.plain, time_limit=2000, concurrency=1)
    result = pba.search(config)
    assert result.schedule.epochs == 6
    assert record(result.out)["cuts"] == ["epochs from 10 to 6"]


def test_an_edit_to_what_a_program_uses_is_noticed_and_no_other(tmp_path, monkeypatch):

    def of(name, rate, size, rest):
        code = f"RATE = {rate}\ndef net(): return {size}\n{rest}\ndef train(t): net(), RATE\n"
        (tmp_path / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        return fingerprint(__import__(name).train)

    first = of("first", 0.1, 8, "")
    assert of("longer", 0.1, 8, "OTHER = 1\n") == first
    assert of("early", "'runs/2026-01-02_10:00'", 8, "") == of(
        "late", "'runs/20260103-1130'", 8, ""
    )
    assert len({first, of("faster", 0.2, 8, ""), of("wider", 0.1, 9, "")}) == 3
