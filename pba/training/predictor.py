"""A trained model with its class names and preprocessing: saving it and loading it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pba.augment.colours import Colours, normalise
from pba.data.index.sources import Files
from pba.data.pixels.reading import decoded_in_memory, load
from pba.data.pixels.resize import PAD_GREY, Resize
from pba.data.pixels.store import round_up
from pba.errors import PBAError
from pba.files import write_atomically
from pba.images import as_uint8, padded
from pba.models.registry import build_model, model_stride
from pba.records import Record
from pba.training.checkpoint import load_tensors, tensor_file
from pba.training.job import Job

MODEL_FILE = "model.safetensors"


class ModelCard(Record):
    FORMAT = "pba-model"
    model: str
    classes: list[str]
    image_size: tuple[int, int] | None
    resize: str
    white: float
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Classifier(nn.Module):
    """Maps a batch of `preprocess`ed images, uint8 or floats from 0 to 1, to logits.

    `classes` names the logits. `network` is the bare model, which takes input normalised by `mean`
    and `std`.
    """

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        self.classes, self.mean, self.std = card.classes, card.mean, card.std
        self._resize = Resize(card.resize, card.image_size, card.white)
        self._stride = model_stride(card.model)
        self._colours = Colours.checked(0, self.mean, self.std)
        with torch.random.fork_rng(devices=[]):
            self.network = build_model(card.model, len(self.classes), self._resize.canvas)

    def preprocess(self, image: Any) -> Tensor:
        """Bring a path, PIL image, array or tensor to uint8 CHW, resized as in training."""
        if isinstance(image, str | os.PathLike):
            pixels = load(Files("", [os.fspath(image)]), 0, self._resize)
        else:
            pixels = self._resize.apply(*decoded_in_memory(image, self._resize.white)[:2])
        shape = self._resize.canvas or round_up(np.array(pixels.shape[1:]), self._stride)
        return padded([torch.from_numpy(pixels)], list(shape), PAD_GREY)[0]

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != 3:
            raise PBAError(f"Expected a batch of RGB images as NCHW, not {tuple(images.shape)}.")
        return self.network(normalise(as_uint8(images), self._colours))

    @torch.no_grad()
    def probabilities(self, images: list[Tensor]) -> Tensor:
        """For `preprocess`ed images of any sizes. No image's result depends on the others."""
        device = next(self.parameters()).device
        result = torch.empty(len(images), len(self.classes))
        for shape in {image.shape for image in images}:
            alike = [i for i, image in enumerate(images) if image.shape == shape]
            result[alike] = (
                self(torch.stack([images[i] for i in alike]).to(device)).softmax(1).cpu()
            )
        return result

    def predict(self, images: Iterable[Any]) -> list[str]:
        """The class of each path, PIL image, array or tensor."""
        is_one = isinstance(images, str) or getattr(images, "ndim", 4) < 4
        if is_one or not isinstance(images, Iterable):
            images = [images]
        best = (self.probabilities([self.preprocess(image)]).argmax() for image in images)
        return [self.classes[number] for number in best]


def save_model(folder: Path, job: Job, state: Mapping[str, Tensor]) -> None:
    """`state` is a trainer's; the optimiser's part of it is left out."""
    weights = {k.removeprefix("model."): t for k, t in state.items() if k.startswith("model.")}
    recipe, catalog = job.recipe, job.catalog
    card = ModelCard(
        model=recipe.model, classes=catalog.task.names, image_size=recipe.image_size,
        resize=recipe.resize, white=catalog.white, mean=job.mean, std=job.std,
    )  # fmt: skip
    write_atomically(folder / MODEL_FILE, tensor_file(weights, card))


def load_model(run: str | os.PathLike[str], device: torch.device | str = "cpu") -> Classifier:
    """The model of a finished `search` or `train`, from its folder or file, in eval mode."""
    path = Path(run).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise PBAError(
            f"There is no model at {path}. Name the folder of a finished train or search."
        )
    weights, card = load_tensors(path, ModelCard)
    try:
        classifier = Classifier(card)
        classifier.network.load_state_dict(weights)
    except RuntimeError as error:
        raise PBAError(f"{path} does not fit its model: {str(error)[:300]}") from None
    return classifier.to(device).eval()
