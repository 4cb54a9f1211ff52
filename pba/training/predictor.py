"""A trained model with its class names and preprocessing: saving it and loading it."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.importing import name_for, was_named
from pba.data.pixels.bands import Bands
from pba.data.pixels.reading import load_given
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import round_up
from pba.images.padding import padded
from pba.models.registry import is_custom, model_stride
from pba.tasks.choice import built_in_task
from pba.tasks.composed import ComposedTask
from pba.tasks.own import OwnLabels, OwnTask, own_task
from pba.tasks.parts.predicting import Extent
from pba.tasks.task import Task
from pba.training.checkpoint import load_tensors, tensor_file
from pba.training.exactness import without_tf32
from pba.training.job import Job
from pba.training.model_card import MODEL_FILE, ModelCard, Normalise
from pba.training.tiles import in_tiles


class Predictor(nn.Module):
    """Maps a batch of `preprocess`ed images to logits, or to the numbers of a regression.

    A model of 8-bit pictures takes uint8, or floats from 0 to 1. Any other takes its bands in the
    units of its training files. `classes` names the outputs. `network` is the bare model, which
    takes input normalised by `mean` and `std`.
    """

    def __init__(self, card: ModelCard, task: ComposedTask, model_name: str) -> None:
        super().__init__()
        self.model_name = model_name
        self.card = card
        self.classes = card.classes
        self.mean = card.mean
        self.std = card.std
        self.task = task
        self._predicting = self.task.predicting()
        mode = self._predicting.resize_mode(card.resize)
        self.resize = Resize(mode, card.image_size, card.levels)
        self.image_size = self.resize.canvas  # None if images keep their own
        self.patch_size = card.patch_size  # with one, `predict` works in tiles of this side
        self.input_size = (card.patch_size,) * 2 if card.patch_size else self.image_size
        self.stride = model_stride(card.model)
        self._normalise = Normalise(card)
        self._learning = self.task.learning(model_name, self.input_size, card.levels.channels)
        with torch.random.fork_rng(devices=[]):
            self.network = self._learning.model()

    def preprocess(self, image: Any) -> Tensor:
        """Bring a path, PIL image, array or tensor to CHW, resized as in training."""
        return self.prepare(image)[0]

    def prepare(self, image: Any) -> tuple[Tensor, Extent]:
        """Preprocesses an image, and also gives its size before and after."""
        pixels, size = load_given(image, self.resize)
        if not self.input_size:
            shape = round_up(np.array(pixels.shape[1:]), self.stride)
            pixels = padded([torch.from_numpy(pixels)], list(shape), self.resize.pad.item())[
                0
            ].numpy()
        if self.resize.bands:
            pixels = self.resize.bands.from_shares(pixels)
        height, width = self.resize.sizes(np.array([size]))[0].tolist()
        return torch.from_numpy(pixels), Extent(size, (height, width))

    def forward(self, images: Tensor) -> Tensor:
        return self._predicting.model_outputs(self._outputs(images))

    def before_selection(self) -> nn.Module | None:
        """The model up to the step that picks among its candidates, if it has such a step."""
        candidates = self._learning.candidates()
        return _Candidates(self.network, candidates, self._normalise) if candidates else None

    def _outputs(self, images: Tensor) -> Tensor:
        normalised = self._normalise(images)
        with self._learning.running():
            return self._learning.outputs(self.network, normalised)

    @torch.no_grad()
    @without_tf32()
    def each_output(self, images: list[Tensor]) -> list[Tensor]:
        """The outputs for `preprocess`ed images of any sizes. None depends on another image."""
        self._predicting.check_can_predict()
        device = next(self.parameters()).device

        def run(batch: Tensor) -> Tensor:
            return self._outputs(batch.to(device))

        if self.patch_size:
            side = self.patch_size
            pad = self.padding()[:, None, None]
            arrays = (image.numpy(force=True) for image in images)
            return [in_tiles(self._learning, run, each, side, pad).cpu() for each in arrays]
        results = list(images)
        for shape in {image.shape for image in images}:
            alike = [i for i, image in enumerate(images) if image.shape == shape]
            outputs = run(torch.stack([images[i] for i in alike])).cpu()
            for i, output in zip(alike, outputs, strict=True):
                results[i] = output
        return results

    def padding(self) -> np.ndarray:
        """What it holds in each channel of the input."""
        bands = self.resize.bands
        pad = np.full((self.resize.levels.channels, 1, 1), self.resize.pad)
        return (bands.from_shares(pad) if bands else pad).ravel()

    def probabilities(self, images: list[Tensor]) -> Tensor:
        """The probability of each class or tag, for `preprocess`ed images of any sizes."""
        nothing = self._predicting.probabilities(torch.empty(0, len(self.classes)))  # or it raises
        if not images:
            return nothing
        return self._predicting.probabilities(torch.stack(self.each_output(images)))

    def predict(self, images: Iterable[Any]) -> list[Any]:
        """For each path, PIL image, array or tensor: its class, tags, number, numbers or text; an
        array of its own size that holds each pixel's place in `classes`; or a dict of "boxes"
        (XYXY in its own pixels), "labels" (places in `classes`) and "scores".
        """
        is_one = isinstance(images, str) or getattr(images, "ndim", 4) < 4
        if is_one or not isinstance(images, Iterable):
            images = [images]
        results: list[Any] = []
        for pixels, extent in map(self.prepare, images):
            (output,) = self.each_output([pixels])
            results.append(self._predicting.prediction(output, extent))
        return results


class _Candidates(nn.Module):
    def __init__(self, network: nn.Module, run: Callable[..., Any], normalise: nn.Module) -> None:
        super().__init__()
        self.network = network
        self._run = run
        self._normalise = normalise

    def forward(self, images: Tensor) -> Any:
        return self._run(self.network, self._normalise(images))


def _predictor(card: ModelCard, path: Path, task: Task | str | None, model: Any) -> Predictor:
    """A file could name any code, so only what the caller names is imported."""
    built_in = built_in_task(card.task)
    setting, named = ("model", model) if built_in else ("task", task)
    is_own = is_custom(card.model) or not built_in
    if is_own and not named and was_named(card.model):
        task = model = card.model
    elif is_own and not named:
        raise PBAError(
            f"{path} needs your own {setting}, {card.model}. Opening a run imports no code, so "
            f"name it again: with --{setting}, or in Python {setting}=."
        )
    if not built_in:
        return Predictor(
            card, OwnTask(OwnLabels(card.classes), own_task(task), card.model), card.model
        )
    labels = built_in.LABELS(card.classes, **card.details)
    return Predictor(card, built_in(labels), _name(model) if is_own else card.model)


def _name(model: Any) -> str:
    return name_for(model) if callable(model) else str(model)


def save_model(folder: Path, job: Job, state: Mapping[str, Tensor]) -> None:
    """Writes the network of a trainer's `state`, with all that is needed to use it."""
    weights = {k.removeprefix("model."): t for k, t in state.items() if k.startswith("model.")}
    recipe = job.recipe
    catalog = job.catalog
    levels = catalog.levels
    card = ModelCard(
        model=recipe.model,
        classes=catalog.task.names,
        image_size=recipe.image_size,
        resize=recipe.resize,
        patch_size=recipe.patch_size,
        **({"bands": levels} if isinstance(levels, Bands) else levels._asdict()),
        mean=job.mean,
        std=job.std,
        task=catalog.task.NAME,
        details=catalog.task.labels.details(),
    )
    write_atomically(folder / MODEL_FILE, tensor_file(weights, card))


def model_file(run: str | os.PathLike[str]) -> Path:
    path = Path(run).expanduser()
    if path.is_dir():
        path = path / MODEL_FILE
    if not path.is_file():
        raise PBAError(
            f"There is no model at {path}. Name the folder of a finished train or search."
        )
    return path


def load_model(
    run: str | os.PathLike[str],
    device: torch.device | str = "cpu",
    *,
    task: Task | str | None = None,
    model: str | Callable[..., nn.Module] | None = None,
) -> Predictor:
    """The model of a finished `search` or `train`, from its folder or file, in eval mode.

    If it had a `task` or a `model` of your own, name that again: no file makes pba import code.
    """
    path = model_file(run)
    weights, card = load_tensors(path, ModelCard)
    try:
        predictor = _predictor(card, path, task, model)
        predictor.network.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        raise PBAError(f"{path} does not fit its model: {str(error)[:300]}") from None
    return predictor.to(device).eval()
