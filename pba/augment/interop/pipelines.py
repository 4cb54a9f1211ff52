"""Runs a torchvision or albumentations pipeline on our images, and gives them back as they came."""

import random
import re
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

from pba.augment.call.target_forms import box_format_of
from pba.augment.interop.probing import moves_pixels, seeded
from pba.core.advice import user_code
from pba.core.errors import PBAError, UserCodeError
from pba.core.importing import packages_of
from pba.core.wording import brief
from pba.images.boxes import convert_boxes
from pba.images.conversion import to_pil, to_tensor

_PROBES = 12
_SLACK = 0.02  # by which floats may leave 0 to 1
_PROBE_SIDE = 512
_GEOMETRY = re.compile(
    r"albumentations\.augmentations\.(geometric|crops)|torchvision.*\._?(geometry|auto_?augment)"
)
_BOX_LIMITS = ("min_area", "min_visibility", "min_width", "min_height", "max_accept_ratio")


class Sample(NamedTuple):
    image: Tensor  # uint8 CHW
    mask: Tensor | None = None  # uint8 HW
    boxes: Tensor | None = None  # rows of XYXY, and then any other columns


def is_transform(value: Any) -> bool:
    return _library_of(value) is not None


def _library_of(value: Any) -> str | None:
    packages = packages_of(value)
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
        for step in _steps(self.transform):
            kind = type(step)
            only_scales = kind.__name__ in ("Resize", "LongestMaxSize", "SmallestMaxSize")
            if _GEOMETRY.match(kind.__module__) and not only_scales and getattr(step, "p", 1) > 0:
                return True  # however rarely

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
        image, mask, boxes = self._run(given)
        return _resized_like(given, Sample(self._as_bytes(image), mask, boxes))

    def output_size(self, image: Tensor) -> tuple[int, ...]:
        return tuple(self._run(Sample(image)).image.shape[1:])

    def _run(self, given: Sample) -> Sample:
        """Its outputs, with the image as CHW and without any normalisation."""
        with user_code(self.name, "If it needs larger images, give --image-size."):
            run = self._albumentations if self._is_albumentations else self._torchvision
            image, mask, boxes = run(given)
        if isinstance(image, Image.Image):
            image = to_tensor(image)
        elif isinstance(image, np.ndarray | Tensor) and image.ndim in (2, 3):
            is_first = isinstance(image, Tensor)
            image = torch.as_tensor(image.copy()) if isinstance(image, np.ndarray) else image
            image = _channels_first(image.as_subclass(Tensor), is_first)
        else:
            raise UserCodeError(f"{self.name} must return one image, not {brief(image)}.")
        if image.dtype != torch.uint8:
            for mean, std in reversed(self._normalisations):
                image = image * std + mean
        return Sample(image, mask, boxes)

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
                self.transform(Image.new("RGB", (_PROBE_SIDE, _PROBE_SIDE)))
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
        found = moved["boxes"]
        corners = convert_boxes(found.as_subclass(Tensor), box_format_of(found), "xyxy")
        rows = [corners.float(), given.boxes[moved["labels"], 4:]]
        return image, None, torch.cat(rows, 1)

    @cached_property
    def _composed(self) -> tuple[Any, Any]:
        """Without boxes, and with them in our format."""
        import albumentations

        own = self.transform
        is_whole = isinstance(own, albumentations.Compose)
        steps, chance = (own.transforms, own.p) if is_whole else ([own], 1)
        asked = own.processors["bboxes"].params if is_whole and "bboxes" in own.processors else None
        limits = {name: getattr(asked, name) for name in _BOX_LIMITS if hasattr(asked, name)}
        boxes = albumentations.BboxParams("pascal_voc", clip=True, **limits)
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

    def _as_bytes(self, image: Tensor) -> Tensor:
        if image.dtype == torch.uint8:
            return image
        image = image / self._white
        # After Normalize, a step such as RandomErasing may leave the range.
        if not self._normalisations and not -_SLACK <= image.min() <= image.max() <= 1 + _SLACK:
            raise self._out_of_range()
        return (255 * image).round().clamp(0, 255).to(torch.uint8)

    @cached_property
    def _white(self) -> float:
        """Whether its floats run to 1 or to 255, by what becomes of a mid-grey image."""
        grey = torch.full((3, _PROBE_SIDE, _PROBE_SIDE), 128, dtype=torch.uint8)
        grey[:, ::2] = 112  # since a flat image has no contrast to stretch
        with seeded(0, grey.device):
            means = [self._run(Sample(grey)).image.float().mean() for _ in range(_PROBES)]
        usual = float(torch.stack(means).median())
        white = 255 if usual > 2 else 1
        if not 0.04 < usual / white < 0.96:
            raise self._out_of_range()
        return white

    def _out_of_range(self) -> UserCodeError:
        return UserCodeError(
            f"{self.name} gives values that run neither from 0 to 1 nor to 255, once any Normalize "
            "of a fixed mean and deviation is undone. Leave its normalisation out."
        )

    @cached_property
    def _normalisations(self) -> list[tuple[Tensor, Tensor]]:
        """Each mean and deviation, in the unit of the values that it takes."""
        found = []
        for step in _steps(self.transform):
            is_fixed = getattr(step, "normalization", "standard") == "standard"
            if type(step).__name__ == "Normalize" and is_fixed:
                scale = getattr(step, "max_pixel_value", 1)
                mean, std = (torch.as_tensor(each).view(-1, 1, 1) for each in (step.mean, step.std))
                found.append((scale * mean, scale * std))
        return found


def _channels_first(image: Tensor, are_usually_first: bool) -> Tensor:
    if image.ndim == 2:
        return image[None]
    may_be_first = image.shape[0] in (1, 3, 4)
    may_be_last = image.shape[2] in (1, 3, 4)
    are_first = are_usually_first if may_be_first == may_be_last else may_be_first
    return image if are_first else image.permute(2, 0, 1)


def fixed_steps(transform: Any) -> Iterator[Any]:
    """The steps that every image goes through, in their order."""
    if getattr(transform, "p", 1) < 1:
        return
    if any(kind.__name__ in ("Compose", "Sequential") for kind in type(transform).__mro__):
        for step in getattr(transform, "transforms", transform):
            yield from fixed_steps(step)
    else:
        yield transform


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
