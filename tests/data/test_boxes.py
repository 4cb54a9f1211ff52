"""Boxes as labelling programs save them."""

import json

import numpy as np
import pytest
from box_data import (
    FORMATS,
    HEIGHT,
    NAMES,
    WIDTH,
    assert_boxes_fit,
    box_table,
    coco,
    objects,
    photo,
    voc,
    voc_text,
    write,
    yolo,
    yolo_line,
)
from PIL import Image
from task_data import save

import pba

SPLITS = {"train": 12, "val": 3, "test": 3}
SIDES = np.array([WIDTH, HEIGHT] * 2)


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_found_without_a_flag(tmp_path, check, form):
    report = check(FORMATS[form](tmp_path))
    assert (report["task"], report["boxes"], report["splits"]) == ("detection", 27, SPLITS)
    assert (sorted(report["classes"]), report["warnings"]) == (sorted(NAMES), [])
    assert_boxes_fit(tmp_path)


@pytest.mark.parametrize("resize", ["stretch", "pad"])
def test_boxes_follow_resizing(tmp_path, resize):
    assert_boxes_fit(yolo(tmp_path), image_size=(64, 48), resize=resize, slack=1.1)


def test_a_label_file_may_be_the_data(tmp_path, check):
    assert check(yolo(tmp_path / "y") / "data.yaml")["splits"] == SPLITS
    assert check(box_table(tmp_path / "t") / "boxes.csv")["splits"] == SPLITS
    assert_boxes_fit(coco(tmp_path / "c") / "annotations/instances_train2017.json", 12)
    assert "--config" in check(write(tmp_path / "s.yaml", "epochs: 3"), status=2)["said"]
    assert "not COCO" in check(write(tmp_path / "c/x.json", "{}"), status=2)["said"]


@pytest.mark.parametrize("path", ["../images/{}", "/content/set-1/images/{}", "set-1\\images\\{}"])
def test_a_data_yaml_from_another_machine(tmp_path, check, path):
    lines = [f"{split}: '{path.format(split)}'" for split in SPLITS]
    write(yolo(tmp_path) / "data.yaml", "\n".join([*lines, "names: [no, on, 3]"]))
    report = check(tmp_path)
    assert (report["splits"], report["classes"]) == (SPLITS, ["no", "on", "3"])


def test_one_folder_with_a_list_of_classes(tmp_path, check):
    for n in range(18):
        save(photo(n), tmp_path / f"{n}.png")
        lines = [yolo_line(kind + 1, *box) for kind, *box in objects(n)]
        write(tmp_path / f"{n}.txt", "\r\n".join(lines))
    write(tmp_path / "classes.txt", "\r\n".join(["never used", *NAMES]))
    assert check(tmp_path)["classes"] == NAMES
    assert_boxes_fit(tmp_path)


def as_polygon(kind, x1, y1, x2, y2):
    points = np.array([x1, y1 + 1, x2, y1, x2 - 2, y2]) / ([WIDTH, HEIGHT] * 3)
    return " ".join(map(str, [kind, *points])) if kind else yolo_line(kind, x1, y1, x2, y2)


@pytest.mark.parametrize(
    "line",
    [
        as_polygon,
        lambda *box: yolo_line(*box).replace(".", ","),
        lambda *box: yolo_line(*box).replace(" ", ", "),
        lambda *box: yolo_line(*box).replace(" ", ".0\t", 1) + " 0.93",
    ],
    ids=["polygons", "decimal commas", "commas", "scores"],
)
def test_rows_of_yolo(tmp_path, line):
    assert_boxes_fit(yolo(tmp_path, line=line))


def test_images_without_objects_are_samples(tmp_path, check):
    yolo(tmp_path)
    for n in (100, 101):
        save(photo(n, []), tmp_path / f"images/train/{n}.png")
    write(tmp_path / "labels/train/100.txt", "\n")
    assert check(tmp_path)["boxes"] == 27
    assert_boxes_fit(tmp_path, 20)


def test_empty_and_outlying_boxes_share_one_warning_and_overhangs_are_cut(tmp_path, check):
    yolo(tmp_path)
    write(tmp_path / "labels/train/0.txt", "0 0.5 0.5 0 0.2\n0 0.5 0.5 0.2 1.0004")
    write(tmp_path / "labels/train/2.txt", "0 1.6 0.5 0.2 0.2")
    report = check(tmp_path)
    (warning,) = report["warnings"]
    assert all(words in warning for words in ("2 in all", "0.txt", "2.txt"))
    assert pba.ImageDataset(tmp_path, "train")[0][1]["boxes"][0, 1::2].tolist() == [0, HEIGHT]


def to_shares(document):
    for each in document["annotations"]:
        each["bbox"] = (each["bbox"] / SIDES).tolist()


def to_corners(document):
    for each in document["annotations"]:
        each["bbox"] = [30, 20, 50, 38]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda root: yolo(root, line=lambda *box: " ".join(map(str, box))), (".txt", "pixels")),
        (lambda root: coco(root, edit=to_shares), (".json", "0 to 1")),
        (lambda root: coco(root, edit=to_corners), (".json", "another order")),
        (lambda root: yolo(root, line=lambda _, *box: yolo_line(7, *box)), (".txt", "data.yaml")),
    ],
)
def test_a_file_in_other_units_is_refused_by_name(tmp_path, check, make, words):
    said = check(make(tmp_path), status=2)["said"]
    assert all(word in said for word in words)


def test_cocos_crowds_and_groups_are_no_objects_and_polygons_give_boxes(tmp_path, check):
    def edit(document):
        document["categories"].insert(0, {"id": 0, "name": "stones"})
        for each in document["annotations"]:
            x, y, width, height = each.pop("bbox")
            each["segmentation"] = [[x, y, x + width, y, x + 1, y + height]]
        crowd = {"image_id": document["images"][0]["id"], "category_id": 3, "iscrowd": 1}
        document["annotations"].append({**crowd, "bbox": [0, 0, 9, 9]})

    report = check(coco(tmp_path, edit=edit))
    assert (report["boxes"], report["classes"]) == (27, ["ruby", "lapis", "jade"])
    assert "polygons" in report["said"]
    assert check(tmp_path, "--task", "detection")["warnings"] == []
    assert_boxes_fit(tmp_path)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_drawn_upright", [True, False])
def test_boxes_follow_exif(tmp_path, orientation, is_drawn_upright):
    exif = Image.Exif()
    exif[274] = orientation
    for n in range(18):
        stored = photo(n)
        if is_drawn_upright:
            undo = {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}[orientation]
            stored = stored.transpose(Image.Transpose[undo])
        stored.save(tmp_path / f"{n}.png", exif=exif)
        write(tmp_path / f"{n}.xml", voc_text(n))
    assert_boxes_fit(tmp_path)


def test_voc_with_parts_no_size_and_images_resized_since(tmp_path, check):
    frame = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    part = f"<part><name>facet</name><bndbox>{frame}</bndbox></part>"
    voc(tmp_path, text=lambda n: voc_text(n, (WIDTH, HEIGHT) if n else (0, 0), part))
    photo(1).resize((2 * WIDTH, 2 * HEIGHT), Image.NEAREST).save(tmp_path / "JPEGImages/1.png")
    assert "1.png has 112 x 80" in check(tmp_path)["said"]
    assert_boxes_fit(tmp_path)
    write(tmp_path / "Annotations/2.xml", "<annotation><object>")
    assert "not valid XML" in check(tmp_path)["skipped"][0]["reason"]


def test_folders_of_pictures_and_of_boxes_are_no_classes(tmp_path, check):
    for n in range(18):
        start = "Valid_" if n % 3 == 0 else ""
        save(photo(n), tmp_path / f"{start}Pictures/{n}.png")
        write(tmp_path / f"{start}Boxes/{n}.xml", voc_text(n))
    assert check(tmp_path)["splits"]["val"] == 6
    assert_boxes_fit(tmp_path)


def test_boxes_in_class_folders_are_asked_about(tmp_path, check):
    for n in range(18):
        save(photo(n), tmp_path / f"{'ab'[n % 2]}/{n}.png")
        write(tmp_path / f"{'ab'[n % 2]}/{n}.xml", voc_text(n))
    said = check(tmp_path, status=2)["said"]
    assert all(words in said for words in (".xml", "--task classification", "--task detection"))
    assert check(tmp_path, "--task", "classification")["classes"] == ["a", "b"]
    assert_boxes_fit(tmp_path, task="detection")


def sides(x1, y1, x2, y2):
    return x1, y1, x2 - x1, y2 - y1


def centred(x1, y1, x2, y2):
    return (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("width,height,xmin,ymin,xmax,ymax", lambda *box: (WIDTH, HEIGHT, *box)),
        ("XMin,XMax,YMin,YMax", lambda *box: (box / SIDES)[[0, 2, 1, 3]]),
        ("Left,Top,Right,Bottom", lambda *box: [f"{value},0" for value in box]),
        ("x,y,w,h", sides),
        ("width,height,bbox_x,bbox_y,bbox_width,bbox_height", lambda *b: (56, 40, *sides(*b))),
        ("x_center,y_center,width,height", lambda *box: centred(*box) / SIDES),
        ("bbox", lambda *box: [json.dumps(sides(*box))]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_of_boxes(tmp_path, header, cells):
    assert_boxes_fit(box_table(tmp_path, header=header, cells=cells, delimiter=";"))


def test_four_numbers_that_fit_two_forms_are_asked_about(tmp_path, check):
    box_table(tmp_path, header="bbox", cells=lambda *box: [str(box)])
    assert "--box-format xyxy" in check(tmp_path, status=2)["said"]
    assert_boxes_fit(tmp_path, box_format="xyxy")


def test_rows_without_a_box_and_with_half_of_one(tmp_path, check):
    path = box_table(tmp_path) / "boxes.csv"
    save(photo(99, []), tmp_path / "images/99.png")
    write(path, path.read_text() + "images/99.png,,,,,,train\n")
    assert_boxes_fit(tmp_path, 19)
    write(path, path.read_text() + "images/99.png,ruby,1,2,,,train\n")
    assert "line 30" in check(tmp_path, status=2)["said"]


def test_one_box_an_image_without_a_class_stays_four_numbers(tmp_path, check):
    lines = ["path,x1,y1,x2,y2"]
    for n in range(0, 36, 2):
        save(photo(n), tmp_path / f"{n}.png")
        lines.append(",".join(map(str, [f"{n}.png", *objects(n)[0][1:]])))
    report = check(write(tmp_path / "t.csv", "\n".join(lines)))
    assert (report["task"], "--task detection" in report["said"]) == ("regression", True)
    assert check(tmp_path / "t.csv", "--task", "detection")["boxes"] == 18


def test_a_split_without_boxes_is_not_scored(tmp_path, check):
    for path in yolo(tmp_path).glob("labels/test/*"):
        write(path, "")
    report = check(tmp_path)
    assert "images of test have no label" in report["said"]
    assert sum(report["splits"].values()) == 15
