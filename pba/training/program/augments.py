"""The kinds of Augment that a program is handed: `trial.augment`, and each `change`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine.colours import full_scale, normalise
from pba.augment.engine.moving import Target
from pba.augment.interop.pipelines import Pipeline, Sample
from pba.augment.module import Augment
from pba.core.errors import PBAError
from pba.evolution.learner import Change, Flip, Mismatch
from pba.images.conversion import as_uint8
from pba.policy.policy import Policy
from pba.training.flips import FlippedDraws
from pba.training.program.witness import Witness
from pba.training.rivals import Rival

Moved = tuple[Tensor, list[Tensor]]
Options = Mapping[str, Any]  # keywords of Augment


class WatchedAugment(Augment):
    witness: Witness | None = None

    def _is_watched(self) -> bool:
        return self.witness is not None and self.witness.is_watching

    def _forward_fast(self, image: Any, mask: Any, boxes: Any) -> Any:
        if self._is_watched() or type(self) is not WatchedAugment:
            return None
        return super()._forward_fast(image, mask, boxes)

    def _step(self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]) -> Moved:
        if not self.training or not len(images):
            return super()._step(images, sizes, targets)
        if self.witness and self._is_watched():
            self.witness.note(images, sizes, targets)
        return self._changed(images, sizes, targets)

    def _changed(self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]) -> Moved:
        return super()._step(images, sizes, targets)

    def __deepcopy__(self, memo: dict[int, Any]) -> "WatchedAugment":
        """A copy of a Dataset or a model that holds it must follow the epoch too."""
        duplicate = copy.copy(self)
        duplicate._clock = self._clock
        return duplicate

    def set_extra_state(self, state: Tensor) -> None:
        """A model that holds it loads its parent's weights, but must keep its own draws."""


class RivalAugment(WatchedAugment):
    """Runs the user's pipeline in the schedule's place, image by image on the CPU."""

    rival: Rival
    _pipelines: Mapping[tuple[int, int], Pipeline] = {}

    def _changed(self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]) -> Moved:
        place = self._place_in_schedule()
        if place not in self._pipelines:
            self._pipelines = {place: self.rival.at(*place)}
        results = as_uint8(images).cpu().clone()
        moved = [target._replace(tensor=target.tensor.cpu().clone()) for target in targets]
        for number, image in enumerate(results):
            height, width = images.shape[2:] if sizes is None else sizes[number].tolist()
            own = [
                (kind, tensor[number] if owner is None else tensor)
                for kind, tensor, owner in moved
                if owner in (None, number) and tensor.numel()
            ]
            _through(self._pipelines[place], image[:, :height, :width], own)
        tensors = [
            new.tensor.to(old.tensor.device) for new, old in zip(moved, targets, strict=True)
        ]
        if images.is_floating_point():
            results = results / 255
        return normalise(results.to(images), self._colours), tensors


def _through(pipeline: Pipeline, image: Tensor, targets: list[tuple[str, Tensor]]) -> None:
    """Changes the image and its targets in place."""
    if not targets or not pipeline.moves_pixels:
        image[:] = pipeline(Sample(image.clone())).image
        return
    kind, tensor = targets[0]
    mask = tensor[..., : image.shape[1], : image.shape[2]]
    is_one_mask = kind == "masks" and mask.numel() == image[0].numel()
    if len(targets) == 1 and is_one_mask and (mask.byte() == mask).all():
        found = pipeline(Sample(image.clone(), mask.reshape(image.shape[1:]).byte()))
        assert found.mask is not None
        mask[...] = found.mask
    elif len(targets) == 1 and kind == "boxes":
        boxes = tensor.view(-1, 4)
        rows = torch.cat([boxes.float(), torch.arange(len(boxes))[:, None]], 1)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        found = pipeline(Sample(image.clone(), boxes=rows[has_area]))
        assert found.boxes is not None
        boxes.zero_()  # as Augment marks those that are lost
        boxes[found.boxes[:, 4].long()] = found.boxes[:, :4].to(boxes.dtype)
    else:
        raise PBAError(
            f"{pipeline.name} can move either one mask of whole numbers up to 255 with each "
            "image, or its boxes. Compare without it."
        )
    image[:] = found.image


class _Flipped(WatchedAugment):
    draws: FlippedDraws

    def _current_stream(self) -> Any:
        return self.draws


class _Mismatched(WatchedAugment):
    """Shows training images in place of those given. Its neighbours in a batch would not do: a
    validation set is often sorted by class.
    """

    samples: Sequence[Tensor]
    _shown = 0

    def _changed(self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]) -> Moved:
        others = []
        for number in range(self._shown, self._shown + len(images)):
            sample = self.samples[number % len(self.samples)]
            values = sample.float() * (full_scale(images.dtype) / full_scale(sample.dtype))
            bands = torch.arange(images.shape[1]) % len(sample)  # a set may have grey and RGB
            others.append(F.interpolate(values[None, bands], images.shape[2:]))
        self._shown += len(images)
        replaced = torch.cat(others).to(images)
        return normalise(replaced, self._colours), [target.tensor for target in targets]


class _Observed:
    """Changes nothing, and yet has its images noted."""

    def __init__(self, watched: Augment, idle: Augment) -> None:
        self._watched = watched
        self._idle = idle

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self._watched(*arguments, **keywords)
        return self._idle(*arguments, **keywords)


def as_change(
    change: Change | None, options: Options, witness: Witness | None, samples: Sequence[Tensor]
) -> Callable[..., Any]:
    """What a program's scoring function is called with."""
    augment: WatchedAugment
    if isinstance(change, Flip):
        augment = _Flipped(Policy(), 0, **options)
        augment.draws = FlippedDraws(change)
    elif isinstance(change, Mismatch):
        augment = _Mismatched(Policy(), 0, **options)
        augment.samples = samples
    else:
        augment = WatchedAugment(change or Policy(), 0, **options)
    augment.witness = witness
    if change is not None:
        return augment
    idle = Augment(Policy(), 0, **options).eval()
    return _Observed(augment, idle) if witness else idle
