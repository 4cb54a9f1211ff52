"""Runs the commands' CUDA branches without a GPU. In tests/:  python -m cuda_stand_in FOLDER [CASE]

Each case leaves its outcome in FOLDER/CASE.json. Nothing here says anything of cuDNN, streams,
speed, memory or Ray.
"""

import json
import os
import random
import sys
import traceback
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import programs
import pytest
import torch
from box_data import yolo
from folders import make_folder, splits
from task_data import MAKERS

import pba
from cuda_stand_in import GRAPHED_TASKS, TASKS, runtime
from cuda_stand_in.tensors import GPU, Factories, card
from pba.commands import doctor
from pba.commands.predict import predict
from pba.data.catalog import build_catalog
from pba.evolution.learner import TrainingSpec
from pba.evolution.member import RoundSpec, run_round
from pba.policy.knobs import SEARCHED_KNOBS
from pba.training.built_in_learner import BuiltInLearner
from pba.training.capture import captured
from pba.training.job import plan_job
from pba.training.resources import resolve_device
from pba.training.step import GraphedStep, Step
from pba.training.trainer import Trainer

ALL_MAKERS = MAKERS | {
    "classification": lambda folder: make_folder(folder, splits()),
    "detection": yolo,
}
SIDES = {"text": None, "detection": 32}
# Each kind of stage: before the kernel, in it and after it.
POLICY = pba.Policy(
    gamma=0.3,
    jpeg=0.5,
    motion_blur=0.2,
    vignetting=0.5,
    rotate=10,
    trivial=0.5,
    cutout=0.2,
    shift=0.1,
    share=1,
)


def train_and_use(task, folder, **settings):
    data = ALL_MAKERS[task](folder / "data")
    policy = pba.Policy.named("yolo") if task == "detection" else POLICY
    config = pba.TrainConfig(
        data=data, schedule=pba.Schedule.constant(policy), out=folder / "run", epochs=1,
        batch_size=8, train_size=8, image_size=SIDES.get(task, 16), **settings,
    )  # fmt: skip
    run = pba.train(config)
    evaluation = pba.evaluate(run.out, data, out=folder / "evaluation")
    assert evaluation.error == pytest.approx(run.test_error, abs=1e-4)
    images = [path for path in (folder / "data").rglob("*.png") if "masks" not in path.parts]
    flags = {"out": str(folder / "masks")} if task == "segmentation" else {}
    list(predict(str(run.out), None, [str(min(images))], "auto", None, flags))
    return config


def from_scratch(task, folder):
    """Then two rounds of a search's member, as a worker runs them."""
    config = train_and_use(task, folder)
    learner = BuiltInLearner(plan_job(config, build_catalog(config), "cuda", 1))
    parent = {"origin": None, "lineage": ""}
    for start in range(2):
        spec = RoundSpec(
            member=0, policy=pba.Policy.named("mild"), start=start, stop=start + 1, epochs=2,
            seed=0, metric="accuracy", averaged_share=1, is_smooth=True, give_up=None, **parent,
        )  # fmt: skip
        checkpoint = folder / f"round-{start}"
        checkpoint.mkdir()
        result = run_round(lambda: learner, spec, checkpoint)
        assert not result.failure, result.failure
        assert not result.warnings, result.warnings
        parent = {"origin": str(checkpoint), "lineage": result.lineage}


def replayed_like_eager(task, folder):
    data = yolo(folder, count=24) if task == "detection" else ALL_MAKERS[task](folder)
    config = pba.TrainConfig(data=data, image_size=16, batch_size=8, train_size=16)
    job = plan_job(config, build_catalog(config), "cuda", 1)
    results = []
    for kind in (GraphedStep, Step):
        with patch("pba.training.step.mixed_precision", return_value=None):
            trainer = Trainer(job, kind)
        trainer.reset(0)
        loss = trainer.train_epoch(TrainingSpec(pba.Schedule.load("mild"), 2, 0), 0)
        results.append((loss, {name: value.cpu() for name, value in trainer.state().items()}))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def failed_captures(_):
    """Each leaves the stream, the debug mode and the generator as they were."""
    main = card.stream
    (generator,) = torch.cuda.default_generators
    for work, message in (
        (lambda: torch.ones(1, device="cuda").item(), "synchronizing"),
        (random.random, "random numbers"),
        (lambda: torch.rand(1), "random numbers"),
    ):
        generator.reset_mock()
        with pytest.raises(RuntimeError, match=message):
            captured(work, GPU)
        assert (card.stream, card.sync_debug_mode) == (main, 0)
        generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())


def pretrained_in_float16(task, folder):
    card.has_bfloat16 = False
    train_and_use(task, folder, pretrained=True, model="timm:test_resnet.r160_in1k")


def augment_with_targets(_):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (4, 3, 20, 24), generator=generator).byte()
    boxes = torch.tensor([[[2.0, 3, 15, 12]]] * 4)
    given = {"masks": images[:, 0], "boxes": boxes, "keypoints": boxes[..., :2]}
    wanted = pba.Augment(POLICY, 0, min_visibility=0.3)(images, **given)
    given = {name: value.to(GPU) for name, value in given.items()}
    found = pba.Augment(POLICY, 0, min_visibility=0.3)(images.to(GPU), **given)
    assert all(value.is_cuda for value in found)
    torch.testing.assert_close([value.cpu() for value in found], list(wanted))


def floats_and_volumes(_):
    """They come out as on a CPU, and nothing waits for the device."""
    policy = pba.Policy(
        gamma=0.3, defocus=0.1, band_gain=0.2, contrast=0.3, rotate=20, elastic=0.05, blur=1,
        trivial=0.5, cutout=0.2, shift=0.1, turn=True, share=1,
    )  # fmt: skip
    for shape in ((6, 5, 12, 14), (6, 2, 5, 7, 6)):
        images = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        masks = (images[:, 0] > 0.5).long()
        wanted, wanted_masks = pba.Augment(policy, 0)(images, masks=masks)
        images, masks = images.to(GPU), masks.to(GPU)
        card.sync_debug_mode = 2
        found, moved = pba.Augment(policy, 0)(images, masks=masks)
        card.sync_debug_mode = 0
        assert found.is_cuda and moved.is_cuda
        assert (found.cpu() - wanted).abs().mean() < 1e-3
        assert (moved.cpu() == wanted_masks).float().mean() > 0.995


def bands_in_patches(folder):
    for task in ("segmentation", "detection"):
        data = ALL_MAKERS[task](folder / task)
        config = pba.TrainConfig(
            data=data, schedule="mild", out=folder / f"{task}-run", epochs=1, batch_size=8,
            train_size=8, val_size=2, test_size=2, patch_size=16, bands="3,1",
        )  # fmt: skip
        run = pba.train(config)
        image, _ = pba.ImageDataset(data)[0]
        assert len(pba.load_model(run.out, "cuda").predict([image])) == 1


def screen_and_stress(folder):
    config = train_and_use("classification", folder, metric="balanced-accuracy")
    pba.evaluate(config.out, config.data, out=folder / "stress", stress=True)
    pba.screen(pba.ScreenConfig(data=config.data, image_size=16, epochs=2, out=folder / "screen"))


def a_program(folder):
    """Its trunk is saved, loaded and averaged, and then scored under every change."""
    with patch("pba.commands.program_trainee._elsewhere", lambda work, *_: work()):
        found = pba.screen(pba.ScreenConfig(program=programs.plain, out=folder / "screen"))
    assert found.verdicts["mirror"] == "changes"
    ends = []
    program = partial(programs.plain, epochs=2, ends=ends)
    pba.train(pba.TrainConfig(program=program, schedule="mild", out=folder / "train"))
    assert next(ends[0][0].parameters()).is_cuda


def doctors_checks(folder):
    doctor.draw_glyphs(folder, {"train": 4, "val": 2})
    doctor._kernel("triton", "cuda:0")
    doctor._kernel("torch", "cuda:0")
    doctor._graphed_step(folder, resolve_device("auto").alone)
    doctor._floats_and_volumes("cuda:0")
    doctor._program(folder.with_name("doctors-program"))


def no_knob_waits(_):
    """But for JPEG, which shows that a wait is noticed."""
    images = torch.randint(256, (3, 3, 9, 9), generator=torch.Generator().manual_seed(0)).byte()
    targets = {"masks": images[:, 0].to(GPU), "boxes": torch.tensor([[[2.0, 3, 7, 8]]] * 3).to(GPU)}
    images = images.to(GPU)
    pba.Augment("mild")(images, **targets)  # the first call is checked
    knobs = {name: knob.usual or 0.1 for name, knob in SEARCHED_KNOBS.items() if name != "jpeg"}
    on_the_host = patch("torch.Generator", return_value=torch.Generator())  # for want of a driver
    with patch.object(card, "sync_debug_mode", 2), on_the_host:
        for elastic in (0, 0.1):
            policy = pba.Policy(**knobs | {"elastic": elastic}, share=1)
            pba.Augment(policy, 0)(images, **targets)
        with pytest.raises(RuntimeError, match="synchronizing"):
            pba.Augment(pba.Policy(jpeg=0.5, share=1))(images)


def a_moved_batch_does_not_wait(_):
    """Unless its sizes change on the device, and then the new ones hold."""
    policy = pba.Policy(gamma=1, defocus=0.1, mirror=True, share=1)
    images = torch.rand(3, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    for pixels in (images, (255 * images).byte()):
        batch = pba.pad_collate([image[:, n:] for n, image in enumerate(pixels)])
        moved = batch.to(GPU)
        pba.Augment(policy, 0)(moved)  # the first call is checked
        with patch.object(card, "sync_debug_mode", 2):
            found = pba.Augment(policy, 0)(moved)
        assert found.sizes.is_cuda
        torch.testing.assert_close(found.images.cpu(), pba.Augment(policy, 0)(batch).images)
        batch.sizes.sub_(2)
        moved.sizes.sub_(2)
        found = pba.Augment(policy, 0)(moved)
        torch.testing.assert_close(found.images.cpu(), pba.Augment(policy, 0)(batch).images)


def known_faults(_):
    """The stand-in refuses what a GPU would."""
    ones = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3)
    with pytest.raises((RuntimeError, TypeError)):
        ones.numpy()
    for waits in (lambda: ones[ones > 0], lambda: ones.sum().item(), lambda: ones.cpu()):
        with pytest.raises(RuntimeError, match="synchronizing"):
            captured(waits, GPU)


CASES = {}
for check in (
    known_faults,
    failed_captures,
    augment_with_targets,
    floats_and_volumes,
    bands_in_patches,
    screen_and_stress,
    a_program,
    doctors_checks,
    no_knob_waits,
    a_moved_batch_does_not_wait,
):
    CASES[check.__name__] = check
for task in TASKS:
    CASES[task] = partial(from_scratch, task)
    CASES[f"{task}-pretrained"] = partial(pretrained_in_float16, task)
for task in GRAPHED_TASKS:
    CASES[f"{task}-replayed"] = partial(replayed_like_eager, task)


def outcome_of(case, folder):
    card.has_bfloat16 = True
    card.replays = card.launches = 0
    failure = ""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            with Factories():
                case(folder)
        except (Exception, pytest.fail.Exception):
            failure = traceback.format_exc()
    said = [str(each.message) for each in caught]
    return {
        "failure": failure,
        "warnings": said,
        "replays": card.replays,
        "launches": card.launches,
    }


if __name__ == "__main__":
    runtime.install()
    root = Path(sys.argv[1])
    for name in sys.argv[2:] or CASES:
        outcome = outcome_of(CASES[name], root / name)
        (root / f"{name}.json").write_text(json.dumps(outcome))
    os._exit(0)  # torch's own shutdown would call the replaced hooks after Python has freed them
