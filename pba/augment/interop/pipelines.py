"""Runs a torchvision or albumentations pipeline on our images, and gives them back as they came."""

import random
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from pba.augment.interop.probing import moves_pixels, seeded
from pba.core.advice import user_code
from pba.core.errors import PBAError, UserCodeError
from pba.core.wording import brief
from pba.images.conversion import to_pil, to_tensor

_PROBES = 12
_SLACK = 0.02  # by which floats may leave 0 to 1


class Sample(NamedTuple):
    image: Tensor  # uint8 CHW
    mask: Tensor | None = None  # uint8 HW
    boxes: Tensor | None = None  # rows of XYXY, and then any other columns


def is_transform(value: Any) -> bool:
    return _library_of(value) is not None


def _library_of(value: Any) -> str | None:
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("albumentations", "torchvision") if name in packages), None)


class Pipeline:
    """The user's transform, with the size, type and normalisation that it ends in undone."""

    def __init__(self, transform: Any, name: str) -> None:
        if not callable(transform):
            raise PBAError(f"{name} must be a transform or a Compose, not {brief(transform)}.")
        self.name = name
        self.transform = transform
        self._is_albumentations = _library_of(transform) == "albumentations"

    def on_batch(self, images: Tensor) -> Tensor:
        return torch.stack([self(Sample(image)).image for image in images.cpu()]).to(images.device)

    @cached_property
    def moves_pixels(self) -> bool:
        def change(images: Tensor, seed: int) -> Tensor:
            with seeded(seed, images.device):
                return self.on_batch(images)

        return moves_pixels(change)

    def __call__(self, given: Sample) -> Sample:
        """On the CPU. It draws from torch's generator."""
        has_labels = given.mask is not None or given.boxes is not None
        if has_labels and not self._moves_labels:
            if self.moves_pixels:
                raise PBAError(
                    f"{self.name} moves pixels, but cannot move masks or boxes with them. Build it "
                    "from torchvision.transforms.v2 or from albumentations."
                )
            return given._replace(image=self(Sample(given.image)).image)
        with user_code(self.name, "If it needs larger images, give --image-size."):
            run = self._albumentations if self._is_albumentations else self._torchvision
            image, mask, boxes = run(given)
        return _resized_like(given, Sample(self._as_bytes(image), mask, boxes))

    @cached_property
    def _moves_labels(self) -> bool:
        modules = [type(step).__module__ for step in _steps(self.transform)]
        is_v2 = all(module != "torchvision.transforms.transforms" for module in modules)
        return self._is_albumentations or (is_v2 and is_transform(self.transform))

    @cached_property
    def _takes_pil(self) -> bool:
        """Some pipelines begin at a tensor."""
        with suppress(Exception), seeded(0, torch.device("cpu")):
            for _ in range(_PROBES):
                self.transform(Image.new("RGB", (512, 512)))
            return True
        return False

    def _torchvision(self, given: Sample) -> tuple[Any, Tensor | None, Tensor | None]:
        from torchvision import tv_tensors  # slow to import

        image = to_pil(given.image, layout="CHW") if self._takes_pil else given.image
        if given.mask is not None:
            image, mask = self.transform(image, tv_tensors.Mask(given.mask))
            return image, mask.as_subclass(Tensor).byte(), None
        if given.boxes is None:
            return self.transform(image), None, None
        canvas = tuple(given.image.shape[1:])
        corners = tv_tensors.BoundingBoxes(given.boxes[:, :4], format="XYXY", canvas_size=canvas)
        numbered = {"boxes": corners, "labels": torch.arange(len(corners))}
        image, moved = self.transform(image, numbered)
        rows = [moved["boxes"].as_subclass(Tensor), given.boxes[moved["labels"], 4:]]
        return image, None, torch.cat(rows, 1)

    @cached_property
    def _composed(self) -> tuple[Any, Any]:
        """Without boxes, and with them in our format."""
        import albumentations

        own = self.transform
        is_whole = type(own) is albumentations.Compose
        steps, chance = (own.transforms, own.p) if is_whole else ([own], 1)
        asked = own.processors["bboxes"].params if is_whole and "bboxes" in own.processors else None
        boxes = albumentations.BboxParams(
            "pascal_voc", clip=True, min_visibility=asked.min_visibility if asked else 0
        )
        with warnings.catch_warnings(action="ignore"):  # that no step moves boxes
            with_boxes = albumentations.Compose(steps, boxes, p=chance)
        return albumentations.Compose(steps, p=chance), with_boxes

    def _albumentations(self, given: Sample) -> tuple[Any, Tensor | None, Tensor | None]:
        named = {"image": given.image.permute(1, 2, 0).contiguous().numpy()}
        if given.mask is not None:
            named["mask"] = given.mask.contiguous().numpy()
        if given.boxes is not None:
            named["bboxes"] = given.boxes.numpy()
        composed = self._composed[given.boxes is not None]
        seed = int(torch.randint(1 << 31, ()))
        # Its set_random_seed gives every step the same seed, so that all fire together.
        composed.set_random_state(np.random.default_rng(seed), random.Random(seed))
        found = composed(**named)
        mask = boxes = None
        if given.mask is not None:
            mask = torch.as_tensor(np.array(found["mask"])).byte()
        if given.boxes is not None:
            boxes = torch.tensor(np.array(found["bboxes"])).float().view(-1, given.boxes.shape[1])
        return found["image"], mask, boxes

    def _as_bytes(self, image: Any) -> Tensor:
        if isinstance(image, np.ndarray):
            image = torch.tensor(np.atleast_3d(image).copy()).permute(2, 0, 1)
        elif isinstance(image, Image.Image):
            image = to_tensor(image)
        if not isinstance(image, Tensor) or image.ndim != 3:
            raise UserCodeError(f"{self.name} must return one image, not {brief(image)}.")
        image = image.as_subclass(Tensor)
        if image.dtype == torch.uint8:
            return image
        for mean, std in reversed(self._normalisations):
            image = image * std + mean
        if not self._normalisations and not -_SLACK <= image.min() <= image.max() <= 1 + _SLACK:
            raise UserCodeError(
                f"{self.name} gives values outside 0 to 1, but has no Normalize of a fixed mean "
                "and deviation that could be undone. Leave its normalisation out."
            )
        return (255 * image).round().clamp(0, 255).to(torch.uint8)

    @cached_property
    def _normalisations(self) -> list[tuple[Tensor, Tensor]]:
        """Each mean and deviation, on the 0 to 1 scale."""
        found = []
        for step in _steps(self.transform):
            is_fixed = getattr(step, "normalization", "standard") == "standard"
            if type(step).__name__ == "Normalize" and is_fixed:
                scale = getattr(step, "max_pixel_value", 255) / 255
                mean, std = (torch.as_tensor(each).view(-1, 1, 1) for each in (step.mean, step.std))
                found.append((scale * mean, scale * std))
        return found


def _steps(transform: Any) -> Iterator[Any]:
    yield transform
    inner = transform if isinstance(transform, torch.nn.Sequential) else ()
    for step in getattr(transform, "transforms", inner):
        yield from _steps(step)


def _resized_like(given: Sample, found: Sample) -> Sample:
    image, mask, boxes = found
    channels, height, width = given.image.shape
    if image.shape[1:] != (height, width):
        if boxes is not None:
            boxes[:, :4] *= torch.tensor([width / image.shape[2], height / image.shape[1]] * 2)
        if mask is not None:
            mask = F.interpolate(mask[None, None], (height, width), mode="nearest-exact")[0, 0]
        image = F.interpolate(image[None], (height, width), mode="bilinear", antialias=True)[0]
    return Sample(image[:channels].expand(channels, -1, -1), mask, boxes)
