"""Time and memory of `pba check` on a large detection set, in each format.

    python scripts/benchmark_boxes.py

It writes 100,000 tiny images with ten boxes each into a temporary folder. Linux only.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

SIDE = 32
BOXES = 10  # of each image
Box = tuple[int, int, int, int, int]  # the class, and XYXY


def boxes_of(image: int) -> Iterator[Box]:
    for number in range(BOXES):
        left = (image + number) % 20
        yield (image + number) % 80, left, number, left + 9, number + 11


def write_yolo(root: Path, count: int) -> None:
    for image in range(count):
        lines = []
        for kind, left, top, right, bottom in boxes_of(image):
            pixels = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
            lines.append(" ".join([str(kind), *(f"{value / SIDE:.6f}" for value in pixels)]))
        (root / f"labels/{image}.txt").write_text("\n".join(lines))


def write_voc(root: Path, count: int) -> None:
    for image in range(count):
        objects = [
            f"<object><name>c{kind}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for kind, left, top, right, bottom in boxes_of(image)
        ]
        (root / f"labels/{image}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")


def write_coco(root: Path, count: int) -> None:
    """Piece by piece, since a child's peak memory starts at its parent's."""
    size = {"width": SIDE, "height": SIDE}
    images = [{"id": image, "file_name": f"{image}.png", **size} for image in range(count)]
    categories = [{"id": kind, "name": f"c{kind}"} for kind in range(80)]
    with (root / "labels/instances.json").open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1])
        start = ', "annotations": ['
        for image in range(count):
            for kind, left, top, right, bottom in boxes_of(image):
                box = {"bbox": [left, top, right - left, bottom - top], "area": 99, "iscrowd": 0}
                file.write(start + json.dumps({"image_id": image, "category_id": kind, **box}))
                start = ", "
        file.write("]}")


def write_table(root: Path, count: int) -> None:
    with (root / "boxes.csv").open("w") as file:
        file.write("path,class,xmin,ymin,xmax,ymax\n")
        for image in range(count):
            for box in boxes_of(image):
                file.write(f"images/{image}.png,{','.join(map(str, box))}\n")


WRITERS = {"yolo": write_yolo, "voc": write_voc, "coco": write_coco, "csv": write_table}


def check(root: Path) -> str:
    words = [sys.executable, "-m", "pba", "check", str(root), "--json", "--cache-gb", "0"]
    start = time.perf_counter()
    with tempfile.TemporaryFile() as out:
        process = subprocess.Popen(words, stdout=out, stderr=subprocess.DEVNULL)
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        boxes = json.load(out)["boxes"]
    return (
        f"{boxes:,} boxes in {seconds:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
        f"{usage.ru_maxrss / 1000:.0f} MB at the peak"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", default=list(WRITERS))
    given = parser.parse_args()
    png = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE)).save(png, "PNG")
    for name in given.formats:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            (root / "images").mkdir()
            (root / "labels").mkdir()
            for image in range(given.images):  # a different tail makes each file distinct
                (root / f"images/{image}.png").write_bytes(png.getvalue() + b"%d" % image)
            WRITERS[name](root, given.images)
            print(f"{name}: {check(root)}", flush=True)


if __name__ == "__main__":
    main()
