"""Wrote stored.tar.xz, with release 1. Never run it with later code: the archive is the promise.

git worktree add ../release-1 e54080d
PYTHONPATH=../release-1:tests python tests/release_1/make.py
"""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import cases
import numpy as np
from folders import make_folder, splits

import pba
from pba.models.registry import build_model

RELEASE = Path(pba.__file__).resolve().parents[1]
ARCHIVE = Path(__file__).resolve().with_name("stored.tar.xz")
PBA = [sys.executable, "-m", "pba"]


def cut_off(words, out, once_there_is):
    process = subprocess.Popen([*PBA, *words, "--out", out])
    while not any(Path(out).glob(once_there_is)):
        assert process.poll() is None
        time.sleep(0.002)
    process.terminate()
    assert process.wait() == 130
    # Tune's own files and the job hold absolute paths, and no resume reads them.
    for path in list(Path(out, "work").rglob("*")):
        if path.is_file() and path.suffix != ".safetensors" and path.parent.name != "rounds":
            path.unlink()


def manual():
    pages = [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]
    blocks = {
        language: {
            page.name: found
            for page in pages
            if (found := re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
        }
        for language in ("python", "sh", "json")
    }
    shutil.copytree(RELEASE / "configs", "configs")
    shutil.copy(RELEASE / "schedules/chars.json", "chars.json")
    return blocks


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def make():
    make_folder(Path("photos"), splits(10, 6, 4, "abc"), size=lambda n: (16 + n % 3, 16))
    for words in (cases.SEARCH, cases.TRAIN, cases.COMPARE):
        subprocess.run([*PBA, *words, "--out", words[0]], check=True)
    cut_off(cases.SEARCH, "cut-search", "work/rounds/00003.json")
    cut_off(cases.TRAIN, "cut-train", "work/state.safetensors")
    cut_off(cases.COMPARE, "cut-compare", "work/standard-seed-1.safetensors")
    for run in ("search", "train"):
        printed = subprocess.check_output([*PBA, "predict", run, "photos/test"])
        Path(f"{run}.csv").write_bytes(printed)
    for bulky in (*Path().glob("*/report.html"), *Path().glob("*/tensorboard/*/events*")):
        bulky.write_bytes(b"")

    augment, batch = pba.Augment(cases.STAGED, seed=9, fill=7), cases.noise(4, 3, 8, 8)
    augment.set_epoch(3)
    augment(batch)
    Path("augment.pickle").write_bytes(pickle.dumps((augment, augment.state_dict())))
    np.savez("pixels.npz", **cases.augmented(), unpickled=augment(batch).numpy())
    layouts = {name: cases.weight_layout(build_model(name, 10, None)) for name in cases.MODELS}
    facts = {"names": pba.__all__, "layouts": layouts, "manual": manual()}
    Path("facts.json").write_text(json.dumps(facts, indent=1))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join([str(RELEASE), str(ARCHIVE.parents[1])])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make()
