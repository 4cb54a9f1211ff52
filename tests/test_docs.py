"""Every Python example of the manual runs, and every link in it leads somewhere."""

import doctest
import re

import nbclient
import nbformat
import pytest
from folders import make_folder, splits
from manual import PAGES, ROOT, run_example, todays_examples
from runs import TESTS

import pba

EXAMPLES = todays_examples()


@pytest.mark.parametrize("page", EXAMPLES)
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    run_example(EXAMPLES[page], tmp_path)


def anchors_of(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_librarys_first_example_prints_what_it_shows():
    block = re.search(r"```pycon\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    example = doctest.DocTestParser().get_doctest(block[1], {}, "library", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 4)


def test_the_documented_schedule_file_loads(tmp_path):
    text = re.findall(
        r"```json\n(.*?)```", (TESTS.parent / "docs/formats.md").read_text(), re.DOTALL
    )[0]
    (tmp_path / "schedule.json").write_text(text)
    assert pba.Schedule.load(tmp_path).at(60).slots[0] == ("Rotate", 0.5, 3)


@pytest.mark.slow
def test_the_notebook_is_stored_bare_and_runs(tmp_path):
    notebook = nbformat.read(TESTS.parent / "notebooks/quickstart.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    settings.source += """
SEARCH = {"epochs": 2, "population": 2, "concurrency": 1, "preset": "wide"}
COMPARE = {"seeds": 1, "concurrency": 1}"""
    make_folder(tmp_path / "photos", splits())
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert (tmp_path / "results/model.pt2").exists()
