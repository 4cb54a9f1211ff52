"""Which back end runs, what happens when it fails, and how the compiled ones start."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from engine import REFERENCE, START_METHODS, TRITON
from torch.utils.data import DataLoader

import pba
from pba.augment.engine import backends
from pba.augment.engine.backends import reference

POLICY = pba.Policy(trivial=1, rotate=30, noise=0.1, shift=0.2, mirror=True)
IMAGES = torch.randint(256, (6, 3, 160, 160), generator=torch.Generator().manual_seed(0)).byte()


def under(monkeypatch, name, images):
    with monkeypatch.context() as patch:
        patch.setenv("PBA_BACKEND", name)
        return pba.Augment(POLICY, seed=0)(images)


def broken(_):
    raise RuntimeError("no compiler")


def slightly_off(inputs):
    images, masks = reference.apply(inputs)
    images[-1, 0, 0, 0] ^= 1
    return images, masks


@pytest.fixture
def unchosen(monkeypatch):
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.delenv("PBA_BACKEND", raising=False)


def test_numba_is_the_default_on_a_cpu(unchosen):
    with warnings.catch_warnings(action="error"):
        pba.Augment(POLICY, seed=0)(IMAGES)
    assert backends._chosen == {torch.device("cpu"): "cpu"}


@pytest.mark.slow
@pytest.mark.triton
def test_the_triton_kernel_passes_its_check_on_first_use(unchosen, monkeypatch):
    row = backends.BACKENDS["triton"]._replace(devices=(TRITON[1],))
    monkeypatch.setitem(backends.BACKENDS, "triton", row)
    small = IMAGES[..., :9, :9].to(TRITON[1])
    with warnings.catch_warnings(action="error"):
        pba.Augment(POLICY, seed=0)(small, masks=small[:, 0])
    assert backends._chosen == {small.device: "triton"}


@pytest.mark.parametrize(("apply", "message"), [(broken, "no compiler"), (slightly_off, "differ")])
def test_a_failing_kernel_falls_back_with_one_warning(unchosen, monkeypatch, apply, message):
    wanted = under(monkeypatch, REFERENCE[0], IMAGES)
    monkeypatch.setattr(backends, "load", {"cpu": apply, "torch": reference.apply}.get)
    with pytest.warns(UserWarning, match=message) as caught:
        results = [pba.Augment(POLICY, seed=0)(IMAGES) for _ in range(2)]
    assert len(caught) == 1
    assert all(torch.equal(result, wanted) for result in results)


def test_a_forced_back_end_does_not_fall_back(monkeypatch):
    monkeypatch.setattr(backends, "load", {"cpu": broken}.get)
    with pytest.raises(RuntimeError, match="no compiler"):
        under(monkeypatch, "cpu", IMAGES)
    with pytest.raises(pba.PBAError, match="PBA_BACKEND must be triton, cpu, torch"):
        under(monkeypatch, "fast", IMAGES)


@pytest.fixture
def three_threads():
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


def test_threads_change_no_pixel(monkeypatch, three_threads):
    images, sizes = IMAGES.repeat(2, 1, 1, 1)[:11], torch.tensor([[150, 99]] * 11)
    results = []
    for name in ("cpu", "torch"):
        monkeypatch.setenv("PBA_BACKEND", name)
        results.append(
            pba.Augment(POLICY, seed=0, mean=0.5, std=0.2)(images, sizes, masks=images.short())
        )
    assert all(map(torch.equal, *results))


def on_two_threads(_):
    torch.set_num_threads(2)
    augment = pba.Augment(pba.Policy(invert=1), seed=0)
    # In NumPy, since torch's own threads may hang after a fork.
    return (augment(IMAGES).numpy() == 255 - IMAGES.numpy()).all().item()


@pytest.mark.parametrize("context", START_METHODS)
@pytest.mark.slow
def test_threads_work_in_loader_workers_after_the_parent_used_them(
    context, monkeypatch, three_threads
):
    monkeypatch.setenv("PBA_BACKEND", "cpu")
    assert on_two_threads(None)
    loader = DataLoader(
        range(2), collate_fn=on_two_threads, num_workers=1, multiprocessing_context=context,
        timeout=200,
    )  # fmt: skip
    assert list(loader) == [True, True]


LOADS = """
import numpy as np, pba
from pba.augment.engine.backends.cpu.coordinate_kernels import move_points as kernel
from pba.augment.engine.coordinates import moved_by_numba
from pba.augment.engine.plan import blank_plan
assert moved_by_numba("move_points", [[1, 2]], [0], blank_plan(1), [[4, 4]]).tolist() == [[1, 2]]
print(pba.__file__, "loaded" if kernel.stats.cache_hits else "compiled")
"""


@pytest.mark.slow
def test_compilation_is_cached_in_a_read_only_install_and_optional(tmp_path):
    package = tmp_path / "pba"
    shutil.copytree(Path(pba.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    # Permissions do not hold for root, but a file in the place of a folder does.
    (package / "augment/engine/backends/cpu/__pycache__").touch()
    (tmp_path / "no-home").touch()

    def start(home):
        variables = {"PBA_BACKEND": "cpu", "XDG_CACHE_HOME": str(tmp_path / home)}
        environment = {**os.environ, **variables, "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-c", LOADS]
        where, how = subprocess.check_output(command, cwd=tmp_path, env=environment).split()
        assert Path(where.decode()).parent == package
        return how.decode()

    assert [start("home"), start("home"), start("no-home")] == ["compiled", "loaded", "compiled"]


@pytest.mark.slow
@pytest.mark.triton
def test_the_kernel_compiles_for_four_generations_of_gpu(tmp_path):
    env = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_kernel.py")
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("compiled for") == 4
