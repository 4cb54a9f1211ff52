"""Runs the Python examples of a page of the manual, in the setting that they assume."""

import os
import re
import subprocess
import sys
from pathlib import Path

from folders import make_folder, splits

import pba

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("[!.]*/*.md"))]
# What an example calls "your" model, loader and optimiser.
READERS_OWN = """
import torch, pba
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 2))
loader = torch.utils.data.DataLoader(pba.ImageDataset("photos", "train", 8), 16)
device, epochs = "cpu", 3
def train_step(images, labels):
    torch.nn.functional.cross_entropy(model(images), labels).backward()
"""


def todays_examples():
    """The Python blocks of each page that has some."""
    blocks = {
        page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        for page in PAGES
        if page.parent.name in (ROOT.name, "docs")
    }
    return {name: found for name, found in blocks.items() if found}


def run_example(blocks, folder):
    make_folder(folder / "photos", splits(classes=["cat", "dog"]))
    schedule = pba.Schedule(10, [(0, pba.Policy()), (5, pba.Policy.named("trivial"))])
    schedule.save(folder / "results/search-photos/schedule.json")
    (folder / "policy_log.txt").write_text(repr(["1", "0", 3, 3, [0] * 60, [4] * 60]))
    code = "\n".join([READERS_OWN, *blocks])
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub")}
    words = [sys.executable, "-c", code]
    done = subprocess.run(words, cwd=folder, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
