"""Notes which images pass through an Augment. It uses files, which a DataLoader's workers share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine.moving import Target
from pba.core.files import write_atomically
from pba.images.padding import top_left

_SAMPLES = 32
_LARGEST_SIDE = 384
_MOST_VALUES = 1 << 20  # of a sample


class Sighting(NamedTuple):
    images: int
    targets: list[str]  # masks, boxes or keypoints
    sizes: list[tuple[int, int]]  # the height and width of each call's first image
    samples: list[Tensor]  # CHW or CDHW, in the images' own type


@dataclass
class Witness:
    folder: Path
    keeps_samples: bool = False
    is_watching: bool = True  # until this process finds the folder gone
    _kept: int = 0

    def note(self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]) -> None:
        own_sizes = [images.shape[2:]] * len(images) if sizes is None else sizes.tolist()
        words = [len(images), *own_sizes[0][-2:], *{target.kind for target in targets}]
        try:
            with (self.folder / f"{os.getpid()}.txt").open("a") as file:
                file.write(" ".join(map(str, words)) + "\n")
            if self.keeps_samples:
                self._keep(images[: _SAMPLES - self._kept], own_sizes)
        except FileNotFoundError:
            self.is_watching = False

    def _keep(self, images: Tensor, sizes: Sequence[Sequence[int]]) -> None:
        worker = torch.utils.data.get_worker_info()
        if worker and worker.id:  # so that the samples are the same in every run
            return
        for image, size in zip(images, sizes, strict=False):
            sample = image[top_left(size)].cpu()
            scale = min(
                _LARGEST_SIDE / max(size), (_MOST_VALUES / sample.numel()) ** (1 / len(size))
            )
            if scale < 1:
                smaller = [max(1, round(scale * side)) for side in size]
                sample = F.interpolate(sample[None].float(), smaller, mode="area")[0].to(
                    image.dtype
                )
            content = save({"image": sample.contiguous()})
            write_atomically(self.folder / f"{self._kept:02}.safetensors", content, False)
            self._kept += 1

    def sighting(self) -> Sighting:
        texts = [path.read_text() for path in self.folder.glob("*.txt")]
        calls = [line.split() for text in texts for line in text.splitlines()]
        files = sorted(self.folder.glob("*.safetensors"))
        return Sighting(
            images=sum(int(call[0]) for call in calls),
            targets=sorted({kind for call in calls for kind in call[3:]}),
            sizes=[(int(call[1]), int(call[2])) for call in calls],
            samples=[load_file(file)["image"].clone() for file in files],
        )
