"""A plain PyTorch loop with Adam and a step schedule, on class folders in train/, val/ and test/.

DATA=eurosat pba search --program examples.plain_loop:train
"""

import os

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

DATA = os.environ.get("DATA", "data")

# What it would use without a search. Name it to `pba compare` as --rival.
usual = v2.Compose([v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()])


def read(folder):
    as_bytes = v2.Compose([v2.Resize((32, 32)), v2.PILToTensor()])
    images, labels = zip(*ImageFolder(folder, as_bytes), strict=True)
    return TensorDataset(torch.stack(images), torch.tensor(labels))


def network(classes):
    def block(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        block(3, 16), nn.MaxPool2d(2),
        block(16, 32), block(32, 32), nn.MaxPool2d(2),
        block(32, 64), block(64, 64), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Linear(64, classes),
    )  # fmt: skip


def train(trial, data=DATA, epochs=100):
    device = trial.device
    train_set = read(f"{data}/train")
    val_set = read(f"{data}/val")
    loader = DataLoader(train_set, batch_size=32, shuffle=True, drop_last=True)
    model = network(classes=int(train_set.tensors[1].max()) + 1).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, max(1, round(0.4 * epochs)), gamma=0.2)

    def errors(dataset, change):
        wrong = []
        for images, labels in DataLoader(dataset, batch_size=100):
            logits = model(change(images.to(device)) / 255)
            wrong.append(logits.argmax(1).cpu() != labels)
        return torch.cat(wrong)

    for epoch in trial.epochs(epochs, model=model, optimizer=optimizer, scheduler=scheduler):
        model.train()
        for images, labels in loader:
            logits = model(trial.augment(images.to(device)) / 255)
            loss = nn.functional.cross_entropy(logits, labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        scheduler.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
        model.eval()
        trial.validate(lambda change: errors(val_set, change))

    trial.test(lambda change: errors(read(f"{data}/test"), change))
    torch.save(model.state_dict(), "model.pt")
