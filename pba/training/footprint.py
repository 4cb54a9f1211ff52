"""What a network costs, measured by running it once on the CPU."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pba.errors import PBAError
from pba.models.registry import build_model

_IMAGES = 2
# Cost is proportional to area, so larger images are measured at this side and scaled.
_LARGEST_SIDE = 512


class Footprint(NamedTuple):
    multiplications: float  # for one image, forwards
    activation_bytes: float  # kept for the backward pass of one image, in float32
    parameter_bytes: int
    has_batch_norm: bool

    def training_bytes(self, batch_size: int) -> float:
        """An upper estimate. Mixed precision halves the activations, which leaves room for their
        gradients and for workspaces. Weights exist six times: gradient, moments, average, spare.
        """
        return batch_size * self.activation_bytes + 6 * self.parameter_bytes


def measure(name: str, classes: int, size: tuple[int, int], any_size: bool) -> Footprint:
    """Also the place where a model that cannot take these images is found out."""
    shape = (min(size[0], _LARGEST_SIDE), min(size[1], _LARGEST_SIDE)) if any_size else size
    scale = size[0] * size[1] / (shape[0] * shape[1]) / _IMAGES
    multiplications, saved = [], {}

    def count(module: Any, _inputs: Any, output: Tensor) -> None:
        multiplications.append(output.numel() * module.weight[0].numel())

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        model = build_model(name, classes, None if any_size else size)
        for module in model.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.register_forward_hook(count)
        try:
            with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
                logits = model(torch.zeros(_IMAGES, 3, *shape))
        except Exception as error:
            raise PBAError(
                f"--model {name} cannot train on RGB images of {size[0]}x{size[1]}: {error}. "
                "Change --image-size or --model."
            ) from None
    if not isinstance(logits, Tensor) or logits.shape != (_IMAGES, classes):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise PBAError(
            f"--model {name} must give logits of shape (images, {classes}), not {found}."
        )
    for parameter in model.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    return Footprint(
        max(1, sum(multiplications)) * scale,
        sum(saved.values()) * scale,
        sum(parameter.nbytes for parameter in model.parameters()),
        any(isinstance(module, nn.BatchNorm2d) for module in model.modules()),
    )
