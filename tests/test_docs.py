"""Every Python example of the manual runs, and every link in it leads somewhere."""

import re
import subprocess
import sys

import pytest
from folders import make_folder, splits
from runs import TESTS

import pba

PAGES = [TESTS.parent / "README.md", *sorted(TESTS.parent.glob("[!.]*/*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}
# What an example calls "your" model, loader and optimiser.
READERS_OWN = """
import torch, pba
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 2))
loader = torch.utils.data.DataLoader(pba.ImageDataset("photos", "train", 8), 16)
device, epochs = "cpu", 3
def train_step(images, labels):
    torch.nn.functional.cross_entropy(model(images), labels).backward()
"""


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    make_folder(tmp_path / "photos", splits(classes=["cat", "dog"]))
    schedule = pba.Schedule(10, [(0, pba.Policy()), (5, pba.Policy.named("trivial"))])
    schedule.save(tmp_path / "results/search-photos/schedule.json")
    (tmp_path / "policy_log.txt").write_text(repr(["1", "0", 3, 3, [0] * 60, [4] * 60]))
    code = "\n".join([READERS_OWN, *EXAMPLES[page]])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_documented_schedule_file_loads(tmp_path):
    text = re.findall(
        r"```json\n(.*?)```", (TESTS.parent / "docs/formats.md").read_text(), re.DOTALL
    )[0]
    (tmp_path / "schedule.json").write_text(text)
    assert pba.Schedule.load(tmp_path).at(60).slots[0] == ("Rotate", 0.5, 3)
