"""TensorBoard event files, written at once and without a background thread."""

import io
import textwrap
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from pba.core.wording import printable
from pba.evolution.scores import Scores
from pba.policy.chances import operation_shares
from pba.policy.knobs import KNOBS
from pba.policy.operations import OPERATIONS
from pba.policy.policy import Policy, Slot
from pba.report.sheets import sheet

# TensorBoard opens on the first groups in the alphabet.
_ERROR = "1_scores/error"
_LOSS = "1_scores/loss"
_TRAINING = "1_scores/training_loss"
_METRICS = {_ERROR: "validation error", _LOSS: "validation loss", _TRAINING: "training loss"}
# The HParams tab opens on five columns, and takes those first that are said to differ.
_FIRST_COLUMNS = ("mirror", "turn", "trivial", "rotate", "cutout")


class EventFile:
    """One TensorBoard run, begun afresh: a resumed run replays its record, so no point doubles."""

    def __init__(
        self,
        folder: Path,
        curves: Callable[[Scores], dict[str, float]],
        operations: Sequence[str] = (),
    ) -> None:
        """`curves` gives the task's own names for some scores, such as accuracy."""
        self._operations = operations  # the user's
        self._curves = curves
        for earlier in folder.glob("events.out.tfevents.*.pba"):
            earlier.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.pba"
        self._write(Event(file_version="brain.Event:2"))
        # Tells a TensorBoard that is already watching to drop what it has of this run.
        self._write(Event(session_log=SessionLog(status=SessionLog.START)))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def scalars(self, step: int, values: dict[str, float]) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(Event(step=step, summary=Summary(value=entries)))

    def progress(self, step: int, train_loss: float | None, scores: Scores | None) -> None:
        values: dict[str, float] = {}
        if train_loss is not None:
            values |= {"train/loss": train_loss, _TRAINING: train_loss}
        if scores:
            values |= {"val/loss": scores.loss, _ERROR: scores.error, _LOSS: scores.loss}
            values |= {f"val/{name}": value for name, value in self._curves(scores).items()}
        self.scalars(step, values)

    def policy(self, step: int, policy: Policy, tags: Collection[str]) -> None:
        values = _policy_values(policy, self._operations)
        self.scalars(step, {tag: value for tag, value in values.items() if tag in tags})

    def at_home(self, step: int, scores: Scores | None) -> None:
        if scores:
            values = {f"home/{name}": value for name, value in vars(scores).items()}
            self.scalars(step, values | {f"{_ERROR}_at_home": scores.error})

    def hyperparameters(self, policy: Policy) -> None:
        """One row of the HParams tab. Every run declares the same columns."""
        values = {name: float(policy.level(name)) for name in (*KNOBS, *self._operations)}
        values |= {f"with_{name}": share for name, share in operation_shares(policy).items()}
        experiment = api_pb2.Experiment()
        for tag, words in _METRICS.items():
            experiment.metric_infos.add(name={"tag": tag}, display_name=words)
        for name in values:
            column = experiment.hparam_infos.add(name=name, type=api_pb2.DATA_TYPE_FLOAT64)
            column.domain_interval.max_value = max(1, KNOBS[name].most if name in KNOBS else 1)
            column.differs = name in _FIRST_COLUMNS
        about = metadata.create_summary_metadata(HParamsPluginData(experiment=experiment))
        entry = {"tag": metadata.EXPERIMENT_TAG, "metadata": about, "tensor": metadata.NULL_TENSOR}
        self._write(Event(summary=Summary(value=[entry])))
        self._write(Event(summary=hparams_pb(values, trial_id=self._path.parent.name)))

    def text(self, step: int, tag: str, text: str) -> None:
        # Indented as a code block, so that TensorBoard reads no Markdown or HTML in a name.
        # It does not wrap such a block.
        lines = [part for line in printable(text).split("\n") for part in textwrap.wrap(line, 100)]
        block = "".join(f"    {line}\n" for line in lines)
        self._write(Event(step=step, summary=text_pb(tag, block)))

    def samples(self, step: int, images: Sequence[Image.Image]) -> None:
        """Not by torch's helper, which loads TensorFlow, and that can crash beside Triton."""
        picture = sheet([images[:4], images[4:]], cell=64)
        png = io.BytesIO()
        picture.save(png, "PNG")
        image = Summary.Image(
            height=picture.height,
            width=picture.width,
            colorspace=3,
            encoded_image_string=png.getvalue(),
        )
        self._write(Event(step=step, summary=Summary(value=[{"tag": "augmented", "image": image}])))


def tags_in_use(policies: Iterable[Policy], operations: Sequence[str]) -> set[str]:
    """The charts in which one of the policies would not be off throughout."""
    off = _policy_values(Policy(), operations)
    tags = set()
    for policy in set(policies):
        values = _policy_values(policy, operations)
        tags |= {tag for tag, value in values.items() if value != off[tag]}
    return tags


def _policy_values(policy: Policy, operations: Sequence[str]) -> dict[str, float]:
    values = {f"policy/{name}": float(getattr(policy, name)) for name in (*KNOBS, "share")}
    for name in operations:
        values[f"policy/{name}"] = policy.level(name)
        values[f"policy/{name}_share"] = policy.share_of(name) if policy.level(name) else 0
    slots = {(name, copy): Slot(name, 0, 0) for name in OPERATIONS for copy in range(2)}
    for (name, copy), slot in (slots | policy.numbered_slots()).items():
        values[f"policy_probability/{name}_{copy + 1}"] = slot.probability
        values[f"policy_level/{name}_{copy + 1}"] = slot.level
    return values
