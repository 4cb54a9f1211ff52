"""Small detection sets in each format. An object is painted in the colour of its class."""

import csv
import json

import numpy as np
from PIL import Image
from task_data import SPLIT_OF, save

import pba

NAMES = ["ruby", "jade", "lapis"]
HEIGHT, WIDTH = 40, 56


def objects(n):
    """(class, x1, y1, x2, y2) of up to two objects, which differ in class and never touch."""
    rng = np.random.default_rng(n)
    found = []
    for half in range(1 + n % 2):
        x, y = int(28 * half + rng.integers(1, 8)), int(rng.integers(2, 16))
        width, height = rng.integers(12, 20, 2).tolist()
        found.append(((n // 6 + half) % 3, x, y, x + width, y + height))
    return found


def photo(n, shown=None):
    pixels = np.random.default_rng(n).integers(50, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    for kind, x1, y1, x2, y2 in objects(n) if shown is None else shown:
        pixels[y1:y2, x1:x2, kind] = 250
    return Image.fromarray(pixels)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def yolo_line(kind, x1, y1, x2, y2):
    shares = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / ([WIDTH, HEIGHT] * 2)
    return " ".join([str(kind), *(f"{share:.6f}" for share in shares)])


def yolo(root, count=18, line=yolo_line):
    for n in range(count):
        save(photo(n), root / f"images/{SPLIT_OF[n % 6]}/{n}.png")
        text = "".join(line(*each) + "\n" for each in objects(n))
        write(root / f"labels/{SPLIT_OF[n % 6]}/{n}.txt", text)
    splits = "".join(f"{split}: images/{split}\n" for split in ("train", "val", "test"))
    write(root / "data.yaml", f"{splits}names: {NAMES}\n")
    return root


def coco_document(numbers, ids=(3, 20, 7)):
    images = [{"id": n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in numbers]
    annotations = []
    for n in numbers:
        for kind, x1, y1, x2, y2 in objects(n):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": n, "category_id": ids[kind], **box}
            )
    categories = [{"id": number, "name": name} for number, name in zip(ids, NAMES, strict=True)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def coco(root, count=18, edit=lambda document: None):
    for split in ("train", "val", "test"):
        numbers = [n for n in range(count) if SPLIT_OF[n % 6] == split]
        for n in numbers:
            save(photo(n), root / f"{split}2017/{n}.png")
        document = coco_document(numbers)
        edit(document)
        write(root / f"annotations/instances_{split}2017.json", json.dumps(document))
    return root


def voc_text(n, size=(WIDTH, HEIGHT), extra=""):
    parts = [f"<filename>old.jpg</filename><size><width>{size[0]}</width>"]
    parts.append(f"<height>{size[1]}</height></size>")
    for kind, *box in objects(n):
        tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        frame = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        parts.append(f"<object>{extra}<name>{NAMES[kind]}</name><bndbox>{frame}</bndbox></object>")
    return f"<annotation>{''.join(parts)}</annotation>"


def voc(root, count=18, text=voc_text):
    for n in range(count):
        save(photo(n), root / f"JPEGImages/{n}.png")
        write(root / f"Annotations/{n}.xml", text(n))
    for split in ("train", "val", "test"):
        stems = [str(n) for n in range(count) if SPLIT_OF[n % 6] == split]
        write(root / f"ImageSets/Main/{split}.txt", "\n".join(stems))
    return root


def box_table(root, count=18, header="xmin,ymin,xmax,ymax", cells=lambda *box: box, **dialect):
    root.mkdir(parents=True, exist_ok=True)
    with (root / "boxes.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(["filename", "class", *header.split(","), "split"])
        for n in range(count):
            save(photo(n), root / f"images/{n}.png")
            for kind, *box in objects(n):
                writer.writerow([f"images/{n}.png", NAMES[kind], *cells(*box), SPLIT_OF[n % 6]])
    return root


FORMATS = {"yolo": yolo, "coco": coco, "voc": voc, "csv": box_table}


def painted(image):
    """The name and the box of each colour in a CHW image."""
    found = {}
    for name, band in zip(NAMES, np.asarray(image), strict=True):
        ys, xs = np.nonzero(band > 170)
        if len(ys):
            found[name] = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    return found


def assert_boxes_fit(data, count=18, slack=0.01, **options):
    dataset = pba.ImageDataset(data, **options)
    assert len(dataset) == count
    for image, target in dataset:
        names = [dataset.classes[label] for label in target["labels"]]
        wanted = painted(image)
        assert sorted(names) == sorted(wanted)
        for name, box in zip(names, target["boxes"], strict=True):
            assert np.allclose(box, wanted[name], atol=slack)
