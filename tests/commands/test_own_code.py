"""The user's operations, and their pipeline as a rival."""

import json
import pickle

import albumentations as A
import own_code
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from box_data import coco, painted
from folders import make_folder, splits
from runs import curves, record
from task_data import scene, scenes
from torchvision import transforms
from torchvision.transforms import v2

import pba
from pba.augment.interop.pipelines import Pipeline, Sample
from pba.cli.main import main
from pba.data.catalog import build_catalog
from pba.data.loader import Loader
from pba.data.pixels.resize import Resize
from pba.training.rivals import through_pipeline

IMAGE = pba.to_tensor(scene(0)[0])
SPECKLED = pba.Policy(operations=[("speckle", 0.4, 1)])
NORMAL = ((0.4, 0.5, 0.6), (0.2, 0.3, 0.1))


def test_an_operation_acts_on_its_share_and_repeats():
    images = IMAGE.expand(400, -1, -1, -1)
    state = torch.get_rng_state()
    augment = pba.Augment(SPECKLED, seed=0, operations=[own_code.speckle])
    copy = pickle.loads(pickle.dumps(augment))
    found = augment(images)
    assert torch.get_rng_state().equal(state)
    assert (found != images).flatten(1).any(1).float().mean() == pytest.approx(0.4, abs=0.07)
    assert found.equal(copy(images))
    assert not found.equal(augment(images))


def test_a_schedule_names_its_operations_and_imports_none(tmp_path, capsys):
    pba.Schedule.constant(SPECKLED).save(path := tmp_path / "s.json")
    assert json.loads(path.read_text())["version"] == 3
    assert main(["show", str(path), "--out", str(tmp_path)]) == 0
    assert "speckle 1 on 40%" in capsys.readouterr().out
    data = make_folder(tmp_path / "data", splits())
    words = list(map(str, ["train", data, "--schedule", path, "--epochs", 1, "--out"]))
    assert main([*words, str(tmp_path / "a")]) == 2
    assert "--operation MODULE:speckle" in capsys.readouterr().err
    assert main([*words, str(tmp_path / "b"), "--forbid", "speckle"]) == 0
    assert main([*words, str(tmp_path / "c"), "--operation", "own_code:speckle"]) == 0
    assert curves(tmp_path / "c")["train", "policy/speckle_share"] == [(1, pytest.approx(0.4))]
    assert record(tmp_path / "b")["curve"] != record(tmp_path / "c")["curve"]
    with pytest.raises(pba.PBAError, match="function's name"):
        pba.Policy(operations=[("os:system", 1, 1)])


@pytest.mark.parametrize(
    ("name", "words"),
    [("as_floats", "torch.float32"), ("crashing", "no such stain"), ("slide", "moves pixels")],
)
def test_a_faulty_operation_is_named_before_any_training(tmp_path, capsys, name, words):
    data = scenes(tmp_path / "data", 12)
    flags = ["--operation", f"own_code:{name}", "--out", str(tmp_path / "run")]
    assert main(["screen", str(data), *flags]) == 2
    said = capsys.readouterr().err
    assert (name in said, words in said, "Plan:" in said) == (True, True, False)


@pytest.mark.parametrize(
    ("transform", "moves"),
    [
        (A.RandomGamma(p=1), False),
        (A.Compose([A.MotionBlur((3, 5), p=1), A.GaussNoise((0.1, 0.2), p=1)]), False),
        (v2.ColorJitter(0.5, 0.5), False),
        (v2.RandomErasing(1), False),
        (A.Rotate(30, p=1), True),
        (v2.RandomHorizontalFlip(), True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_adapters(transform, moves):
    operation = pba.as_operation(transform, "mine")
    policy = pba.Policy(operations=[("mine", 1, 0.7)])
    images = IMAGE.expand(8, -1, -1, -1)
    found = pba.Augment(policy, seed=0, operations=[operation])(images)
    assert len(found.unique(dim=0)) > 1
    assert found.equal(pba.Augment(policy, seed=0, operations=[operation])(images))
    augment = pba.Augment(policy, seed=0, operations=[operation])
    if moves:
        with pytest.raises(pba.PBAError, match="mine moves pixels"):
            augment(images, masks=images[:, 0])
    else:
        assert augment(images, masks=images[:, 0])[1].equal(images[:, 0])


@pytest.mark.parametrize(
    "pipeline",
    [
        transforms.Compose([transforms.ToTensor(), transforms.Normalize(*NORMAL)]),
        v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(*NORMAL)]),
        A.Compose([A.Resize(48, 64, interpolation=0), A.Normalize(*NORMAL), ToTensorV2()]),
        A.Compose([A.ToFloat()]),
    ],
    ids=["v1", "v2", "albumentations", "floats"],
)
def test_a_pipelines_own_size_and_normalisation_are_undone(pipeline):
    image = IMAGE[:, :1, :1].expand(-1, 24, 32) + torch.arange(32).byte()
    assert (Pipeline(pipeline, "mine")(Sample(image)).image.int() - image).abs().max() <= 1


MOVERS = [
    v2.Compose([v2.RandomHorizontalFlip(), v2.RandomResizedCrop(80, (0.8, 1))]),
    A.Compose([A.HorizontalFlip(), A.RandomResizedCrop((80, 80), (0.8, 1))]),
]


def batch_through(data, pipeline):
    catalog = build_catalog(pba.TrainConfig(data=data))
    loader = Loader(
        catalog, catalog.pixels(Resize("pad", (48, 64)), 0, 0), torch.device("cpu"), 1, 0
    )
    chunk = next(loader.training(8, 0, 0))
    torch.manual_seed(0)
    images, labels = through_pipeline(Pipeline(pipeline, "mine"), catalog.kind, chunk)
    assert not labels.equal(chunk.targets)
    return catalog, images, labels


@pytest.mark.parametrize("pipeline", MOVERS, ids=["torchvision", "albumentations"])
def test_masks_and_boxes_follow_a_pipeline(tmp_path, pipeline):
    _, images, masks = batch_through(scenes(tmp_path / "masks", 12), pipeline)
    assert ((images[:, 0] > 150) == (masks == 1)).float().mean() > 0.97
    catalog, images, boxes = batch_through(coco(tmp_path / "boxes"), pipeline)
    for image, rows in zip(images, boxes, strict=True):
        for *corners, number, _ in rows[rows[:, 5] == 1].tolist():
            wanted = painted(image)[catalog.task.names[int(number)]]
            assert corners == pytest.approx(wanted, abs=2)


@pytest.mark.parametrize(
    "pipeline",
    [
        A.Compose([A.HorizontalFlip(), A.VerticalFlip()]),
        A.Compose([A.Compose([A.HorizontalFlip()]), A.OneOf([A.VerticalFlip(p=1)], p=0.5)]),
        v2.Compose([v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]),
    ],
)
def test_the_steps_of_a_pipeline_draw_independently_and_repeat(pipeline):
    corners = torch.arange(4).view(1, 2, 2).expand(3, 2, 2).byte()
    flips = Pipeline(pipeline, "flips")

    def top_left_corners():
        torch.manual_seed(0)
        return [int(flips(Sample(corners)).image[0, 0, 0]) for _ in range(200)]

    found = top_left_corners()
    assert all(30 < found.count(corner) < 70 for corner in range(4))
    assert found == top_left_corners()


def test_a_pipeline_that_would_leave_masks_behind_is_refused(tmp_path):
    with pytest.raises(pba.PBAError, match="cannot move masks"):
        batch_through(scenes(tmp_path, 12), transforms.RandomHorizontalFlip())


def test_a_search_judges_operations_and_compare_speaks_to_the_users_pipeline(tmp_path, capsys):
    data = make_folder(tmp_path / "data", splits(16, 24, 12))
    flags = ["--operation", "own_code:speckle", "--operation", "own_code:blank_out"]
    quick = ["--model", "networks:tiny", "--epochs", 12, "--batch-size", 8, "--concurrency", 1]
    assert main(list(map(str, ["search", data, *flags, *quick, "--out", tmp_path / "s"]))) == 0
    summary = record(tmp_path / "s")
    assert summary["effects"]["blank_out"]["verdict"] == "harms"
    assert "speckle" in summary["effects"]
    assert "blank_out" not in pba.Schedule.load(tmp_path / "s").operations
    starters = [
        member["policy"] for member in record(tmp_path / "s", "history")["rounds"][1]["members"]
    ]
    assert ["operations" in policy for policy in starters] == [True, False, True, False]
    assert all(
        " ".join(flags) in command for command in summary["next"].values() if "pba" in command[:3]
    )

    config = pba.CompareConfig(
        data=data, schedule=tmp_path / "s", operation=[own_code.speckle], seeds=1, epochs=2,
        rival=["own_code:usual", MOVERS[1]], concurrency=1, out=tmp_path / "c",
    )  # fmt: skip
    result = pba.compare(config)
    assert list(result.arms)[-2:] == ["usual", "yours"]
    assert "yours, `usual`" in result.message
    losses = [curves(result.out)[f"{arm}-seed-1", "train/loss"] for arm in ("none", "usual")]
    assert losses[0] != losses[1]
