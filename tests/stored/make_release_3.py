"""Wrote release-3.tar.xz, with release 3. Never run it with later code: the archive is the promise.

git worktree add ../release-3 3f397e9
PYTHONPATH=../release-3:../release-3/tests:tests python -P tests/stored/make_release_3.py
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from box_data import write
from folders import make_folder, splits
from safetensors import safe_open
from task_data import SPLIT_OF, save, table

import pba
from pba.cli.main import main
from pba.training.predictor import ModelCard, Predictor
from stored import cases

RELEASE = Path(pba.__file__).resolve().parents[1]
ARCHIVE = Path(__file__).resolve().with_name("release-3.tar.xz")
RUNS = cases.FINISHED[3]
# A run is cut off as soon as it has written this file.
CUTS = {
    "screen": "work/scout/state.safetensors",
    "search": "work/rounds/00002.json",
    "train": "work/state.safetensors",
    "compare": "work/standard-seed-1.safetensors",
}
# Each built-in network takes its header from the model of this run.
NETWORKS = {
    "train": ["compact", "compact-narrow", "wrn-16-2", "shake-shake-32", "pyramidnet-272"],
    "train-segmentation": ["unet", "unet-narrow"],
    "train-text": ["ctc", "ctc-narrow"],
    "train-detection": ["detector", "detector-narrow"],
}
COUNT = 18


def blocks(number):
    """A dark image of 4 x 4 blocks, which takes few bytes and is like no other."""
    coarse = np.random.default_rng(number).integers(100, size=(4, 4, 3), dtype=np.uint8)
    return coarse.repeat(8, 0).repeat(8, 1)


def make_data():
    make_folder(Path("photos"), splits(10, 6, 4, "abc"), size=lambda n: (16 + n % 3, 16))
    make_folder(Path("elsewhere"), dict.fromkeys("abc", 5))
    tags = ["red", "green", "blue"]
    flags = [np.array([n % 2, n // 2 % 2, n // 4 % 2], np.uint8) for n in range(COUNT)]
    table(Path("multilabel"), tags, lambda n: (blocks(n) + 150 * flags[n], flags[n]), COUNT)
    numbers = ["heat", "cold"]
    table(Path("regression"), numbers, lambda n: (blocks(n) + 8 * n, [n + 99.5, -n / 7]), COUNT)
    table(Path("text"), ["text"], lambda n: (blocks(n), ["ox-ox"[n % 3 :][: 1 + n // 6]]), COUNT)
    for n in range(COUNT):
        split, kind, left = SPLIT_OF[n % 6], n // 6, 2 + n % 5 * 3
        image, mask = blocks(n), np.zeros((32, 32), np.uint8)
        image[8:24, left : left + 12, kind] = 250
        mask[8:24, left : left + 12] = 1 + kind
        save(image, Path(f"segmentation/{split}/images/{n}.png"))
        save(mask, Path(f"segmentation/{split}/masks/{n}.png"))
        save(image, Path(f"detection/images/{split}/{n}.png"))
        box = f"{kind} {(left + 6) / 32} 0.5 0.375 0.5\n"
        write(Path(f"detection/labels/{split}/{n}.txt"), box)
    places = "".join(f"{split}: images/{split}\n" for split in ("train", "val", "test"))
    write(Path("detection/data.yaml"), f"{places}names: {tags}\n")


def cut_off(run):
    out = Path(f"cut-{run}")
    process = subprocess.Popen([sys.executable, "-m", "pba", *RUNS[run], "--out", out])
    while not (out / CUTS[run]).exists():
        assert process.poll() is None
        time.sleep(0.002)
    process.terminate()
    assert process.wait() == 130
    # Tune's own files and the job hold absolute paths, and no resume reads them.
    for path in list((out / "work").rglob("*")):
        is_record = path.parent.name == "rounds" or path.name == "screen.json"
        if path.is_file() and path.suffix != ".safetensors" and not is_record:
            path.unlink()


def built_in_networks():
    networks = {}
    for run, names in NETWORKS.items():
        with safe_open(f"{run}/model.safetensors", "pt") as file:
            card = json.loads(file.metadata()["pba"])
        card["image_size"] = [32, 32] if run == "train" else [32, 64]
        for name in names:
            header = json.dumps({**card, "model": name})
            weights = Predictor(ModelCard.model_validate(fields_of(header))).network.state_dict()
            shapes = {key: list(tensor.shape) for key, tensor in weights.items()}
            networks[name] = {"header": header, "shapes": shapes}
    return networks


def fields_of(header):
    return {k: v for k, v in json.loads(header).items() if k in ModelCard.model_fields}


def make_outputs():
    models = [run for run in RUNS if Path(run, "model.safetensors").exists()]
    outputs = {run: cases.outputs_of(run) for run in models}
    networks = built_in_networks()
    for name, network in networks.items():
        cases.write_model("made-up.safetensors", **network)
        outputs[name] = cases.outputs_of("made-up.safetensors")
    Path("made-up.safetensors").unlink()
    np.savez("outputs.npz", **outputs)
    Path("facts.json").write_text(json.dumps({"names": pba.__all__, "networks": networks}))


def make():
    make_data()
    for name, schedule in cases.BY_HAND.items():
        schedule.save(name)
    for name in cases.PICKLES:
        augment = cases.augment_of(3, name)
        Path(f"{name}.pickle").write_bytes(pickle.dumps((augment, augment.state_dict())))
    shutil.copytree(RELEASE / "configs", "configs")
    shutil.copytree(RELEASE / "schedules", "schedules", ignore=shutil.ignore_patterns("*.md"))
    for run, words in RUNS.items():
        assert main([*words, "--out", run]) == 0
    for run in CUTS:
        cut_off(run)
    make_outputs()
    pack()


def pack():
    for bulky in (*Path().glob("*/report.html"), *Path().glob("*/tensorboard/*/events*")):
        bulky.write_bytes(b"")
    for path in (*Path().glob("*/run.json"), *Path().glob("*/config.yaml")):
        path.write_text(path.read_text().replace(str(Path.cwd()), cases.MADE_IN))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    places = [RELEASE, RELEASE / "tests", ARCHIVE.parents[1]]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, places))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make()
