"""The screen, on images whose symmetries are known by construction."""

import re
import shlex
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import torch
from folders import make_folder, splits
from PIL import Image
from runs import Command, record
from task_data import measured, scene, scenes, table, tagged, written
from torch.nn import functional as F

import pba
from pba.cli.main import main
from pba.commands.glyphs import draw_glyphs
from pba.evolution.screening import ClassFit
from pba.training.trainer import Trainer

CLASSES = ["<b>", "$x$", "=1+1"]


def screen(data, out, **settings):
    return pba.screen(pba.ScreenConfig(data=data, out=out, device="cpu", **settings))


def findings(out):
    return {each["words"]: each for each in record(out)["screen"]["findings"]}


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    """Noise on a colour that tells the class."""
    return make_folder(tmp_path_factory.mktemp("tinted") / "data", splits(24, 24, 4, CLASSES))


@pytest.fixture(scope="module")
def screened(tinted):
    return screen(tinted, tinted.with_name("run"), model="networks:tiny", epochs=60)


def test_flips_turn_letters_into_each_other_and_colours_do_not(tmp_path, capsys):
    draw_glyphs(tmp_path / "glyphs", {"train": 100, "val": 50})
    found = screen(tmp_path / "glyphs", tmp_path / "run", epochs=100, test_size=0)
    assert (found.verdicts["mirror"], found.verdicts["turn"]) == ("changes", "changes")
    assert (found.verdicts["invert"], found.verdicts["channel_order"]) == ("keeps", "keeps")
    first = found.schedule.at(0)
    assert first.invert and not first.mirror and not first.turn
    swaps = {words: each["classes"] for words, each in findings(found.out).items()}
    assert swaps["mirror"]["turns_into"] == {"b": "d", "d": "b", "p": "q", "q": "p"}
    assert swaps["upside down"]["turns_into"] == {"b": "p", "d": "q", "p": "b", "q": "d"}
    said = capsys.readouterr().err
    assert "it turns b into d" in said
    assert re.search(r"Changes the label: .*mirror \(\d+\.\d%\)", said)


def test_where_colour_is_the_label_flips_fit_and_colour_changes_do_not(screened):
    assert (screened.verdicts["mirror"], screened.verdicts["turn"]) == ("keeps", "keeps")
    assert (screened.verdicts["invert"], screened.verdicts["grey"]) == ("changes", "changes")
    for _, policy in screened.schedule.stages:
        assert policy.mirror and policy.turn
        assert not policy.invert and not policy.channel_order
    assert screened.schedule == pba.Schedule.load(screened.out)
    assert screened.schedule.epochs == 60


def test_a_flip_that_a_class_does_not_fit_is_left_out_of_the_schedule(
    tinted, tmp_path, monkeypatch
):
    fit = ClassFit(fits=CLASSES[1:], misfits=CLASSES[:1], turns_into={}, is_ruinous=False)
    monkeypatch.setattr("pba.evolution.judge.class_fit", lambda *given: fit)
    found = screen(tinted, tmp_path, model="networks:tiny", epochs=60)
    assert (found.verdicts["mirror"], found.verdicts["turn"]) == ("unclear", "unclear")
    assert not found.schedule.at(0).knobs().keys() & {"mirror", "turn"}


def test_the_page_has_pictures_and_figures_and_names_stay_text(screened):
    html = (screened.out / "report.html").read_text()
    assert html.count("<img") > 6 * len(findings(screened.out))
    assert f"{findings(screened.out)['inverting']['error']:.1%}" in html
    assert "&lt;b&gt;" in html
    assert not re.search(r'<b>|<script|(src|href)="(?!data:)', html)


def test_its_command_trains_with_its_settings(screened, tmp_path, capsys):
    words = shlex.split(record(screened.out)["next"]["Train with it:"])
    assert words[3:5] == ["--schedule", str(screened.out)]
    assert main([*words[1:5], "--epochs", "2", "--out", str(tmp_path)]) == 0
    assert "From the screen: --model networks:tiny" in capsys.readouterr().err
    assert pba.Schedule.load(tmp_path) == screened.schedule


def test_it_needs_no_ray_and_repeats_whatever_the_test_images(tinted, screened, tmp_path):
    other = make_folder(shutil.copytree(tinted, tmp_path / "data"), {"test/<b>": 9}, size=(50, 20))
    flags = ["--model", "networks:tiny", "--epochs", 60, "--device", "cpu", "--out", "run"]
    said = Command("screen", other, *flags, cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1).finish()
    assert re.search(r"\| +torch$", said, re.MULTILINE)
    assert not re.search(r"\| +ray$", said, re.MULTILINE)
    assert record(tmp_path / "run")["screen"] == record(screened.out)["screen"]


def test_an_interrupted_screen_resumes_to_the_same_findings(tinted, screened, tmp_path, capsys):
    settings = {"model": "networks:tiny", "epochs": 60}
    train_epoch, trained = Trainer.train_epoch, []

    def interrupted_once(trainer, spec, epoch):
        trained.append(epoch)
        if trained == [0, 1]:
            raise KeyboardInterrupt
        return train_epoch(trainer, spec, epoch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupted_once)
        with pytest.raises(KeyboardInterrupt):
            screen(tinted, tmp_path, **settings)
        assert "Resuming" not in capsys.readouterr().err
        screen(tinted, tmp_path, **settings)
    assert f"Resuming the screen in {tmp_path}." in capsys.readouterr().err
    assert trained.count(0) == 1
    assert record(tmp_path)["screen"] == record(screened.out)["screen"]
    assert not (tmp_path / "work").exists()
    assert screen(tinted, tmp_path, **settings).verdicts == screened.verdicts
    assert "already finished" in capsys.readouterr().err


def test_it_does_under_half_of_a_trainings_work(tmp_path, monkeypatch):
    images = {True: 0, False: 0}

    class Counted(torch.nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.layer = torch.nn.Linear(3, num_classes)

        def forward(self, batch):
            images[self.training] += len(batch)
            return self.layer(batch.mean((2, 3)))

    monkeypatch.setattr(sys.modules["folders"], "Counted", Counted, raising=False)
    data = make_folder(tmp_path / "data", splits(64, 300, 1), size=(8, 8))
    assert screen(data, tmp_path / "run", model="folders:Counted", epochs=100).can_judge
    assert images[True] + images[False] / 3 < 128 * 100 / 2  # a step is about three passes


def test_forbidden_knobs_are_neither_tried_nor_used(tinted, tmp_path):
    forbid = ["turn", "rotate", "shift", "zoom"]
    found = screen(tinted, tmp_path, model="networks:tiny", epochs=60, forbid=forbid)
    assert found.verdicts.keys() >= {"mirror", "shear", "scale"}
    assert not found.verdicts.keys() & set(forbid)
    assert not any(policy.knobs().keys() & set(forbid) for _, policy in found.schedule.stages)


@pytest.mark.parametrize("share_of_a", [0.5, 0.9])
def test_on_labels_that_cannot_be_learned_it_says_so(tmp_path, capsys, share_of_a):
    rng = np.random.default_rng(0)
    images = rng.integers(255, size=(300, 8, 8, 3), dtype=np.uint8)
    data = [(image, int(rng.random() > share_of_a)) for image in images]
    found = screen(data, tmp_path, model="networks:tiny", epochs=20)
    assert (found.can_judge, found.verdicts) == (False, {})
    assert "learned too little to judge" in capsys.readouterr().err
    assert "learned too little to judge" in (tmp_path / "report.html").read_text()
    assert not found.schedule.at(0).knobs().keys() & {"mirror", "turn", "invert", "channel_order"}


def test_a_scout_that_diverges_judges_nothing(tinted, tmp_path, capsys):
    assert not screen(tinted, tmp_path, model="networks:tiny", epochs=20, lr=1e30).can_judge
    assert "Lower the learning rate" in capsys.readouterr().err


def test_images_that_never_share_a_batch_are_still_set_against_guessing(tmp_path):
    data = make_folder(tmp_path / "data", splits(24, 0, 1))
    for label, height in (("a", 8), ("b", 9)):
        make_folder(data, {f"val/{label}": 40}, size=lambda n: (height, 8 + n))  # noqa: B023
    settings = {"model": "networks:tiny", "epochs": 60, "resize": "none", "eval_batch_size": 1}
    assert screen(data, tmp_path / "run", **settings).can_judge


def bars(root):
    """The label is how far to the right a bar stands."""

    def make(n):
        rng = np.random.default_rng(n)
        pixels = rng.integers(60, size=(16, 16, 3), dtype=np.uint8)
        place = rng.integers(14)
        pixels[:, place : place + 3] = 255
        return pixels, [place + 0.5]

    return table(root, ["place"], make, count=240)


@pytest.mark.parametrize(
    ("make", "settings", "keeps", "changes"),
    [
        (scenes, {"model": "networks:tiny_for_masks", "lr": 0.1}, "mirror", "channel_order"),
        (partial(tagged, count=240), {"model": "networks:tiny"}, "turn", "invert"),
        (measured, {"model": "networks:tiny"}, "mirror", "channel_order"),
        (bars, {"model": "networks:Viewing"}, "channel_order", "mirror"),
        (written, {"model": "networks:tiny_for_text"}, "channel_order", "invert"),
    ],
    ids=["masks", "tags", "numbers", "positions", "text"],
)
def test_every_task(tmp_path, make, settings, keeps, changes):
    found = screen(make(tmp_path / "data"), tmp_path / "run", **settings)
    assert (found.verdicts[keeps], found.verdicts[changes]) == ("keeps", "changes")


def test_the_targets_of_your_own_task_move_with_the_images(tmp_path):
    class Painting(pba.Task):
        def model(self):
            return torch.nn.Conv2d(3, 3, 1)

        def loss(self, model, images, targets):
            return F.cross_entropy(model(images), targets.long())

        def score(self, model, images, targets):
            return (model(images).argmax(1) != targets).float().mean((1, 2))

    data = [scene(n) for n in range(60)]
    found = screen(data, tmp_path, task=Painting(), epochs=40, lr=0.3)
    assert (found.verdicts["mirror"], found.verdicts["turn"]) == ("keeps", "keeps")
    assert found.verdicts["channel_order"] == "changes"


def test_a_knob_that_fits_only_gently_is_limited(tmp_path):
    rng = np.random.default_rng(0)
    greys = [100, 125, 155]  # a brightness of 0.35 takes each past the next
    data = []
    for number in range(300):
        pixels = greys[number % 3] + rng.integers(-9, 10, size=(8, 8, 3))
        data.append((Image.fromarray(pixels.astype(np.uint8)), number % 3))
    found = screen(data, tmp_path, model="networks:tiny", epochs=100, val_size=150, test_size=0)
    tried = [
        each for each in record(tmp_path)["screen"]["findings"] if each["knob"] == "brightness"
    ]
    assert [each["level"] for each in tried] == [0.35, 0.175]
    assert tried[0]["verdict"] == "changes" != tried[1]["verdict"]
    assert found.schedule.at(0).brightness == 0.175


def strokes(root, classes):
    """Noise, on which each class draws its stroke."""
    for split, count in (("train", 100), ("val", 100)):
        for name, draw in classes.items():
            (root / split / name).mkdir(parents=True)
            for n in range(count):
                rng = np.random.default_rng([n, len(split), ord(name[0])])
                pixels = rng.integers(90, size=(16, 16, 3), dtype=np.uint8)
                draw(pixels, *rng.integers(3, 9, size=2))
                Image.fromarray(pixels).save(root / split / name / f"{n}.png")
    return root


def lying(pixels, y, x):
    pixels[y : y + 1, x - 2 : x + 7] = 255


def in_the_corner(pixels, y, x):
    pixels[:4, :4] = 255


def standing(pixels, y, x):
    pixels[y - 2 : y + 7, x : x + 1] = 255


def blank(pixels, y, x):
    pass


@pytest.mark.parametrize(
    ("classes", "verdict"),
    [
        ({"marked": in_the_corner, "blank": blank}, "unclear"),
        ({"lying": lying, "standing": standing}, "changes"),
    ],
)
def test_a_turn_that_is_only_unfamiliar_is_left_to_the_members(tmp_path, capsys, classes, verdict):
    settings = {"model": "networks:Viewing", "epochs": 100, "test_size": 0, "lr": 0.01}
    found = screen(strokes(tmp_path / "data", classes), tmp_path / "run", **settings)
    turned = findings(found.out)["quarter turns"]
    assert turned["skill_lost"] > 0.4
    assert found.verdicts["turn"] == verdict
    assert ("may only be unfamiliar" in capsys.readouterr().err) == (verdict == "unclear")


def test_a_short_training_still_shows_the_scout_enough_images(tmp_path):
    data = strokes(tmp_path / "data", {"lying": lying, "standing": standing})
    found = screen(data, tmp_path / "run", epochs=16, test_size=0)
    assert record(found.out)["screen"]["images"] == 200
    assert (found.verdicts["mirror"], found.verdicts["turn"]) == ("keeps", "changes")
