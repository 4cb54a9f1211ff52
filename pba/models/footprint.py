"""What a network costs in work and memory, measured on one small batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_SLACK = 1.15  # for kernels that keep more than those of the CPU
_KEPT_OUTPUTS = 2  # by the loss: the logits, and their log-softmax
_LIVE_TENSORS = 3.5  # of the largest size, that exist at once while a layer works


class Footprint(NamedTuple):
    multiplications: float  # for one image, forwards
    activation_bytes: float  # kept for the backward pass of one image, in float32
    largest_bytes: float  # of any one of those tensors
    parameter_bytes: int
    has_batch_norm: bool
    is_channels_last: bool = True  # faster, but a model that calls `.view` cannot take it
    head: str | None = None  # the linear layer that gives each image's outputs, if one does
    has_huge_output: bool = False  # as for masks of many classes

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.is_channels_last else torch.contiguous_format

    def eval_batch_size(self, batch_size: int, is_on_cpu: bool) -> int:
        """The batch size for scoring, which is larger than training's unless the output is huge."""
        if self.has_huge_output:
            return batch_size
        return batch_size * (2 if is_on_cpu else 4)

    def training_bytes(self, batch_size: int, eval_batch_size: int) -> float:
        """An upper estimate, in float32. A CUDA graph keeps the step's memory during evaluation, so
        the two add up. Weights exist six times: gradient, moments, average, spare.
        """
        passing = _LIVE_TENSORS * self.largest_bytes
        step = batch_size * (_SLACK * self.activation_bytes + passing)
        return step + eval_batch_size * passing + 6 * self.parameter_bytes


def laid_out(model: nn.Module, layout: torch.memory_format) -> nn.Module:
    for tensor in model.parameters():
        if tensor.ndim == 4:
            tensor.data = tensor.data.to(memory_format=layout)
    return model


def measure(
    model: nn.Module, run: Callable[[nn.Module], Tensor], scale: float, layout: torch.memory_format
) -> tuple[Footprint, Tensor]:
    """Returns the footprint, and what `run` gave. `scale` turns the run's cost into one image's."""
    multiplications = []
    saved = {}
    linear = {}

    def count(module: Any, _inputs: Any, output: Tensor) -> None:
        multiplications.append(output.numel() * module.weight[0].numel())
        if isinstance(module, nn.Linear) and output.ndim == 2:
            linear[module] = output

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    model = laid_out(model, layout)
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.register_forward_hook(count)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        output = run(model)
    for parameter in model.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    heads = (name for name, module in model.named_modules() if linear.get(module) is output)
    footprint = Footprint(
        multiplications=max(1, sum(multiplications)) * scale,
        activation_bytes=(sum(saved.values()) + _KEPT_OUTPUTS * output.nbytes) * scale,
        largest_bytes=max([*saved.values(), output.nbytes]) * scale,
        parameter_bytes=sum(parameter.nbytes for parameter in model.parameters()),
        has_batch_norm=any(isinstance(module, nn.BatchNorm2d) for module in model.modules()),
        is_channels_last=layout == torch.channels_last,
        head=next(heads, None),
        has_huge_output=output.nbytes > sum(saved.values()),
    )
    return footprint, output
