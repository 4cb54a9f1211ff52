"""Labels mean what their writer meant, or the command stops and says why."""

import json
import math

import numpy as np
import pytest
import torch
from box_data import (
    HEIGHT,
    NAMES,
    WIDTH,
    assert_boxes_fit,
    coco_document,
    objects,
    photo,
    write,
    yolo,
    yolo_line,
)
from folders import make_folder, picture, splits
from PIL import Image
from task_data import save, scene, scenes, table

import pba
from pba.core.settings import DataConfig
from pba.data.catalog import build_catalog
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize


def with_coco(root, change):
    document = coco_document(range(18))
    change(document)
    for n in range(18):
        save(photo(n), root / f"{n}.png")
    write(root / "instances.json", json.dumps(document))
    return root


def test_cvats_rotation_gives_the_upright_box(tmp_path):
    def turn(document):
        for each in document["annotations"]:
            x, y, width, height = each["bbox"]
            each["bbox"] = [x + (width - height) / 2, y + (height - width) / 2, height, width]
            each["attributes"] = {"rotation": 90}

    assert_boxes_fit(with_coco(tmp_path, turn))


@pytest.mark.parametrize("program", ["roLabelImg", "CVAT"])
def test_rotated_voc_boxes_give_the_upright_box(tmp_path, program):
    def tags(**values):
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())

    def turned(kind, x1, y1, x2, y2):
        x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, (y2 - y1) / 2, (x2 - x1) / 2
        if program == "CVAT":
            box = tags(xmin=x - across, ymin=y - down, xmax=x + across, ymax=y + down)
            angle = tags(attribute=tags(name="rotation", value=90))
            return tags(object=tags(name=NAMES[kind], bndbox=box, attributes=angle))
        box = tags(cx=x, cy=y, w=2 * across, h=2 * down, angle=math.pi / 2)
        return tags(object=tags(name=NAMES[kind], robndbox=box))

    for n in range(18):
        save(photo(n), tmp_path / f"{n}.png")
        write(tmp_path / f"{n}.xml", tags(annotation="".join(turned(*o) for o in objects(n))))
    assert_boxes_fit(tmp_path)


def test_ignored_regions_and_ids_that_are_floats(tmp_path):
    def change(document):
        for each in document["annotations"]:
            each["image_id"] = float(each["image_id"])
            each["category_id"] = float(each["category_id"])
        region = {"image_id": 0, "category_id": 3, "bbox": [0, 30, 30, 8], "ignore": 1}
        document["annotations"].append(region)

    assert_boxes_fit(with_coco(tmp_path, change))


def with_middle(line):
    _, x, y, *_ = line.split()
    return f"{x} {y}"


LINES = {
    "twice": lambda line: f"{line}\n{line}",
    "savetxt": lambda line: " ".join(f"{float(word):.18e}" for word in line.split()),
    "score last": lambda line: f"{line} 0.83",
    "score first": lambda line: line.replace(" ", " 0.83 ", 1),
    "track": lambda line: f"{line} 7",
    "points with visibilities": lambda line: f"{line} {with_middle(line)} 2 0 0 0",
}


@pytest.mark.parametrize("form", LINES)
def test_yolo_lines_as_programs_write_them(tmp_path, form):
    assert_boxes_fit(yolo(tmp_path, line=lambda *box: LINES[form](yolo_line(*box))))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda line: f"{line} -0.4", "angle"),
        (lambda line: f"{line} 45", "angle"),
        (lambda line: f"{line} {with_middle(line)} {with_middle(line)}", "kpt_shape"),
        (lambda line: f"{line}\n" * 200, "repeats one box"),
    ],
)
def test_yolo_lines_that_cannot_be_read_are_named(tmp_path, check, change, cause):
    assert (
        cause in check(yolo(tmp_path, line=lambda *box: change(yolo_line(*box))), status=2)["said"]
    )


def test_a_table_of_rotated_boxes_is_refused(tmp_path, check):
    header = ["class", "xmin", "ymin", "xmax", "ymax", "angle"]
    data = table(tmp_path, header, lambda n: (photo(n), ["a", 1, 2, 20, 30, 10 * n]), 6)
    assert "'angle'" in check(data, status=2)["said"]


def test_many_images_without_labels_are_not_taken_for_backgrounds(tmp_path, check):
    def unfinished(document):
        document["annotations"] = [each for each in document["annotations"] if each["image_id"] < 8]

    yolo(tmp_path / "yolo")
    for path in sorted(tmp_path.glob("yolo/labels/train/*"))[:6]:
        path.unlink()
    for data in (tmp_path / "yolo", with_coco(tmp_path / "coco", unfinished)):
        assert "--assume backgrounds" in check(data, status=2)["said"]
        assert sum(check(data, "--assume", "backgrounds")["splits"].values()) == 18


def test_labels_for_another_size_are_scaled_only_if_the_proportions_agree(tmp_path, check):
    def doubled(document):
        for image in document["images"]:
            image.update(width=2 * WIDTH, height=2 * HEIGHT)
        for each in document["annotations"]:
            each["bbox"] = [2 * value for value in each["bbox"]]

    assert_boxes_fit(with_coco(tmp_path / "resized", doubled))
    cropped = with_coco(tmp_path / "cropped", lambda found: found["images"][0].update(width=80))
    assert "--assume resized" in check(cropped, status=2)["said"]


def test_data_yaml_is_followed_or_questioned(tmp_path, check):
    home = yolo(tmp_path / "home")
    write(home / "job.yaml", "kind: Job\n---\nkind: Service\n")
    (tmp_path / "site").mkdir()
    for kind in ("images", "labels"):
        (home / kind / "val").rename(tmp_path / "site" / kind)

    def val_at(entry):
        write(home / "data.yaml", f"train: images/train\nval: {entry}\nnames: {NAMES}\n")
        return home

    val = pba.ImageDataset(val_at("../site/images"), "val")
    assert ["site" in val.path(n) for n in range(len(val))] == [True] * 3
    assert "../elsewhere/images" in check(val_at("../elsewhere/images"), status=2)["said"]
    assert "all of those are training" in check(val_at("images/train"), status=2)["said"]
    assert check(home, "--assume", "made-splits")["splits"]["val"] == 2


def test_a_list_for_val_alone_leaves_the_rest_for_training(tmp_path):
    scenes(tmp_path, 12, "images/{n}.png", "masks/{n}.png")
    write(tmp_path / "val.txt", "3\n7\n")
    val = pba.ImageDataset(tmp_path, "val")
    assert [val.path(n)[-5:] for n in range(len(val))] == ["3.png", "7.png"]


@pytest.mark.parametrize("drawn", ["stored", "upright"])
def test_masks_follow_an_exif_orientation_where_their_edges_say_so(tmp_path, drawn):
    exif = Image.Exif()
    exif[274] = 3
    for n in range(8):
        image, mask = scene(n)
        save(mask if drawn == "stored" else mask[::-1, ::-1].copy(), tmp_path / f"masks/{n}.png")
        (tmp_path / "images").mkdir(exist_ok=True)
        image.save(tmp_path / f"images/{n}.png", exif=exif)
    for image, mask in pba.ImageDataset(tmp_path):
        assert (image[1] > 150).equal(mask == 2)


def test_masks_whose_way_up_cannot_be_told_are_asked_about(tmp_path, check):
    exif = Image.Exif()
    exif[274] = 3
    for n in range(8):
        save(scene(n)[1], tmp_path / f"{n}_mask.png")
        picture(f"a/{n}", (24, 32)).save(tmp_path / f"{n}.png", exif=exif)
    assert "EXIF" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--assume", "upright-masks")["task"] == "segmentation"


def test_the_second_of_two_sets_of_masks_can_be_chosen(tmp_path, check):
    for n in range(12):
        image, mask = scene(n)
        save(image, tmp_path / f"images/{n:03}_image.png")
        save(255 * mask.clip(max=1), tmp_path / f"masks/{n:03}_mask.png")
        save(mask, tmp_path / f"annotations/{n:03}_annotation.png")
    assert "--masks" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--masks", "annotation")["classes"] == ["0", "1", "2"]


def labelled(root, header, cells):
    return table(root, header, lambda n: (picture(f"a/{n}"), cells(n)), 36)


@pytest.mark.parametrize(
    ("header", "cells", "task", "classes"),
    [
        (["label"], lambda n: [f"{n // 6 % 3:.18e}"], "classification", "012"),
        (["label"], lambda n: [f"{n // 6 % 2}{'.0' * (n % 6 > 3)}"], "classification", "01"),
        (["label"], lambda n: [f"['{'ab'[n // 6 % 2]}']"], "classification", "ab"),
        (
            ["tags"],
            lambda n: [["['a', nan]", "a;;b", "a;nan", "[a, None]"][n % 4]],
            "multilabel",
            "ab",
        ),
        (["tags"], lambda n: [["[1. 2.]", "[2]"][n % 2]], "multilabel", "12"),
        (["text", "note"], lambda n: [f"0{n % 3}", "x"], "text", "012"),
    ],
)
def test_cells_as_programs_write_them(tmp_path, check, header, cells, task, classes):
    report = check(labelled(tmp_path, header, cells))
    assert (report["task"], report["classes"]) == (task, list(classes))


def test_a_blank_among_flags_is_asked_about(tmp_path, check):
    data = labelled(
        tmp_path, ["wet", "torn"], lambda n: [n // 6 % 2, "" if n == 7 else n // 12 % 2]
    )
    assert "'torn'" in check(data, status=2)["said"]
    assert pba.ImageDataset(data, assume="absent-tags")[7][1].tolist() == [1, 0]


@pytest.mark.parametrize(
    "header", [["EncodedPixels"], ["ClassId", "EncodedPixels"], ["segmentation"]]
)
def test_run_length_masks_are_named(tmp_path, check, header):
    data = labelled(tmp_path, header, lambda n: [n % 2, f"{n + 3} 2 60 4 90 1"][-len(header) :])
    assert "run-length" in check(data, status=2)["said"]


def test_a_table_that_contradicts_the_folders_is_asked_about(tmp_path, check):
    make_folder(tmp_path, {"monday": 8, "tuesday": 8})
    rows = [f"{day}/{n}.png,{'ab'[n % 2]}" for day in ("monday", "tuesday") for n in range(8)]
    write(tmp_path / "labels.csv", "\n".join(["path,label", *rows]))
    assert "labels.csv" in check(tmp_path, status=2)["said"]
    assert check(tmp_path, "--class-level", 1)["classes"] == ["monday", "tuesday"]


def test_a_rare_class_that_train_lacks_is_only_named_unless_it_may_be_misspelt(tmp_path, check):
    make_folder(tmp_path, splits(4, 4, 12, ["horse", "zebra"]) | {"test/okapi": 1})
    assert "'okapi'. They are left out" in check(tmp_path)["said"]
    (tmp_path / "test/okapi").rename(tmp_path / "test/horses")
    assert "'horses'" in check(tmp_path, status=2)["said"]


def catalog_of(label, image=lambda n: picture(f"a/{n}"), **settings):
    return build_catalog(
        DataConfig(data=[{"image": image(n), **label(n)} for n in range(30)], **settings)
    )


def test_a_datasets_lists_and_texts_stay_whole():
    tags = [["sea lion"], ["red panda", None], []]
    assert catalog_of(lambda n: {"labels": tags[n % 3]}).task.names == ["red panda", "sea lion"]
    assert catalog_of(lambda n: {"text": str(n % 2)}).task.NAME == "text"


def test_a_datasets_fourth_channel_is_not_taken_for_transparency():
    def image(n):
        return torch.rand(4, 8, 8, generator=torch.Generator().manual_seed(n))

    catalog = catalog_of(lambda n: {"label": n % 2}, image)
    assert (load(catalog.source, 0, Resize(levels=catalog.levels)) == image(0).numpy()).all()


def test_a_dataset_that_gives_another_image_each_time_is_refused():
    class Flipping:
        rng = np.random.default_rng(0)

        def __len__(self):
            return 20

        def __getitem__(self, n):
            image = np.array(picture(f"a/{n}"))
            return image[:, ::-1] if self.rng.random() < 0.05 else image, n % 2

    with pytest.raises(pba.PBAError, match="another image each time"):
        build_catalog(DataConfig(data=Flipping()))


def test_image_dataset_keeps_boxes_at_the_edge(tmp_path):
    boxes = [len(target["boxes"]) for _, target in pba.ImageDataset(yolo(tmp_path), image_size=16)]
    assert sum(boxes) == sum(len(objects(n)) for n in range(18))
