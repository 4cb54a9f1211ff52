"""Segmentation of MRI volumes in NIfTI files, with a small 3D U-Net. It needs nibabel.

Each of train/, val/ and test/ has images/ and masks/, with files of the same names.

DATA=hippocampus pba search --program examples.volumes:train
"""

import os
from functools import cache
from pathlib import Path

import nibabel
import torch
from torch import nn
from torch.nn import functional as F

DATA = os.environ.get("DATA", "data")
SIZE = (20, 28, 20)  # small enough for a CPU
BATCH_SIZE = 4


def volume(path, mode):
    """NIfTI's first axis runs from left to right. Here it comes last, where `mirror` flips."""
    voxels = torch.tensor(nibabel.load(path).get_fdata(), dtype=torch.float32).permute(2, 1, 0)
    return F.interpolate(voxels[None, None], SIZE, mode=mode)[0]


@cache
def read(folder):
    """NCDHW volumes, each scaled on its own since their ranges differ, and NDHW masks."""
    paths = sorted(Path(folder, "images").iterdir())
    volumes = [volume(path, "trilinear") for path in paths]
    masks = [volume(Path(folder, "masks", path.name), "nearest-exact")[0] for path in paths]
    return torch.stack([each / each.quantile(0.99) for each in volumes]), torch.stack(masks).long()


def block(inputs, outputs, stride=1):
    convolution = nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.fine = block(1, 8)
        self.middle = block(8, 16, stride=2)
        self.coarse = nn.Sequential(block(16, 32, stride=2), block(32, 32), nn.Conv3d(32, 16, 1))
        self.middle_up = nn.Sequential(block(16, 16), nn.Conv3d(16, 8, 1))
        self.fine_up = nn.Sequential(block(8, 8), nn.Conv3d(8, classes, 1))

    def forward(self, volumes):
        fine = self.fine(volumes)
        middle = self.middle(fine)
        middle = self.middle_up(middle + F.interpolate(self.coarse(middle), middle.shape[2:]))
        return self.fine_up(fine + F.interpolate(middle, fine.shape[2:]))


def overlaps(chances, masks):
    """For each volume and class, the sizes of the intersection and of both together."""
    truth = F.one_hot(masks, chances.shape[1]).movedim(-1, 1)
    return (chances * truth).sum((2, 3, 4)), (chances + truth).sum((2, 3, 4))


def train(trial, data=DATA, epochs=100):
    device = trial.device
    volumes, masks = (part.to(device) for part in read(f"{data}/train"))
    classes = int(masks.max()) + 1
    model = UNet(classes).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)

    def errors(split, change):
        """1 - mean IoU, for each volume."""
        held_out, truth = (part.to(device) for part in read(f"{data}/{split}"))
        changed, truth = change(held_out, masks=truth)
        found = torch.cat([model(batch).argmax(1) for batch in changed.split(BATCH_SIZE)])
        shared, both = overlaps(F.one_hot(found, classes).movedim(-1, 1), truth)
        return 1 - ((shared + 1) / (both - shared + 1)).mean(1)

    for _ in trial.epochs(epochs, model=model, optimizer=optimizer, scheduler=scheduler):
        model.train()
        for chosen in torch.randperm(len(volumes)).split(BATCH_SIZE):
            batch, truth = trial.augment(volumes[chosen], masks=masks[chosen])
            logits = model(batch)
            shared, both = overlaps(logits.softmax(1), truth)
            dice = (2 * shared.sum(0) / (both.sum(0) + 1)).mean()
            loss = F.cross_entropy(logits, truth) + 1 - dice
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        scheduler.step()
        model.eval()
        trial.validate(lambda change: errors("val", change))

    trial.test(lambda change: errors("test", change))
    torch.save(model.state_dict(), "model.pt")
