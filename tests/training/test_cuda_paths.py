"""Every task's CUDA branches, on the stand-in device of tests/cuda_stand_in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from cuda_stand_in import GRAPHED_TASKS, TASKS

FITS = sys.platform == "linux" and torch.__version__.startswith("2.14.") and torch.version.cuda
pytestmark = [
    pytest.mark.triton,
    pytest.mark.skipif(not FITS, reason="the stand-in needs the CUDA build of torch 2.14 on Linux"),
    pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU"),
]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tests), str(tests.parent)])}
    command = [sys.executable, "-m", "cuda_stand_in", folder]
    subprocess.run(command, env=environment, check=True, timeout=900)

    def of(case):
        found = json.loads((folder / f"{case}.json").read_text())
        assert not found["failure"], found["failure"]
        return found

    return of


def test_the_stand_in_refuses_what_a_gpu_would(outcome):
    assert outcome("known_faults")["replays"] == 0


def test_a_capture_that_fails_leaves_the_process_sound(outcome):
    assert outcome("failed_captures")["replays"] == 0


def test_floats_and_volumes_stay_on_the_device(outcome):
    assert not outcome("floats_and_volumes")["warnings"]


def test_bands_and_patches_train_in_a_graph(outcome):
    assert outcome("bands_in_patches")["replays"] > 0


@pytest.mark.parametrize("task", GRAPHED_TASKS)
def test_a_replayed_step_trains_like_the_eager_one(outcome, task):
    assert outcome(f"{task}-replayed")["replays"] > 0


@pytest.mark.parametrize("weights", ["", "-pretrained"])
@pytest.mark.parametrize("task", TASKS)
def test_a_task_trains_and_predicts_on_the_fast_paths(outcome, task, weights):
    found = outcome(task + weights)
    assert found["launches"] > 0
    assert (found["replays"] > 0) == (task in GRAPHED_TASKS)
    assert not [text for text in found["warnings"] if "graph" in text or "kernel" in text]


@pytest.mark.parametrize(
    "case",
    [
        "augment_with_targets",
        "screen_and_stress",
        "a_program",
        "doctors_checks",
        "no_knob_waits",
        "a_moved_batch_does_not_wait",
    ],
)
def test_the_other_users_of_the_kernel(outcome, case):
    assert outcome(case)["launches"] > 0
