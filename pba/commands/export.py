"""pba export"""

import hashlib
import io
import json
import logging
import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shape_rules
from torch.nn import functional as F

from pba.core.advice import with_advice
from pba.core.errors import PBAError, RunError, UserCodeError
from pba.core.files import write_atomically
from pba.core.outputs import refuse_to_overwrite
from pba.data.pixels.resize import PAD_GREY
from pba.images.tiling import OVERLAP
from pba.tasks.parts.predicting import largest_gap
from pba.tasks.task import Task
from pba.training.predictor import Predictor, load_model

_FORMAT = "pba-export"
_TOLERANCE = 1e-3  # relative to the largest output
_RESIZING = {
    "crop": "scale until the image covers image_size, then keep the middle",
    "stretch": "scale each side to image_size",
    "pad": "scale until the image fits image_size, then fill bottom and right with {pad}",
    "none": "shrink the image to fit image_size, if one is given and it is larger, then fill "
    "bottom and right with {pad} up to a multiple of stride",
}
_TILING = (
    "do not scale the image. Cut it into tiles of patch_size that overlap by at least "
    "tile_overlap pixels, spread evenly from edge to edge. Fill up a smaller image at its bottom "
    "and right with {pad}"
)
Runner = Callable[[Tensor], Any]


class Exported(NamedTuple):
    notes: Path  # the file of its classes and preprocessing
    gap: float  # between its outputs and the model's, relative to their size


def export(
    run: str | os.PathLike[str], path: Path, task: Task | str | None, own_model: str | None
) -> Exported:
    """Writes a run's model to `path`, if the export gives the model's outputs."""
    write = {".onnx": _as_onnx, ".pt2": _as_pt2}.get(path.suffix.lower())
    if not write:
        raise PBAError(f"--out {path} must end in .onnx or .pt2. For a schedule, give --to.")
    if write is _as_onnx and not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise PBAError("ONNX needs the extra `onnx`: pip install 'pba-augment[onnx]'. Or use .pt2.")
    notes = path.with_name(f"{path.name}.json")
    earlier = _exported_digest(notes)
    refuse_to_overwrite(path, "pba export", lambda file: _digest(file.read_bytes()) == earlier)
    refuse_to_overwrite(notes, "pba export", lambda _: earlier is not None)
    model = load_model(run, task=task, model=own_model)
    try:
        with _quiet(), with_advice("export"):
            content, exported = write(_traced(model, model))
            gap = _gap(model, model, exported, model.task.predicting().export_gap)
            steady = model.before_selection()
            if steady:  # whose every output can be compared, as no near tie reorders them
                gap = max(gap, _gap(model, steady, write(_traced(model, steady))[1], largest_gap))
    except Exception as error:  # the exporters raise many types
        if isinstance(error, PBAError) and not isinstance(error, UserCodeError):
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RunError(
            f"torch cannot export {model.card.model} as {path.suffix}. A model whose steps depend "
            f"on its pixels, as torchvision's detectors' do, needs `pba.load_model`. "
            f"torch says: {cause}"
        ) from None
    if not gap <= _TOLERANCE:
        raise RunError(
            f"The export's outputs differ from the model's by {gap:.2g} of their size, so it was "
            "not written. Try the other format."
        )
    try:
        write_atomically(path, content)
        write_atomically(notes, json.dumps(_notes(model, content), indent=2) + "\n")
    except OSError as error:
        raise PBAError(f"Cannot write {path}: {error.strerror}. Give another --out.") from None
    return Exported(notes, gap)


def _exported_digest(notes: Path) -> str | None:
    """The digest of the model that these notes describe, if `pba export` wrote them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads(notes.read_bytes())
        if earlier["format"] == _FORMAT:
            return earlier["sha256"]
    return None


def _examples(model: Predictor) -> list[Tensor]:
    """Blotches of colour, in batches of several sizes. The first is the one that is traced."""
    generator = torch.Generator().manual_seed(0)
    batches = []
    for count, height, width in ((2, 4, 5), (1, 3, 7), (5, 6, 2)):
        size = model.input_size or (model.stride * height, model.stride * width)
        coarse = torch.rand(count, model.resize.levels.channels, 5, 5, generator=generator)
        shares = F.interpolate(coarse, size, mode="bilinear")
        if model.resize.bands:
            batches.append(torch.from_numpy(model.resize.bands.from_shares(shares.numpy())))
        else:
            batches.append((255 * shares).to(torch.uint8))
    return batches


def _traced(model: Predictor, module: nn.Module) -> ExportedProgram:
    free = [0] if model.input_size else [0, 2, 3]
    shapes = {"images": dict.fromkeys(free, Dim.DYNAMIC)}
    # Otherwise torch takes it that no side is ever 1, as it is deep in a net for a small image.
    with shape_rules.patch(backed_size_oblivious=not model.input_size):  # type: ignore[attr-defined]
        return torch.export.export(module, (_examples(model)[0],), dynamic_shapes=shapes)


def _as_pt2(program: ExportedProgram) -> tuple[bytes, Runner]:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # paths of this machine
    file = io.BytesIO()
    torch.export.save(program, file)
    content = file.getvalue()
    return content, torch.export.load(io.BytesIO(content)).module()


def _as_onnx(program: ExportedProgram) -> tuple[bytes, Runner]:
    import onnxruntime

    converted = torch.onnx.export(program, input_names=["images"], output_names=["outputs"])
    assert converted
    converted.rename_axes({str(converted.model.graph.inputs[0].shape[0]): "batch"})  # type: ignore[index]
    for node in converted.model.graph.all_nodes():
        node.metadata_props.clear()  # paths of this machine
    content = converted.model_proto.SerializeToString()
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda images: session.run(None, {"images": images.numpy()})


@torch.no_grad()
def _gap(
    model: Predictor, module: nn.Module, exported: Runner, measure: Callable[[Any, Any], float]
) -> float:
    return max(measure(module(images), exported(images)) for images in _examples(model))


def _notes(model: Predictor, content: bytes) -> dict[str, Any]:
    card = model.card
    resize = model.resize
    return {
        "format": _FORMAT,
        "version": 1,
        "task": card.task,
        "classes": card.classes,
        **_about_the_input(model),
        "output": model.task.predicting().OUTPUT,
        "image_size": resize.size,
        "resize": resize.mode,
        **_about_preprocessing(model),
        "stride": model.stride,
        "white": card.white,
        "black": card.black,
        "mean": card.mean,
        "std": card.std,
        **card.details,
        "sha256": _digest(content),
    }


def _about_the_input(model: Predictor) -> dict[str, Any]:
    bands = model.resize.bands
    if not bands:
        return {
            "input": "images: uint8 RGB, as (batch, 3, height, width). The model normalises them"
        }
    return {
        "input": f"images: float32, as (batch, {bands.channels}, height, width), with these bands "
        "of a file, counted from 1, in the file's own units. Give NaN where there is no data. The "
        "model clips each band to its low and high, and normalises it",
        "bands": [number + 1 for number in bands.numbers],
        "low": bands.low,
        "high": bands.high,
    }


def _about_preprocessing(model: Predictor) -> dict[str, Any]:
    pad = model.padding().tolist() if model.resize.bands else PAD_GREY
    if not model.patch_size:
        resizing = _RESIZING[model.resize.mode].format(pad=pad)
        return {
            "preprocessing": f"turn upright by EXIF, and {resizing}. Scale as Pillow's BILINEAR "
            "does, which is antialiased"
        }
    return {
        "patch_size": model.patch_size,
        "tile_overlap": math.ceil(OVERLAP * model.patch_size),
        "preprocessing": f"turn upright by EXIF, and {_TILING.format(pad=pad)}",
        "stitching": model.task.predicting().STITCHING,
    }


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences the exporters, which narrate their work and print the whole graph on a failure."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(level)
