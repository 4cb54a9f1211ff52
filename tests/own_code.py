"""Operations and pipelines as a user would write them, named to the product as own_code:NAME."""

import torch


def speckle(images, strength):
    specks = torch.rand(images.shape, device=images.device) < 0.05 * strength
    return images.masked_fill(specks, 128)


def blank_out(images, strength):
    return torch.zeros_like(images)


def slide(images, strength):
    return images.roll(round(images.shape[3] * strength / 8), 3)


def as_floats(images, strength):
    return images / 255


def crashing(images, strength):
    raise ValueError("no such stain")


def usual():
    from torchvision import transforms

    return transforms.Compose(
        [
            transforms.Resize(40),
            transforms.RandomCrop(36),
            transforms.ToTensor(),
            transforms.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.1)),
        ]
    )
