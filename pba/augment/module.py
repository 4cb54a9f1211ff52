"""The public Augment module."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from pba.augment import old_pickles
from pba.augment.call import fast_path, image_forms
from pba.augment.call.albumentations_style import call_as_albumentations, check_box_format
from pba.augment.call.ambiguity import check_coordinates
from pba.augment.call.parser import Call, is_list_of_samples
from pba.augment.engine import backends
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.colours import Colours, normalise
from pba.augment.engine.moving import Target, apply_with_targets
from pba.augment.engine.plan import Mixture
from pba.augment.engine.single_image import apply_to_single
from pba.augment.engine.stream import PlanStream
from pba.augment.epoch_clock import Clock
from pba.augment.interop.own_operations import check_supplied, own_operations
from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.conversion import check_range, is_picture
from pba.images.devices import is_tracing
from pba.images.padding import Batch
from pba.policy.forbid import lack_of_rgb
from pba.policy.policy import NAMED_POLICIES, Policy, whole_number
from pba.policy.schedule import MAX_EPOCHS, Schedule, as_schedule

_MAX_SEED = 2**64 - 1
_HAS_DISTRIBUTED = torch.distributed.is_available()


def mixture_at(schedule: Schedule, epoch: int, epochs: int, flatten: bool = False) -> Mixture:
    """The policies in force at an epoch, with their weights."""
    if flatten:
        return [(policy, end - start) for start, end, policy in schedule.spans()]
    return [(schedule.at(epoch, epochs), 1)]


class Augment(nn.Module):
    """Gives every image its own augmentation, on the device where it lies.

    Takes a batch (NCHW), volumes (NCDHW), an image (CHW or HW), PIL images, NumPy arrays (channels
    last), a list of images of any sizes, or a `Batch`; of any number of channels, as uint8, 16-bit
    or floats from 0 to 1. It returns
    the kind that it was given. Masks, boxes and keypoints move with their image: see `forward`.
    In `eval()` mode it only normalises.

    Args:
        schedule: a Schedule, a Policy, or whatever `Schedule.load` reads.
        seed: with the epoch, the loader worker and the distributed rank, fixes every draw. By
            default it is drawn from torch's generator.
        fill: the colour, 0 to 255, of pixels that an operation uncovers or cuts out. By default
            it is a middle grey, or for 16 bits, other bands and volumes each band's own mean.
        mean, std: on the 0 to 1 scale. With them the output is normalised floats.
        dtype: the floating type of that output; float32 by default.
        flatten: each image takes the policy of a random epoch of the schedule.
        mask_fill: the value of mask pixels that an operation uncovers.
        min_visibility: a box becomes zeros if less than this share of it stays in sight.
        operations: the functions of your own that the schedule names.
        bbox_format: of `bboxes=`, by albumentations' name: pascal_voc, coco, yolo, albumentations.
        label_fields: the keywords that lose their entries along with `bboxes=` or `keypoints=`.
            By default those with the usual names, such as `labels` and `class_labels`.
    """

    def __init__(
        self,
        schedule: Schedule | Policy | str | os.PathLike[str],
        seed: int | None = None,
        fill: float | Sequence[float] | None = None,
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        dtype: torch.dtype | None = None,
        flatten: bool = False,
        mask_fill: float = 0,
        min_visibility: float = 0,
        operations: Sequence[Any] = (),
        bbox_format: str = "pascal_voc",
        label_fields: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.schedule = as_schedule(schedule)
        supplied = own_operations(operations)
        check_supplied(self.schedule, supplied)
        self._operations = {name: supplied[name] for name in self.schedule.operations}
        self._box_format = check_box_format(bbox_format)
        self._label_fields = [label_fields] if isinstance(label_fields, str) else label_fields
        if seed is None:
            seed = int(torch.randint(1 << 62, (), device="cpu"))
        self._seed = whole_number("seed", seed, 0, _MAX_SEED)
        self._colours = Colours.checked(fill, mean, std, dtype)
        self._flatten = flatten
        if not isinstance(mask_fill, Real):
            raise PBAError(f"mask_fill must be one number, not {brief(mask_fill)}.")
        self._mask_fill: float = mask_fill
        if not isinstance(min_visibility, Real) or not 0 <= float(min_visibility) <= 1:
            raise PBAError(f"min_visibility must be from 0 to 1, not {brief(min_visibility)}.")
        self._min_visibility: float = min_visibility
        if any(policy.mosaic for _, policy in self.schedule.stages):
            warnings.warn(
                "This schedule has mosaics, but Augment never mixes images. Call "
                "pba.mosaic(images, targets, augment.policy.mosaic) after it.",
                stacklevel=2,
            )
        self._clock: Clock = Clock()
        self._rank: int = _distributed_rank()
        self._stream: PlanStream = PlanStream([], ())
        self._stream_clock: list[int] = []

    def set_epoch(self, epoch: int, epochs: int | None = None) -> None:
        """Move to `epoch`, counted from 0, of a run of `epochs`, over which the stages stretch."""
        if epochs is None and self._needs_clock():
            epochs = self._clock.read()[1]
            if not epochs:
                raise PBAError(
                    f"The schedule has stages over {self.schedule.epochs} epochs, which are "
                    "stretched over your run. Give its length: set_epoch(epoch, epochs=...)."
                )
        if epochs is not None:
            epochs = whole_number("epochs", epochs, 1, MAX_EPOCHS)
        epoch = whole_number("epoch", epoch, 0, (epochs or MAX_EPOCHS) - 1)
        self._clock.set(epoch, epochs or 0)
        self._rank = _distributed_rank()

    @property
    def policy(self) -> Policy:
        """The schedule's policy at the current epoch."""
        return self.schedule.at(*self._place_in_schedule())

    def forward(
        self,
        images: Any = None,
        /,
        *others: Any,
        sizes: Any = None,
        masks: Any = None,
        boxes: Any = None,
        keypoints: Any = None,
        **keywords: Any,
    ) -> Any:
        """Return what was given, in this order, with the targets moved along with their images.

        `sizes` is the (height, width) of each image in a batch padded at bottom and right. It may
        also stand second, and is not returned. `boxes` are XYXY, and `keypoints` XY, in pixels.
        Targets may also be tv_tensors anywhere in the arguments; all else there passes through.

        With `image=` or `images=`, it takes and returns what albumentations does. The frames of
        `images=`, or of a `tv_tensors.Video`, share one draw.
        """
        named = {"masks": masks, "boxes": boxes, "keypoints": keypoints}
        if images is None or keywords:
            is_named = "image" in keywords or "images" in keywords
            if images is not None or not is_named or boxes is not None or sizes is not None:
                unknown = keywords.keys() - {"image", "images"} if images is not None else ()
                raise PBAError(
                    "".join(f"Augment does not know {name}=. " for name in sorted(unknown))
                    + "Give the images first, with masks=, boxes= or keypoints=. Or, as to "
                    "albumentations, give image=, with mask=, bboxes= or keypoints=."
                )
            if masks is not None or keypoints is not None:
                keywords |= _given(named)
            return call_as_albumentations(
                self._by_name, keywords, self._box_format, self._label_fields
            )
        if not self.training and is_tracing() and type(images) is not list:
            is_alone = not others and not _given(named)
            if is_alone and isinstance(images, Tensor) and images.ndim == 4:
                return self._only_normalised(images)
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            raise PBAError("Augment can be exported only in eval() mode, for one NCHW tensor.")
        if torch.compiler.is_compiling():  # as a decorator, this would add seconds to the import
            return torch.compiler.disable(self.forward)(images, *others, sizes=sizes, **named)
        if not others and sizes is None and keypoints is None:
            result = self._forward_fast(images, masks, boxes)
            if result is not None:
                return result

        named = _given(named)
        is_idle = not self.training and self._colours.dtype == torch.uint8
        if not others and not named:
            if is_idle:
                return images
            if is_list_of_samples(images):
                return type(images)(self.forward(sample, sizes=sizes) for sample in images)
        lenient = isinstance(images, Batch) and not any(
            policy.moves_pixels for _, policy in self.schedule.stages
        )
        call = Call((images, *others), named, sizes, lenient)
        if is_idle:
            return call.unchanged()
        return call.apply(self._step_clip if call.is_clip else self._step)

    def _by_name(self, image: Any, targets: dict[str, Any], is_clip: bool) -> Any:
        if not is_clip:
            return self.forward(image, **targets)
        return Call((image,), targets, is_clip=True).apply(self._step_clip)

    def _only_normalised(self, images: Tensor) -> Tensor:
        """What eval() mode does, in steps that a tracer can record."""
        if self._colours.dtype == torch.uint8:
            return images
        self._check_range(images)
        return normalise(image_forms.in_a_known_range(images), self._colours)

    def _forward_fast(self, image: Any, mask: Any, boxes: Any) -> Any:
        """None if the fast path is not for this call."""
        if mask is None and boxes is None and fast_path.is_plain_batch(image):
            return self._step(image, None, ())[0]
        if not self.training or self._operations or not backends.is_numba_checked():
            return None
        single = fast_path.parse_single(image, mask, boxes)
        if single is None:
            return None
        self._check_clock()
        results = apply_to_single(
            single, self._current_stream(), self._colours, self._mask_fill, self._min_visibility
        )
        if results is None:
            return None
        return fast_path.as_given(results, image, mask, boxes)

    def _step(
        self, images: Tensor, sizes: Tensor | None, targets: Sequence[Target]
    ) -> tuple[Tensor, list[Tensor]]:
        count = images.shape[0]
        self._check_range(images)
        if not self.training or not count:
            return normalise(images, self._colours), [target.tensor for target in targets]
        if images.is_cuda and torch.cuda.is_current_stream_capturing():
            raise PBAError("A CUDA graph would replay the same draws. Call Augment outside it.")
        self._check_clock()
        if not is_picture(images) and self.schedule.rgb_needs:
            self._do_without_rgb(images)
        if targets:
            check_coordinates(targets)
            for operation in self._operations.values():
                operation.refuse_if_it_moves()
        inputs = Inputs(images, self._current_stream().take(count), self._colours, sizes)
        return apply_with_targets(inputs, targets, self._mask_fill, self._min_visibility)

    def _check_range(self, images: Tensor) -> None:
        """Grey or RGB floats beyond 0 to 1 are mostly a slip. Other bands have their own units."""
        if images.is_floating_point() and is_picture(images):
            check_range(images)

    def _do_without_rgb(self, images: Tensor) -> None:
        """The colour knobs of the named policies leave other bands alone."""
        what = "volumes" if images.ndim == 5 else f"images of {images.shape[1]} bands"
        names = (name for name in NAMED_POLICIES if Schedule.load(name) == self.schedule)
        warnings.warn(lack_of_rgb(self.schedule, what, next(names, None)), stacklevel=2)

    def _step_clip(
        self, frames: Tensor, sizes: Tensor | None, targets: Sequence[Target]
    ) -> tuple[Tensor, list[Tensor]]:
        stream = self._current_stream()
        start = stream.position
        first, moved = self._step(frames[:1], None, targets)
        coordinates = [target for target in targets if target.kind != "masks"]  # so none reflects
        results = [first]
        for frame in frames[1:]:
            stream.position = start
            results.append(self._step(frame[None], None, coordinates)[0])
        return torch.cat(results), moved

    def _needs_clock(self) -> bool:
        return len(self.schedule.stages) > 1 and not self._flatten

    def _check_clock(self) -> None:
        if self._needs_clock() and not self._clock.read()[1]:
            raise PBAError(
                f"The schedule has {len(self.schedule.stages)} stages. Call set_epoch(epoch, "
                "epochs=...) before the first image and before each epoch, or give flatten=True."
            )

    def _place_in_schedule(self) -> tuple[int, int]:
        epoch, epochs = self._clock.read()
        epochs = epochs or self.schedule.epochs
        return min(epoch, epochs - 1), epochs

    def _current_stream(self) -> PlanStream:
        clock = self._clock.read()
        worker = get_worker_info()
        if _HAS_DISTRIBUTED and torch.distributed.is_initialized():
            self._rank = torch.distributed.get_rank()
        key: tuple[int, ...] = (self._seed, clock[0], self._rank)
        if worker:
            # Its seed is new whenever workers restart, so draws move on without set_epoch too.
            key += (worker.id, worker.seed)
        if key != self._stream.key or clock != self._stream_clock:
            mixture = mixture_at(self.schedule, *self._place_in_schedule(), self._flatten)
            position = self._stream.position if key == self._stream.key else 0
            self._stream = PlanStream(mixture, key, position, self._operations)
            self._stream_clock = clock
        return self._stream

    def get_extra_state(self) -> Tensor:
        """A tensor, so that safetensors and weights_only loading take the state dict."""
        seed_halves = divmod(self._seed, 1 << 32)
        return torch.tensor([*seed_halves, *self._clock.read(), self._current_stream().position])

    def set_extra_state(self, state: Tensor) -> None:
        """An average of checkpoints holds floats, and any whole numbers near them will do."""
        numbers = state.double().nan_to_num(0, 0, 0).round().clamp(min=0).long()
        seed_high, seed_low, epoch, epochs, position = numbers.tolist()
        self._seed = (seed_high << 32 | seed_low) % (_MAX_SEED + 1)
        if not epochs and (epoch or position):  # it ran for the schedule's own length
            epochs = self.schedule.epochs
        self._clock.set(epoch, epochs)
        self._current_stream().position = position

    def __getstate__(self) -> dict[str, Any]:
        """Plain settings and the position, so that a stored pickle outlives the engine's layout."""
        return {
            **self.__dict__,
            "_colours": asdict(self._colours),
            "_operations": [operation.given for operation in self._operations.values()],
            "_clock": self._clock.state(),
            "_stream": (self._stream.key, self._stream.position),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = old_pickles.upgraded(state)
        super().__setstate__(state)
        self._colours = Colours(**state["_colours"])
        self._operations = own_operations(state["_operations"])
        self._clock = Clock.from_state(state["_clock"])
        self._stream = PlanStream([], *state["_stream"])
        self._stream_clock = []

    def extra_repr(self) -> str:
        return f"stages={len(self.schedule.stages)}, seed={self._seed}"


def _given(named: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if value is not None}


def _distributed_rank() -> int:
    if _HAS_DISTRIBUTED and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK", "0"))
