"""Networks for tests, named to the product as networks:FACTORY."""

import inspect
import os
import signal
import time
from pathlib import Path

import torch
from torch import nn


def tiny(num_classes):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Dropout(0.1), nn.Linear(8, num_classes),
    )  # fmt: skip


class Witness(nn.Module):
    """Keeps, among its weights, the mean brightness of each batch that it was trained on."""

    def __init__(self, num_classes):
        super().__init__()
        self.network = tiny(num_classes)
        self.register_buffer("seen", torch.zeros(200, dtype=torch.int64))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def forward(self, images):
        if self.training:
            self.seen[self.steps] = round(1000 * images.float().mean().item())
            self.steps += 1
        return self.network(images)


def faulty(num_classes):
    """`tiny`, with the faults that files in the folder FAULTS order: `nan-2` for member 2."""
    model = tiny(num_classes)
    model.register_forward_hook(_sabotage)
    return model


def _sabotage(model, _inputs, output):
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "train_epoch":
        frame = frame.f_back
    if frame is None:
        return output
    member, epoch = frame.f_locals["member"], frame.f_locals["epoch"]
    folder = Path(os.environ["FAULTS"])
    (folder / f"pid-{os.getpid()}").touch()
    if (folder / f"raise-{member}").exists() or (folder / "raise-all").exists():
        raise ValueError("the model is broken")
    if (once := folder / f"die-{member}-{epoch}").exists():
        once.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    while (folder / f"hold-{epoch}").exists():  # so that a test can act before the run ends
        time.sleep(0.05)
    if (folder / f"oom-{epoch}").exists():
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return output * torch.nan if (folder / f"nan-{member}").exists() else output


def wrong_shape(num_classes):
    return tiny(num_classes + 1)
