"""Wrote stored.tar.xz, with release 2. Never run it with later code: the archive is the promise.

git worktree add ../release-2 0453e36
PYTHONPATH=../release-2:tests:tests/release_1 python tests/release_2/make.py
"""

import json
import os
import pickle
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from folders import make_folder, splits
from release_1.cases import noise, weight_layout
from release_1.make import PBA, RELEASE, anonymous, cut_off, manual
from task_data import MAKERS

import pba
from pba.models.registry import build_model
from release_2 import cases

ARCHIVE = Path(__file__).resolve().with_name("stored.tar.xz")


def make_runs():
    make_folder(Path("photos"), splits(10, 6, 4, "abc"), size=lambda n: (16 + n % 3, 16))
    for words in (cases.SEARCH, cases.TRAIN, cases.COMPARE):
        subprocess.run([*PBA, *words, "--out", words[0]], check=True)
    cut_off(cases.SEARCH, "cut-among-members", "work/rounds/00002.json")
    cut_off(cases.SEARCH, "cut-among-finalists", "work/finalist-*.safetensors")
    cut_off(cases.TRAIN, "cut-train", "work/state.safetensors")
    cut_off(cases.COMPARE, "cut-compare", "work/standard-seed-1.safetensors")
    for task, make_data in MAKERS.items():
        make_data(Path(task))
        subprocess.run([*PBA, *cases.training_of(task), "--out", f"train-{task}"], check=True)
        shutil.rmtree(task)
    runs = ["search", "train", *(f"train-{task}" for task in MAKERS)]
    np.savez("outputs.npz", **{run: cases.outputs_of(run) for run in runs})
    for bulky in (*Path().glob("*/report.html"), *Path().glob("*/tensorboard/*/events*")):
        bulky.write_bytes(b"")


def make():
    make_runs()
    augment = pba.Augment(cases.STAGED, seed=9, fill=7)
    batch = noise(4, 3, 8, 8)
    augment.set_epoch(3)
    augment(batch)
    Path("augment.pickle").write_bytes(pickle.dumps((augment, augment.state_dict())))
    np.savez("pixels.npz", **cases.augmented(), unpickled=augment(batch).numpy())
    layouts = {
        name: weight_layout(build_model(name, 10, (32, 64), task))
        for name, task in cases.MODELS.items()
    }
    facts = {"names": pba.__all__, "layouts": layouts, "manual": manual()}
    Path("facts.json").write_text(json.dumps(facts, indent=1))
    shutil.copytree(RELEASE / "schedules", "schedules", ignore=shutil.ignore_patterns("*.md"))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join([str(RELEASE), str(ARCHIVE.parents[1])])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make()
