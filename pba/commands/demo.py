"""pba demo"""

from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont

from pba.cli.terminal import say
from pba.commands.compare import compare
from pba.commands.search import search
from pba.commands.train import train
from pba.core.settings import CompareConfig, SearchConfig, TrainConfig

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


def demo(out: str | Path) -> None:
    out = Path(out).expanduser()
    data = out / "glyphs"
    found = out / "search"
    say(f"Drawing synthetic images of the letters {', '.join(LETTERS)} in {data}.")
    draw_glyphs(data, {"train": 48, "val": 60, "test": 150})
    say("\n1. Search for a schedule")
    search(SearchConfig(data=data, out=found, epochs=120))
    say("\n2. Retrain with it")
    train(TrainConfig(data=data, out=out / "train", schedule=found))
    say("\n3. Compare it with the free policies")
    compare(CompareConfig(data=data, out=out / "compare", schedule=found, epochs=50, seeds=2))
    say("\nThese images are synthetic, so the figures say nothing about yours. Open next:")
    say(f"  {found / 'report.html'}\n  {out / 'compare' / 'report.html'}")
    say(f"  tensorboard --logdir {found}\nThen: pba search YOUR_FOLDER")
