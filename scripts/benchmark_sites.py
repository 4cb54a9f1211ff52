"""Does a schedule for another site beat `robust` there? Prints the tables of docs/benchmarks.md.

    python scripts/benchmark_sites.py DATA_FOLDER --cases planted
    python scripts/benchmark_sites.py DATA_FOLDER --cases cells --rows screen search labelled

A planted site is a set's validation and test images, changed. A real site is cut in two halves.
The first part is given to pba, and the error is that on the second. Runs stay under --out, so the
same command resumes.
"""

import argparse
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageFilter

import pba

GIVEN = 100  # images of a planted site
Change = Callable[[Image.Image], Image.Image]


def gaussian_blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(min(image.size) / 28))


def colour_cast(image: Image.Image) -> Image.Image:
    return image.convert("RGB", (0.7, 0, 0, 0, 0, 0.95, 0, 5, 0, 0, 1.35, 20))


def vignette(image: Image.Image) -> Image.Image:
    light = Image.radial_gradient("L").point(lambda level: 255 - 0.7 * level**2 / 255)
    return ImageChops.multiply(image, light.resize(image.size).convert("RGB"))


def side_light(image: Image.Image) -> Image.Image:
    light = Image.linear_gradient("L").rotate(90).point(lambda level: 255 - 0.6 * level)
    return ImageChops.multiply(image, light.resize(image.size).convert("RGB"))


def low_resolution(image: Image.Image) -> Image.Image:
    return image.reduce(3).resize(image.size, Image.Resampling.BILINEAR)


def by_knobs(**knobs: Any) -> Change:
    return pba.Augment(pba.Policy(**knobs, share=1), seed=7)


PLANTED: dict[str, tuple[str, Change]] = {
    "eurosat-gaussian-blur": ("eurosat", gaussian_blur),
    "eurosat-defocus-and-noise": ("eurosat", by_knobs(defocus=0.08, noise=0.06)),
    "spots-colour-cast": ("spots", colour_cast),
    "spots-vignette": ("spots", vignette),
    "spots-side-light": ("spots", side_light),
    "chars-low-resolution": ("chars", low_resolution),
    "polyps-colour-cast": ("polyps", colour_cast),
}
REAL = {
    "cells": ("barcelona", ("bccd", "cellavision", "jtsc")),
    "office": ("amazon", ("caltech", "dslr", "webcam")),
    "pacs": ("photo", ("art_painting", "cartoon", "sketch")),
}
GROUPS = {"planted": list(PLANTED)} | {
    name: [f"{name}-{site}" for site in sites] for name, (_, sites) in REAL.items()
}


def copy(files: list[Path], source: Path, target: Path, change: Change | None = None) -> None:
    """Masks go along."""
    for file in files:
        place = target / file.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        if change:
            change(Image.open(file).convert("RGB")).save(place.with_suffix(".png"))
        else:
            shutil.copy(file, place)
        if (source / "masks").is_dir():
            (target / "masks").mkdir(exist_ok=True)
            shutil.copy(source / "masks" / f"{file.stem}.png", target / "masks")


def images_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.glob("*/*") if path.parent.name != "masks")
    return random.Random(0).sample(files, len(files))


def make_site(name: str, folder: Path, site: Path) -> None:
    if name in PLANTED:
        data, change = PLANTED[name]
        val, test = folder / data / "val", folder / data / "test"
        copy(images_in(val)[:GIVEN], val, site / "given", change)
        copy(images_in(test), test, site / "scored", change)
    else:
        source = folder.joinpath(*name.split("-"))
        halves = np.array_split(np.array(images_in(source)), 2)
        for part, files in zip(("given", "scored"), halves, strict=True):
            copy(list(files), source, site / part)
    (site / "done").touch()


@dataclass
class Case:
    name: str
    given: argparse.Namespace

    def __post_init__(self) -> None:
        given = self.given
        data = self.name.split("-")[0]
        self.site = given.out / "images" / self.name
        if not (self.site / "done").exists():
            make_site(self.name, given.folder, self.site)
        self.out = given.out / (data + "-pretrained" * given.pretrained)
        self.settings = {"data": given.folder / data, "pretrained": given.pretrained, "threads": 1}
        if data in REAL:
            self.settings["data"] /= REAL[data][0]
            self.settings |= {"metric": "balanced-accuracy", "test_size": 0}

    def schedule(self, row: str) -> pba.Schedule | str:
        out = self.out / f"{self.name}-{row}"
        images = self.site / "given"
        if row == "screen":
            return pba.screen(
                pba.ScreenConfig(**self.settings, site_images=images, out=out)
            ).schedule
        if row in ("search", "labelled"):
            site = {"site_images": images}
            if row == "labelled":  # a planted site is made of validation images from home
                site = {"val_data": images, "assume": ["independent"] * (self.name in PLANTED)}
            config = pba.SearchConfig(**self.settings, **site, concurrency=1, out=out)
            return pba.search(config).schedule
        return row

    def errors(self, row: str) -> tuple[list[float], float]:
        """At the site for each seed, and the mean at home."""
        schedule = self.schedule(row)
        name = row
        if isinstance(schedule, pba.Schedule):
            schedule = pba.Schedule(schedule.epochs, schedule.stages)  # its folder is not given
            name = schedule.fingerprint()
        errors, at_home = [], []
        for seed in range(1, 1 + self.given.seeds):
            out = self.out / f"{name}-{seed}"
            run = pba.train(pba.TrainConfig(**self.settings, schedule=schedule, seed=seed, out=out))
            # A planted site is made of test images from home, which the model has never seen.
            found = pba.evaluate(out, self.site / "scored", split="all", out=self.out / "report")
            errors.append(found.error if self.name in PLANTED else found.balanced_error)
            at_home.append(run.val_error)
        return errors, mean(at_home)


def cell(errors: list[float], at_home: float) -> str:
    spread = f" ± {100 * stdev(errors):.1f}" if len(errors) > 1 else ""
    return f"{100 * mean(errors):.1f}{spread} ({100 * at_home:.1f} at home)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    names = [*GROUPS, *(name for group in GROUPS.values() for name in group)]
    parser.add_argument("--cases", nargs="+", choices=names, default=list(GROUPS))
    parser.add_argument(
        "--rows", nargs="+", default=["screen"], help="screen, search, labelled, policies or files"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/sites"))
    given = parser.parse_args()
    rows = ["robust", *given.rows]
    print("| Error x 100 | " + " | ".join(rows) + " |")
    changes = []
    for name in (name for each in given.cases for name in GROUPS.get(each, [each])):
        case = Case(name, given)
        found = [case.errors(row) for row in rows]
        changes.append([mean(errors) / mean(found[0][0]) - 1 for errors, _ in found])
        print(f"| {name} | " + " | ".join(cell(*each) for each in found) + " |", flush=True)
    means = (f"{change:+.0%}" for change in np.mean(changes, 0))
    print("| Mean change | " + " | ".join(means) + " |")


if __name__ == "__main__":
    main()
