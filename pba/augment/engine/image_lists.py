"""Runs a step that takes batches over a list of images of any sizes, padding them as it goes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from pba.augment.engine.moving import Target
from pba.images.padding import padded

# From a batch, the sizes if that is padded, and targets, to new images and targets' tensors.
Step = Callable[[Tensor, Tensor | None, Sequence[Target]], tuple[Tensor, list[Tensor]]]

# Images share a batch while it stays this small, and no more than half padding.
_MOST_PIXELS = 1 << 22


def apply_to_list(
    step: Step, images: Sequence[Tensor], targets: Sequence[Target]
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `step` on CHW images. Each target's owner is its image's place among them."""
    results = list(images)
    moved = [target.tensor for target in targets]
    numbers_by_owner = defaultdict(list)
    for number, target in enumerate(targets):
        numbers_by_owner[target.owner].append(number)
    for group in _batch_groups(images):
        own_targets = {
            number: targets[number]._replace(owner=place)
            for place, owner in enumerate(group)
            for number in numbers_by_owner[owner]
        }
        if len(group) == 1:  # it may be huge, and needs no copy
            batch, tensors = step(images[group[0]][None], None, list(own_targets.values()))
            results[group[0]] = batch[0]
        else:
            sizes = torch.tensor([images[owner].shape[1:] for owner in group])
            batch = padded([images[owner] for owner in group], sizes.amax(0).tolist())
            batch, tensors = step(batch, sizes, list(own_targets.values()))
            for owner, image, (height, width) in zip(group, batch, sizes.tolist(), strict=True):
                results[owner] = image[:, :height, :width].clone()
        for number, tensor in zip(own_targets, tensors, strict=True):
            moved[number] = tensor
    return results, moved


def _batch_groups(images: Sequence[Tensor]) -> Iterator[list[int]]:
    """The numbers of the images, batch by batch, in the order in which they draw."""
    kinds = dict.fromkeys((len(image), image.dtype, image.device) for image in images)
    for kind in kinds:
        group: list[int] = []
        pixels = tallest = widest = 0
        for number, image in enumerate(images):
            channels, height, width = image.shape
            if (channels, image.dtype, image.device) != kind:
                continue
            padded_pixels = (len(group) + 1) * max(tallest, height) * max(widest, width)
            if group and padded_pixels > min(_MOST_PIXELS, 2 * (pixels + height * width)):
                yield group
                group = []
                pixels = tallest = widest = 0
            group.append(number)
            pixels += height * width
            tallest = max(tallest, height)
            widest = max(widest, width)
        yield group
