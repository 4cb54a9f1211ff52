"""Bands and patches along the whole path, on labels that only they can show."""

import json

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.nn import functional as F
from torchvision.ops import box_iou

import pba
from pba.cli.main import main
from pba.core.settings import TrainConfig
from pba.data.catalog import build_catalog
from pba.data.pixels import store
from pba.images.tiling import Tiling
from pba.tasks.detection.seams import merged
from pba.tasks.segmentation import MaskClasses, MaskLearning
from pba.training.evaluator import loader_for
from pba.training.job import plan_job
from pba.training.tiles import in_tiles

SPLITS = {"train": 24, "val": 8, "test": 8}


def tile(number, label):
    """Only the last of six bands tells the class, by less than 8 bits could show."""
    image = np.random.default_rng(number).integers(3000, 3004, (6, 16, 16), np.uint16)
    image[:5] *= 10
    image[5, 4:12, 4:12] += 5 * label
    return image


@pytest.fixture(scope="module")
def bands(tmp_path_factory):
    root = tmp_path_factory.mktemp("bands")
    numbers = iter(range(1000))
    for split, count in SPLITS.items():
        for label in (0, 1):
            (folder := root / split / "ab"[label]).mkdir(parents=True)
            for name in range(count):
                image = tile(next(numbers), label)
                options = {"photometric": "minisblack", "planarconfig": "separate"}
                tifffile.imwrite(folder / f"{name}.tif", image, **options)
    return root


def test_a_model_of_bands_learns_predicts_and_is_exported(bands, tmp_path):
    config = pba.TrainConfig(data=bands, schedule="mild", epochs=12, out=tmp_path / "run")
    run = pba.train(config)
    assert run.test_error == 0
    stressed = pba.evaluate(run.out, bands, stress=True, out=tmp_path / "report")
    assert stressed.error == 0 and "blur" in stressed.stress and "JPEG" not in stressed.stress

    new = [tile(2000 + label, label) for label in (0, 1)]
    model = pba.load_model(run.out)
    assert model.predict([torch.from_numpy(new[0]), np.moveaxis(new[1], 0, 2)]) == ["a", "b"]
    with pytest.raises(pba.PBAError, match="3 bands, and the training images have 6"):
        model.predict([Image.new("RGB", (16, 16))])
    pba.export(run.out, tmp_path / "model.pt2")
    exported = torch.export.load(tmp_path / "model.pt2").module()
    assert exported(torch.tensor(np.float32(new))).argmax(1).tolist() == [0, 1]
    assert json.loads((tmp_path / "model.pt2.json").read_text())["bands"] == [1, 2, 3, 4, 5, 6]


def test_a_screen_leaves_colour_knobs_out_and_hands_its_bands_on(bands, tmp_path):
    found = pba.screen(pba.ScreenConfig(data=bands, bands="6,2", epochs=20, out=tmp_path / "s"))
    assert found.can_judge and "band_gain" in found.verdicts and not found.schedule.rgb_needs
    assert not {"hue", "saturation", "jpeg"} & found.verdicts.keys()
    config = pba.TrainConfig(data=bands, schedule=found.out, epochs=1, model="timm:test_resnet")
    model = pba.load_model(pba.train(config.updated(out=tmp_path / "t")).out)
    assert model.preprocess(bands / "test/a/0.tif").mean((1, 2)).tolist() == pytest.approx(
        [3001.5, 30_015], abs=2
    )
    with pytest.raises(pba.PBAError, match="has hue, which cannot act on images of 6 bands"):
        pba.train(config.updated(schedule=pba.Policy(hue=0.1), out=tmp_path / "u"))


def for_rgb(num_classes):
    return torch.nn.Sequential(torch.nn.Conv2d(3, num_classes, 16), torch.nn.Flatten())


def for_any(num_classes, in_chans):
    return torch.nn.Sequential(torch.nn.Conv2d(in_chans, num_classes, 16), torch.nn.Flatten())


def test_your_own_network_is_told_the_bands_or_gets_grey_as_rgb(bands, tmp_path, capsys):
    config = pba.TrainConfig(data=bands, schedule="colour", epochs=1)
    pba.train(config.updated(model=for_any, out=tmp_path / "any"))
    assert "`colour` goes without saturation and hue" in capsys.readouterr().err
    pba.train(config.updated(model=for_rgb, bands=6, out=tmp_path / "grey"))
    with pytest.raises(pba.PBAError, match=r"6-band images.*in_chans"):
        pba.train(config.updated(model=for_rgb, out=tmp_path / "rgb"))


def make_scenes(root, task, counts, size):
    """Noise, with a few thin lines that have masks, or a few specks that have boxes."""
    rng = np.random.default_rng(0)
    for split, count in counts.items():
        for number in range(count):
            height, width = size if number else (size[0] // 8, size[1])  # lower than a patch
            mask = Image.new("L", (width, height))
            rows = []
            for x, y in rng.integers(12, (width - 22, height - 22), (4, 2)).tolist():
                if task == "masks":
                    ImageDraw.Draw(mask).line([x, y, *rng.integers((width, height))], 1, 2)
                else:
                    ImageDraw.Draw(mask).rectangle([x, y, x + 9, y + 9], 1)
                    rows.append(
                        f"0 {(x + 5) / width} {(y + 5) / height} {10 / width} {10 / height}"
                    )
            pixels = rng.integers(100, size=(height, width, 3)) + 150 * np.asarray(mask)[..., None]
            for part in ("images", task):
                (root / split / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(pixels)).save(root / split / f"images/{number}.bmp")
            if task == "masks":
                mask.save(root / split / f"masks/{number}.png")
            else:
                (root / split / f"labels/{number}.txt").write_text("\n".join(rows))
    return root


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    counts = {"train": 5, "val": 2, "test": 2}
    return make_scenes(tmp_path_factory.mktemp("lines"), "masks", counts, (330, 400))


@pytest.fixture(scope="module")
def specks(tmp_path_factory):
    counts = {"train": 5, "val": 2, "test": 2}
    return make_scenes(tmp_path_factory.mktemp("specks"), "labels", counts, (480, 520))


def test_thin_lines_are_learned_from_patches_and_predicted_in_tiles(lines, tmp_path, capsys):
    assert main(["check", str(lines)]) == 0
    assert "patches of 64 px" in capsys.readouterr().out
    run = pba.train(pba.TrainConfig(data=lines, schedule="none", epochs=6, out=tmp_path / "run"))
    assert run.test_error < 0.25
    paths = sorted(lines.glob("test/images/*"))
    found = np.concatenate(pba.load_model(run.out).predict(paths), None)
    true = np.concatenate([Image.open(path) for path in sorted(lines.glob("test/masks/*"))], None)
    overlaps = [
        ((found == n) & (true == n)).sum() / ((found == n) | (true == n)).sum() for n in (0, 1)
    ]
    assert run.test_error == pytest.approx(1 - np.mean(overlaps), abs=1e-3)
    assert pba.evaluate(run.out, lines, out=tmp_path / "e").error == pytest.approx(run.test_error)
    pba.export(run.out, tmp_path / "model.pt2")
    notes = json.loads((tmp_path / "model.pt2.json").read_text())
    assert (notes["patch_size"], notes["tile_overlap"]) == (64, 16) and notes["stitching"]


def test_specks_are_found_once_each(specks, tmp_path):
    config = pba.TrainConfig(data=specks, schedule="none", epochs=6, patch_size=64)
    run = pba.train(config.updated(out=tmp_path))
    assert run.test_error < 0.5
    (found,) = pba.load_model(run.out).predict([specks / "test/images/1.bmp"])
    _, target = pba.ImageDataset(specks, "test")[1]
    assert (box_iou(target["boxes"], found["boxes"]) > 0.3).sum(1).tolist() == [1] * 4


def job_of(data, **settings):
    config = TrainConfig(data=data, **settings)
    return plan_job(config, build_catalog(config), "cpu", 1)


def test_the_plan_takes_patches_unless_it_is_told_a_size(lines, specks, bands):
    assert job_of(specks).recipe.patch_size == 128
    for settings in ({"patch_size": "none"}, {"image_size": 64}):
        assert job_of(lines, **settings).recipe.sizes[:3] == (
            (64, 64 if "image_size" in settings else 80),
            "stretch",
            None,
        )
    with pytest.raises(pba.PBAError, match="Leave out --image-size"):
        job_of(lines, patch_size=32, image_size=64)
    with pytest.raises(pba.PBAError, match="is for segmentation and detection"):
        job_of(bands, patch_size=32)


@pytest.mark.parametrize("task", ["lines", "specks"])
def test_patches_show_their_labels_and_often_an_object_and_decode_nothing(
    task, request, monkeypatch
):
    loader = loader_for(job_of(request.getfixturevalue(task), patch_size=64), torch.device("cpu"))
    monkeypatch.setattr(store, "load", None)
    monkeypatch.setattr(store, "load_mask", None)
    (chunk,) = loader.training(16, 0, 0)
    is_bright = chunk.images[:, 0] >= 150
    assert is_bright.any((1, 2)).float().mean() > 0.45
    if task == "lines":
        assert is_bright.equal(chunk.targets == 1)
        assert (chunk.targets == 255).equal(chunk.images[:, 0] == 128)
        return
    for patch, boxes in zip(is_bright, chunk.targets[:, 1:].round().int(), strict=True):
        for left, top, right, bottom, *_ in boxes.tolist():
            assert patch[top:bottom, left:right].all()
            patch[top:bottom, left:right] = False
        assert patch.sum() < 80  # what is left of boxes that are mostly outside


sides = st.integers(5, 150)


@given(sides, sides, st.sampled_from([16, 33]))
def test_tiles_give_what_the_whole_image_would(height, width, side):
    image = np.random.default_rng(0).normal(size=(3, height, width)).astype(np.float32)
    learning = MaskLearning(MaskClasses(list("abc")), "unet", None)
    assert np.array_equal(in_tiles(learning, lambda x: x, image, side, 0), image.argmax(0))


def test_a_tiles_edge_counts_for_less_than_its_neighbours_middle():
    def wrong_at_the_edge(tiles):
        inside = F.pad(torch.ones(len(tiles), 1, 26, 26), [3] * 4)
        return 9 * torch.cat([1 - inside, inside], 1)

    learning = MaskLearning(MaskClasses(list("ab")), "unet", None)
    found = in_tiles(learning, wrong_at_the_edge, np.zeros((1, 128, 128)), 32, 0)
    assert found[3:-3, 3:-3].float().mean() > 0.98


@given(st.integers(0, 10_000), st.sampled_from([12, 40, 150]))
def test_objects_across_seams_come_out_once_and_whole(seed, longest):
    rng = np.random.default_rng(seed)
    cells = np.array([(x, y) for x in (0, 160) for y in (0, 160, 320)])
    sides = rng.uniform(0.6 * longest, longest, (6, 2))
    starts = cells + rng.uniform(0, 160 - sides)
    true = torch.tensor(np.c_[starts, starts + sides], dtype=torch.float32)
    tiling = Tiling((480, 320), 64)

    def seen_from(top, left):
        boxes = (true - torch.tensor([left, top] * 2)).clamp(0, 64)
        is_seen = ((boxes[:, 2:] - boxes[:, :2]) > 3).all(1)
        scores = torch.tensor(rng.uniform(0.5, 1, 6)).float()
        return torch.column_stack([boxes, torch.zeros(6), scores]) * is_seen[:, None]

    found = merged((seen_from(*corner) for corner in tiling.corners().tolist()), tiling)
    assert len(found) == 6
    assert box_iou(true, found[:, :4]).amax(1).min() > 0.9
