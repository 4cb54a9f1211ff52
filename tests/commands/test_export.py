"""Exports, checked in their own runtimes on the test images."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from folders import make_folder, splits
from runs import TESTS
from task_data import MAKERS, scenes

import pba
from pba.cli.main import main


def trained(data, out, **settings):
    config = pba.TrainConfig(data=data, out=out, schedule="none", epochs=1, threads=1, **settings)
    return pba.train(config).out


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    return trained(make_folder(root / "data", splits()), root / "run", image_size="16x24")


def outputs_of(path, images):
    if path.suffix == ".pt2":
        return torch.export.load(path).module()(images)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"images": images.numpy()})
    return torch.from_numpy(found)


def noise(count, size):
    return torch.randint(256, (count, 3, *size), dtype=torch.uint8)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
def test_an_export_takes_any_batch_and_tells_its_classes(run, tmp_path, name, capfd):
    path = tmp_path / name
    assert main(["export", str(run), "--out", str(path)]) == 0
    said = "".join(capfd.readouterr())
    assert len(said.splitlines()) == 2
    assert "0e+00" not in said
    model, notes = pba.load_model(run), json.loads((tmp_path / f"{name}.json").read_text())
    assert (notes["classes"], notes["image_size"], model.image_size) == (
        ["a", "b"],
        [16, 24],
        (16, 24),
    )
    for images in (noise(1, (16, 24)), noise(7, (16, 24))):
        torch.testing.assert_close(outputs_of(path, images), model(images), atol=1e-4, rtol=1e-4)
    assert str(TESTS.parent).encode() not in path.read_bytes()


@pytest.mark.parametrize("task", ["regression", "text", "segmentation"])
def test_other_tasks_and_whole_images(task, tmp_path):
    is_whole = task == "segmentation"
    data = scenes(tmp_path / "data", 12) if is_whole else MAKERS[task](tmp_path / "data")
    run = trained(data, tmp_path / "run", resize="none" if is_whole else None)
    model, path = pba.load_model(run), pba.export(run, tmp_path / "model.onnx")
    assert (model.image_size is None) == is_whole
    images = noise(3, model.image_size or (48, 16))
    torch.testing.assert_close(outputs_of(path, images), model(images), atol=1e-3, rtol=1e-4)


def test_a_program_for_whole_images_takes_the_smallest(tmp_path):
    run = trained(scenes(tmp_path / "data", 12), tmp_path / "run", resize="none")
    images = noise(2, (48, 16))
    found = outputs_of(pba.export(run, tmp_path / "model.pt2"), images)
    torch.testing.assert_close(found, pba.load_model(run)(images))


def test_only_an_earlier_export_is_replaced(run, tmp_path):
    path = pba.export(run, pba.export(run, tmp_path / "model.pt2"))
    path.write_text("mine")
    with pytest.raises(pba.PBAError, match="did not write"):
        pba.export(run, path)
    assert path.read_text() == "mine"
    with pytest.raises(pba.PBAError, match=r"\.onnx or \.pt2"):
        pba.export(run, tmp_path / "model.h5")


def test_an_export_that_differs_is_not_written(tmp_path):
    run = trained(
        make_folder(tmp_path / "data", splits()), tmp_path / "run", model="networks:Drifting"
    )
    with pytest.raises(pba.PBAError, match="differ"):
        pba.export(run, tmp_path / "model.pt2")
    assert not list(tmp_path.glob("model.*"))


def test_a_model_that_cannot_be_traced_gets_one_line(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    run = trained(data, tmp_path / "run", model="networks:Branching")
    with pytest.raises(pba.PBAError, match=r"^torch cannot export[^\n]*$"):
        pba.export(run, tmp_path / "model.pt2")


BY_HAND = """
import sys, numpy, onnxruntime, torch, pba
model, images = pba.load_model(sys.argv[1]), torch.from_numpy(numpy.load(sys.argv[2]))
found = []
for batch in (images, images / 255):
    torch.onnx.export(model, (batch,), sys.argv[2] + ".onnx", input_names=["x"])
    found += onnxruntime.InferenceSession(sys.argv[2] + ".onnx").run(None, {"x": batch.numpy()})
    found += [torch.export.export(model, (batch,)).module()(batch).detach(), model(batch).detach()]
numpy.save(sys.argv[2], numpy.stack(found))
"""


def test_exporting_by_hand_leaves_the_model_sound(run, tmp_path):
    """In a new process, where the export is the model's first call."""
    np.save(file := tmp_path / "batch.npy", images := noise(2, (16, 24)))
    done = subprocess.run(
        [sys.executable, "-c", BY_HAND, run, file], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    wanted = pba.load_model(run)(images).expand(6, -1, -1)
    torch.testing.assert_close(torch.from_numpy(np.load(file)), wanted, atol=1e-4, rtol=1e-4)
