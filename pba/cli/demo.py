"""pba demo"""

from pathlib import Path

from pba.cli.compare import compare
from pba.cli.search import search
from pba.cli.terminal import say
from pba.cli.train import train
from pba.commands.glyphs import LETTERS, draw_glyphs
from pba.core.settings import CompareConfig, SearchConfig, TrainConfig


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
