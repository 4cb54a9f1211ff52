"""--weights: a training starts from the user's own file, or from an earlier run's model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from pba.core.errors import PBAError
from pba.core.importing import was_named
from pba.core.log import note
from pba.core.settings import RunConfig
from pba.core.wording import listing
from pba.models.registry import is_custom
from pba.training.model_card import MODEL_FILE, ModelCard

_WRAPPERS = ("", "module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning
_LEAST_FITTING = 0.5  # of the file's numbers, and of the network's


def weights_file(given: str) -> Path:
    path = Path(given)
    if path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        raise PBAError(
            f"--weights: there is no file {path}. Name a safetensors file, or the folder of a "
            "finished train or search."
        )
    return path


def weights_fingerprint(given: str) -> str:
    with weights_file(given).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@dataclass(frozen=True)
class StartWeights:
    path: Path
    tensors: dict[str, Tensor]
    card: ModelCard | None  # if a run made them

    @classmethod
    def read(cls, given: str) -> Self:
        path = weights_file(given)
        try:
            with safe_open(path, "pt") as file:
                header = file.metadata() or {}
            tensors = load_file(path)
        except SafetensorError:
            raise PBAError(
                f"--weights {path} is no safetensors file. Other kinds can run code as they load, "
                "so save yours with safetensors.torch.save_model(model, 'weights.safetensors')."
            ) from None
        return cls(path, tensors, ModelCard.from_header(header, path) if "pba" in header else None)

    def filled_in(self, config: RunConfig) -> RunConfig:
        """What is left open about the network is as the weights had it."""
        card = self.card
        if config.has_own_task:
            return config
        if not config.model and (not card or (is_custom(card.model) and not was_named(card.model))):
            example = f" It was {card.model}." if card else ""
            raise PBAError(f"Say with --model which network --weights {self.path} is of.{example}")
        if not card:
            return config
        config = config.updated(model=config.model or card.model)
        if config.image_size or config.resize or config.patch_size:
            return config
        sizes = {"image_size": card.image_size, "patch_size": card.patch_size}
        return config.updated(**sizes, resize=card.resize)

    def fitting(self, model: nn.Module, name: str) -> dict[str, Tensor]:
        """Those that the network has, by name and shape. The rest are named."""
        wanted = model.state_dict()

        def that_fit(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
            shared = [key for key in wanted if key in tensors]
            return {key: tensors[key] for key in shared if tensors[key].shape == wanted[key].shape}

        spellings = [{k.removeprefix(w): t for k, t in self.tensors.items()} for w in _WRAPPERS]
        # For masks, boxes and text, a published network is the encoder of ours.
        spellings.append({f"encoder.{key}": tensor for key, tensor in self.tensors.items()})
        given = max(spellings, key=lambda tensors: _size(that_fit(tensors)))
        fitting = that_fit(given)
        misfits = _misfits(given, wanted, fitting)
        if _size(fitting) <= _LEAST_FITTING * min(_size(given), _size(wanted)):
            raise PBAError(
                f"--weights {self.path} are not those of {name}. {misfits} Check --model."
            )
        note(f"      {len(fitting)} of the network's {len(wanted)} tensors are from --weights.")
        if misfits:
            note(f"      {misfits}")
        return fitting


def _size(tensors: Mapping[str, Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors.values())


def _misfits(
    given: Mapping[str, Tensor], wanted: Mapping[str, Tensor], fitting: Mapping[str, Tensor]
) -> str:
    kinds = {
        "Of another shape": [
            f"{key} ({_shape(given[key])} for {_shape(wanted[key])})"
            for key in wanted
            if key in given and key not in fitting
        ],
        "Not in the file": [key for key in wanted if key not in given],
        "Not in the network": [key for key in given if key not in wanted],
    }
    return " ".join(f"{words}: {listing(keys)}." for words, keys in kinds.items() if keys)


def _shape(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape))
