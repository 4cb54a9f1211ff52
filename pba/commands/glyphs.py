"""Synthetic images of letters, for `pba demo` and `pba doctor`."""

from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont

LETTERS = "bdpq"  # each is a flip of the others, so mirroring harms


def draw_glyphs(folder: Path, counts: dict[str, int], seed: int = 0) -> None:
    """Letters in varied sizes, colours and slants: `counts[split]` of each in class folders."""
    rng = Random(seed)
    for split, count in counts.items():
        for letter in LETTERS:
            (folder / split / letter).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                image = _glyph(letter, rng)
                path = folder / split / letter / f"{number:03}.png"
                if not path.exists():
                    partial = path.with_name(".partial")
                    image.save(partial, "PNG")
                    partial.replace(path)


def _glyph(letter: str, rng: Random) -> Image.Image:
    side = rng.randint(28, 56)
    size = (side + rng.randint(0, 12), side + rng.randint(0, 12))
    shades = [(0, 100), (150, 255)]
    rng.shuffle(shades)
    paper, ink = (tuple(rng.randint(*shade) for _ in range(3)) for shade in shades)
    image = Image.new("RGB", size, paper)
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(side * rng.uniform(0.65, 0.95))
    place = (size[0] * rng.uniform(0.4, 0.6), size[1] * rng.uniform(0.38, 0.56))
    draw.text(place, letter, ink, font, "mm", stroke_width=rng.randint(0, 1))
    draw.line([(rng.uniform(0, size[0]), rng.uniform(0, size[1])) for _ in range(2)], ink)
    return image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR, fillcolor=paper)
