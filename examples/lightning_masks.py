"""A Lightning module that finds one kind of object, from train/images, train/masks and so on.

DATA=polyps pba search --program examples.lightning_masks:train
"""

import os
from pathlib import Path

import lightning
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from torchvision.io import decode_image
from torchvision.transforms import v2

DATA = os.environ.get("DATA", "data")
SIDE = 48

# What it would use without a search. Name it to `pba compare` as --rival.
usual = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(15), v2.ColorJitter(0.2, 0.2)])


def read(folder):
    resize = v2.Resize((SIDE, SIDE))
    paths = sorted(Path(folder, "images").iterdir())
    images = [resize(decode_image(path, "RGB")) for path in paths]
    masks = [decode_image(Path(folder, "masks", f"{path.stem}.png"), "GRAY") for path in paths]
    masks = [resize((mask > 0).float())[0].round() for mask in masks]
    return TensorDataset(torch.stack(images), torch.stack(masks))


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def dice(found, masks):
    return (2 * (found * masks).sum((1, 2)) + 1) / ((found + masks).sum((1, 2)) + 1)


class Segmenter(lightning.LightningModule):
    def __init__(self, augment):
        super().__init__()
        self.augment = augment
        self.fine = nn.Sequential(block(3, 8), nn.MaxPool2d(2), block(8, 16))
        self.coarse = nn.Sequential(
            nn.MaxPool2d(2), block(16, 32), nn.MaxPool2d(2), block(32, 64), block(64, 64),
            block(64, 32), nn.Upsample(scale_factor=2), block(32, 16), nn.Upsample(scale_factor=2),
        )  # fmt: skip
        self.head = nn.Sequential(block(32, 8), nn.Conv2d(8, 1, 1))

    def forward(self, images):
        fine = self.fine(images / 255)
        logits = self.head(torch.cat([fine, self.coarse(fine)], 1))
        return F.interpolate(logits, scale_factor=2, mode="bilinear")[:, 0]

    def training_step(self, batch):
        images, masks = batch
        images, masks = self.augment(images, masks=masks)
        logits = self(images)
        loss = F.binary_cross_entropy_with_logits(logits, masks)
        loss += 1 - dice(logits.sigmoid(), masks).mean()
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=5e-3)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)
        return [optimizer], [scheduler]


def train(trial, data=DATA, epochs=80):
    loader = DataLoader(read(f"{data}/train"), batch_size=16, shuffle=True)
    val_set = read(f"{data}/val")
    module = Segmenter(trial.augment)

    def dices(dataset, change):
        scores = []
        for images, masks in DataLoader(dataset, batch_size=50):
            images, masks = change(images.to(module.device), masks=masks.to(module.device))
            scores.append(dice((module(images) > 0).float(), masks))
        return torch.cat(scores)

    trainer = lightning.Trainer(max_epochs=epochs, accelerator=trial.device.type, devices=1)
    trial.fit(
        trainer,
        module,
        loader,
        validate=lambda change: dices(val_set, change),
        higher_is_better=True,
    )
    trial.test(lambda change: dices(read(f"{data}/test"), change))
