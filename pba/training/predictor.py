"""A trained model with its class names and preprocessing: saving it and loading it."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pba.augment.engine.colours import Colours, normalise
from pba.core.errors import PBAError
from pba.core.files import write_atomically
from pba.core.importing import name_for, was_named
from pba.data.pixels.levels import Levels
from pba.data.pixels.reading import decoded_file, decoded_in_memory
from pba.data.pixels.resize import PAD_GREY, Resize
from pba.data.pixels.store import round_up
from pba.images.conversion import as_uint8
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
from pba.training.model_card import MODEL_FILE, ModelCard


class Predictor(nn.Module):
    """Maps a batch of `preprocess`ed images, uint8 or floats from 0 to 1, to logits, or to the
    numbers of a regression.

    `classes` names those outputs. `network` is the bare model, which takes input normalised by
    `mean` and `std`.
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
        levels = Levels(card.white, card.black)
        self.resize = Resize(self._predicting.resize_mode(card.resize), card.image_size, levels)
        self.image_size = self.resize.canvas  # None if images keep their own
        self.stride = model_stride(card.model)
        self._colours = Colours.checked(0, self.mean, self.std)
        self._learning = self.task.learning(model_name, self.resize.canvas)
        with torch.random.fork_rng(devices=[]):
            self.network = self._learning.model()

    def preprocess(self, image: Any) -> Tensor:
        """Bring a path, PIL image, array or tensor to uint8 CHW, resized as in training."""
        return self.prepare(image)[0]

    def prepare(self, image: Any) -> tuple[Tensor, Extent]:
        """Preprocesses an image, and also gives its size before and after."""
        if isinstance(image, str | os.PathLike):
            decoded = decoded_file(os.fspath(image), self.resize)
        else:
            decoded = decoded_in_memory(image, self.resize.levels)
        pixels = self.resize.apply(decoded.image, decoded.size)
        shape = self.resize.canvas or round_up(np.array(pixels.shape[1:]), self.stride)
        height, width = self.resize.sizes(np.array([decoded.size]))[0].tolist()
        extent = Extent(decoded.size, (height, width))
        return padded([torch.from_numpy(pixels)], list(shape), PAD_GREY)[0], extent

    def forward(self, images: Tensor) -> Tensor:
        return self._predicting.model_outputs(self._outputs(images))

    def before_selection(self) -> nn.Module | None:
        """The model up to the step that picks among its candidates, if it has such a step."""
        candidates = self._learning.candidates()
        return _Candidates(self.network, candidates, self._colours) if candidates else None

    def _outputs(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != 3:
            raise PBAError(f"Expected a batch of RGB images as NCHW, not {tuple(images.shape)}.")
        normalised = normalise(as_uint8(images), self._colours).contiguous()
        with self._learning.running():
            return self._learning.outputs(self.network, normalised)

    @torch.no_grad()
    @without_tf32()
    def each_output(self, images: list[Tensor]) -> list[Tensor]:
        """The outputs for `preprocess`ed images of any sizes. None depends on another image."""
        self._predicting.check_can_predict()
        device = next(self.parameters()).device
        results = list(images)
        for shape in {image.shape for image in images}:
            alike = [i for i, image in enumerate(images) if image.shape == shape]
            outputs = self._outputs(torch.stack([images[i] for i in alike]).to(device)).cpu()
            for i, output in zip(alike, outputs, strict=True):
                results[i] = output
        return results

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
    def __init__(self, network: nn.Module, run: Callable[..., Any], colours: Colours) -> None:
        super().__init__()
        self.network = network
        self._run = run
        self._colours = colours

    def forward(self, images: Tensor) -> Any:
        return self._run(self.network, normalise(images, self._colours).contiguous())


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
    card = ModelCard(
        model=recipe.model,
        classes=catalog.task.names,
        image_size=recipe.image_size,
        resize=recipe.resize,
        white=catalog.levels.white,
        black=catalog.levels.black,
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
