"""What goes wrong only on machines unlike CI's, with stand-ins for what those have."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import ray
import torch
from filelock import FileLock
from folders import make_folder, splits
from numba.core import caching
from task_data import scenes

import pba
from pba.augment.engine.backends.cpu.kernel import entry
from pba.core.advice import cause_in, explain
from pba.data.catalog import build_catalog
from pba.data.pixels import cache
from pba.models.dense import ctc
from pba.runs import command_lines
from pba.tasks.text import Alphabet, Text
from pba.training import machine
from pba.training.machine import GPU, Node
from pba.training.recipe import plan_recipe
from pba.training.resources import Workers, choose_device, plan_workers
from pba.tuning import cluster


def test_no_tensorflow_is_loaded_and_predictions_are_utf_8(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was loaded')")
    data = make_folder(tmp_path / "data", splits(classes=["猫", "犬"]))
    code = f"""
from pba.cli.main import main
assert main(["train", {str(data)!r}, "--schedule", "mild", "--epochs", "1", "--out", "run"]) == 0
assert main(["predict", "run", {str(data / "test")!r}]) == 0
"""
    like_windows = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    words = [sys.executable, "-c", code]
    done = subprocess.run(words, cwd=tmp_path, env=like_windows, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "猫" in done.stdout.decode()


def test_masks_of_many_classes_are_planned_with_their_logits(tmp_path):
    numbers = (np.arange(24 * 32) // 5 % 150).reshape(24, 32).astype(np.uint8)
    config = pba.TrainConfig(data=scenes(tmp_path, 12, spell=lambda _: numbers), image_size=128)
    recipe, footprint = plan_recipe(config, build_catalog(config), "cuda", GPU(0, total=16e9))
    logits = 150 * 128 * 128 * 4
    assert footprint.training_bytes(1, 0) - footprint.training_bytes(0, 0) > 4 * logits
    assert recipe.eval_batch_size == recipe.batch_size


def test_a_mac_that_only_claims_mps_uses_its_cpu(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    if sys.platform != "darwin":
        assert not machine.this_node("mps").has_mps


class OnMPS(torch.Tensor):
    """Refuses what MPS lacks in torch 2.11."""

    is_mps = True

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function.__name__ in ("ctc_loss", "adaptive_avg_pool2d"):
            raise NotImplementedError(function.__name__)
        return super().__torch_function__(function, types, args, kwargs)


def test_the_loss_of_text_on_a_mac_is_that_on_a_cpu():
    learning = Text(Alphabet(list("abc"))).learning("ctc-narrow")
    model = learning.model()
    images = torch.rand(2, 3, 32, 64)
    targets = torch.tensor([[1, 2, 3], [3, 1, 0]])
    found = learning.loss(model, images.as_subclass(OnMPS), targets.as_subclass(OnMPS))
    assert found.item() == learning.loss(model, images, targets).item()


def test_a_mac_pools_six_rows_of_text_to_four():
    model = ctc(4, 8)
    images = torch.rand(2, 3, 48, 64)
    assert torch.equal(model(images.as_subclass(OnMPS)), model(images))


def test_a_cached_kernel_that_windows_refuses_to_read_is_compiled(monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Another process has it open")

    @entry
    def count(numbers):
        numbers[0] += 1

    monkeypatch.setattr(caching, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(caching.Cache, "_load_overload", refuse)
    monkeypatch.setattr(caching.Cache, "_save_overload", refuse)
    numbers = np.zeros(1)
    count(numbers)
    assert numbers[0] == 1


def test_a_node_whose_gpus_others_hold_is_left_out(monkeypatch, caplog):
    @ray.remote(num_gpus=1, num_cpus=0)
    class OtherUser:
        pass

    monkeypatch.setattr(cluster, "_NODE_TIMEOUT", 1)
    with cluster.private_ray(Workers(1, gpus=(0,)), threads=1):
        other = OtherUser.remote()
        ray.get(other.__ray_ready__.remote())
        with pytest.raises(pba.PBAError, match="no free node"):
            cluster.cluster_nodes("cuda")
        assert len(cluster.cluster_nodes("cpu")) == 1
    assert "Others hold all GPUs" in caplog.text


def test_a_card_that_this_torch_cannot_see_is_named(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(machine.shutil, "which", lambda name: name)
    device = choose_device("auto", [machine.this_node()._replace(has_mps=False)])
    assert (device.name, "has no CUDA. Install" in device.warning) == ("cpu", True)


def test_a_card_that_is_too_new_gets_no_advice_to_go_back(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no kernel image is available")

    card = SimpleNamespace(name="Future", total_memory=1, major=14, minor=0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80", "sm_120"])
    monkeypatch.setattr(torch, "ones", refuse)
    warning = choose_device("auto", [Node(2, 8e9, (machine.probe(0),))]).warning
    assert ("too new" in warning, "cu126" in warning) == (True, False)


def test_torchs_own_cache_is_emptied_before_a_card_is_looked_at(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: calls.append("emptied"))
    monkeypatch.setattr(machine, "probe", lambda number: calls.append("probed") or GPU(number))
    machine.this_node("cuda")
    assert calls == ["emptied", "probed"]


@pytest.mark.parametrize(("cores", "count", "share"), [(6, 4, 1), (8, 8, 0.5)])
def test_gpus_are_shared_only_if_all_of_them_are(cores, count, share):
    nodes = [Node(cores, 100e9, tuple(GPU(n, free=40e9, total=40e9) for n in range(4)))]
    workers = plan_workers(nodes, choose_device("auto", nodes), 1e9, 1, None, 16)
    assert (workers.count, workers.gpu_share) == (count, share)


def test_a_shared_ray_refuses_a_numbered_gpu(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    config = pba.SearchConfig(
        data=data, device="cuda:1", ray_address="127.0.0.1:1", out=tmp_path / "r"
    )
    with pytest.raises(pba.PBAError, match="Give --device cuda,"):
        pba.search(config)


def test_a_cache_that_is_locked_or_in_use_is_no_obstacle(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_LONGEST_WAIT", 0.01)
    small = cache.Cache(3e-6)
    names = [f"scan-{n:016x}" for n in range(3)]

    def build(name):
        return small.read_or_build(name, 1200, lambda room: [np.ones(min(room, 1200), np.uint8)])

    with FileLock(tmp_path / f"{names[0]}.lock"):
        assert build(names[0]) is None
    assert f"{names[0]}.lock" in caplog.text

    build(names[0]), build(names[1])
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.name == f"{names[0]}.entry":
            raise PermissionError("it is mapped")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    assert len(build(names[2])) == 1200
    assert small.read(names[1]) is None


def test_the_cause_of_a_cuda_error_is_not_its_last_line():
    report = (
        "Traceback\n  File x\nRuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED\nFor debugging"
    )
    assert "Out of memory" in str(explain(RuntimeError(cause_in(report))))


def test_commands_are_quoted_for_cmd_on_windows(monkeypatch):
    monkeypatch.setattr(command_lines.sys, "platform", "win32")
    assert command_lines.as_typed(["pba", r"C:\photos", "my run"]) == r'pba C:\photos "my run"'
