"""Training programs for tests, named to the product as programs:FUNCTION.

Their images have a bright left or right half, so a mirror turns one label into the other.
"""

import os

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset


def halves(count, seed):
    """Sorted by class, as ImageFolder gives them."""
    labels = (torch.arange(count) >= count // 2).long()
    images = torch.randint(90, (count, 3, 8, 8), generator=torch.Generator().manual_seed(seed))
    images[labels == 0, :, :, :4] += 140
    images[labels == 1, :, :, 4:] += 140
    return images.byte(), labels


TRAIN = halves(32, 0)
VAL = halves(200, 1)
TEST = halves(60, 2)


def parts(device="cpu"):
    model = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(192, 2)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 6], 0.5)


def step(model, optimizer, images, labels):
    optimizer.zero_grad()
    F.cross_entropy(model(images / 255 - 0.5), labels).backward()
    optimizer.step()


def epoch_of(model, optimizer, augment):
    device = next(model.parameters()).device
    model.train()
    for rows in torch.randperm(32).split(16):
        step(model, optimizer, augment(TRAIN[0][rows].to(device)), TRAIN[1][rows].to(device))
    model.eval()


def wrong(model, split=VAL):
    device = next(model.parameters()).device
    return lambda change: model(change(split[0].to(device)) / 255 - 0.5).argmax(1).cpu() != split[1]


class Diary(list):
    """Keeps, in the checkpoint, the policy that each epoch was trained under."""

    def state_dict(self):
        return {"entries": list(self)}

    def load_state_dict(self, state):
        self[:] = state["entries"]


def plain(trial, epochs=10, ends=None):
    model, optimizer, scheduler = parts(trial.device)
    diary = Diary()
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "diary": diary}
    for epoch in trial.epochs(epochs, **state):
        epoch_of(model, optimizer, trial.augment)
        diary.append(trial.augment.policy.to_dict())
        print("the diary is", diary)
        os.write(2, b"said by a library\n")
        trial.validate(wrong(model))
        scheduler.step()
        assert len(diary) == scheduler.last_epoch == epoch + 1
    trial.test(wrong(model, TEST))
    if ends is not None:
        ends.append((model, diary))
    if "AFTER_THE_LOOP" in os.environ:
        open(os.environ["AFTER_THE_LOOP"], "w").close()


class Pictures(Dataset):
    def __init__(self, split, transform):
        self.split = split
        self.transform = transform

    def __len__(self):
        return len(self.split[1])

    def __getitem__(self, index):
        return self.transform(self.split[0][index]), self.split[1][index]


def with_workers(trial):
    """It gives one accuracy, and augments in its Dataset."""
    model, optimizer, _ = parts()
    pictures = Pictures(TRAIN, trial.augment)
    loader = DataLoader(pictures, 16, shuffle=True, num_workers=1, persistent_workers=True)

    def accuracy(change):
        images, labels = next(iter(DataLoader(Pictures(VAL, change), 200, num_workers=1)))
        return (model(images / 255 - 0.5).argmax(1) == labels).float().mean().item()

    for _ in trial.epochs(6, model=model, optimizer=optimizer):
        model.train()
        for images, labels in loader:
            step(model, optimizer, images, labels)
        model.eval()
        trial.validate(accuracy, higher_is_better=True)
