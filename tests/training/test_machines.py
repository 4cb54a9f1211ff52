"""Plans for real machines, as they would be described, and the memory that plans rest on."""

import math
import weakref
from types import SimpleNamespace

import pytest
import torch
from folders import make_folder, splits
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pba
from pba.core.cgroups import core_limit, memory_limit
from pba.data.catalog import build_catalog
from pba.tasks.classification import Classes, Classification
from pba.training import machine
from pba.training.machine import GPU, Node
from pba.training.recipe import plan_recipe
from pba.training.resources import choose_device, mixed_precision, plan_workers

T4 = GPU(0, "Tesla T4", 15.5e9, 15.8e9, 75)
CONSUMER = GPU(0, "RTX 3060", 11.5e9, 12.5e9, 86)
A100 = GPU(0, "A100", 84e9, 85e9, 80)
FOUR = tuple(A100._replace(number=n) for n in range(4))
OLD_DRIVER = GPU(0, fault="the driver is too old for CUDA 13.0")


@pytest.mark.parametrize(
    ("node", "gigabytes", "device", "count", "share", "gpus", "warning"),
    [
        (Node(2, 11e9, (T4,)), 1, "cuda", 2, 0.5, (0,), ""),
        (Node(12, 30e9, (CONSUMER,)), 7, "cuda", 1, 1, (0,), ""),
        (Node(32, 200e9, FOUR), 1, "cuda", 8, 0.5, (0, 1, 2, 3), ""),
        (Node(32, 4e9, FOUR), 1, "cuda", 2, 1, (0, 1, 2, 3), "Only 2 of the 4"),
        (Node(1, 200e9, FOUR), 1, "cuda", 1, 1, (0, 1, 2, 3), "Only 1 of the 4"),
        (Node(8, 64e9, (A100._replace(is_exclusive=True),)), 1, "cuda", 1, 1, (0,), ""),
        (Node(8, 64e9, (A100._replace(free=3e8), FOUR[1])), 1, "cuda", 2, 0.5, (1,), "fill 1"),
        (Node(8, 64e9, (OLD_DRIVER, FOUR[1])), 1, "cuda", 2, 0.5, (1,), "Not using GPU 0"),
        (Node(8, 16e9, (OLD_DRIVER,)), 1, "cpu", 8, 0, (), "cu126"),
        (Node(10, 12e9, has_mps=True), 1, "mps", 1, 0, (), ""),
        (Node(16, 4e9), 0.1, "cpu", 4, 0, (), ""),
    ],
    ids=[
        "Colab",
        "12 GB",
        "four",
        "little memory",
        "one core",
        "exclusive",
        "one full",
        "one bad",
        "unusable",
        "Mac",
        "CPU",
    ],
)
def test_plans(node, gigabytes, device, count, share, gpus, warning):
    chosen = choose_device("auto", [node])
    workers = plan_workers([node], chosen, gigabytes * 1e9, 1, None, 16)
    assert (chosen.name, workers.count, workers.gpu_share, workers.gpus) == (
        device,
        count,
        share,
        gpus,
    )
    said = chosen.warning + workers.warning
    assert warning in said if warning else not said


def test_what_cannot_work_is_refused():
    full, exclusive = (
        Node(8, 64e9, (A100._replace(**c),)) for c in ({"free": 0}, {"is_exclusive": True})
    )
    with pytest.raises(pba.PBAError, match="Other programs fill the GPU"):
        plan_workers([full], choose_device("auto", [full]), 1e9, 1, None, 16)
    with pytest.raises(pba.PBAError, match="driver is too old"):
        choose_device("cuda", [Node(8, 64e9, (OLD_DRIVER,))])
    assert plan_workers([exclusive], choose_device("cuda", [exclusive]), 1e9, 1, 4, 16).count == 1
    assert (
        choose_device("auto", [Node(8, 64e9, (A100._replace(free=1), FOUR[1]))]).alone.name
        == "cuda:1"
    )


def test_an_old_driver_and_an_old_card_are_found_out(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "driver" in machine.probe(0).fault
    card = SimpleNamespace(name="GTX 1080", total_memory=8e9, major=6, minor=1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    assert "GTX 1080 is too old" in machine.probe(0).fault


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        (
            "0::/slurm/job/step",
            {
                "slurm/job/cpu.max": "300000 100000",
                "slurm/job/step/cpu.max": "max 100000",
                "slurm/memory.max": "4000",
                "slurm/job/memory.max": "max",
            },
            3,
            4000,
        ),
        (
            "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "150000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "77",
            },
            1.5,
            77,
        ),
        (
            "4:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            math.inf,
            math.inf,
        ),
    ],
)
def test_cgroup_limits(tmp_path, groups, files, cores, memory):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (core_limit(tmp_path), memory_limit(tmp_path)) == (cores, memory)


def test_recipes_follow_the_card(tmp_path):
    data = make_folder(tmp_path, splits(260, 2, 2), size=(8, 8))
    catalog = build_catalog(pba.TrainConfig(data=data))

    def plan(device, card=None, **settings):
        return plan_recipe(pba.TrainConfig(data=data, **settings), catalog, device, card)

    large = {"model": "timm:efficientnet_b0", "image_size": 224}
    (on_t4, footprint), (on_a100, _), (on_mac, mac) = (
        plan(*d, **large) for d in (("cuda", T4), ("cuda", A100), ("mps",))
    )
    assert footprint.training_bytes(on_t4.batch_size, on_t4.eval_batch_size) < T4.free
    assert on_t4.batch_size < on_a100.batch_size
    assert on_mac.epochs < on_t4.epochs < on_a100.epochs
    assert (footprint.layout, mac.layout) == (torch.channels_last, torch.contiguous_format)
    assert plan("cpu", model="timm:vit_small_patch14_dinov2", pretrained=True)[0].image_size == (
        98,
        98,
    )


class Peak(TorchDispatchMode):
    """The most bytes that tensors made under it held at once."""

    def __init__(self):
        super().__init__()
        self.live, self.most = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            self.live[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.most = max(self.most, sum(self.live.values()))
        return result


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("compact", 64),
        ("timm:efficientnet_b0", 224),
        ("timm:resnet50", 224),
        ("timm:vit_tiny_patch16_224", 224),
    ],
)
def test_the_memory_estimate_is_one_to_two_times_the_peaks(name, side):
    learning = Classification(Classes(list("0123456789"))).learning(name, (side, side))
    footprint = learning.footprint((side, side), first_batch=None)
    model = learning.model().to("meta")
    with Peak() as step:
        model(torch.empty(64, 3, side, side, device="meta")).sum().backward()
    with Peak() as evaluation, torch.no_grad():
        model.eval()(torch.empty(256, 3, side, side, device="meta"))
    assert 1 <= footprint.training_bytes(64, 256) / (step.most + evaluation.most) < 2.1
    if name == "timm:resnet50":
        assert footprint.multiplications == pytest.approx(4.1e9, rel=0.02)  # as published


def test_a_cpu_keeps_narrow_images_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    cpu = torch.device("cpu")
    assert [mixed_precision(cpu, width) for width in (16, 32)] == [None, torch.bfloat16]
