"""Checks that the user's own network gives what the task's loss takes, and can be stored."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pba.core.errors import PBAError

# Steps that only rearrange or scale outputs, by the names of their gradients.
_PASSED = (
    "View", "Reshape", "Unsafe", "Squeeze", "Unsqueeze", "Permute", "Transpose", "Clone", "ToCopy",
    "Alias", "Upsample", "Slice", "Select",
)  # fmt: skip
_SQUASHES = {"Softmax": "a softmax", "Sigmoid": "a sigmoid", "LogSigmoid": "a log-sigmoid"}


def refuse_other_state(model: nn.Module, name: str) -> None:
    for key, value in model.state_dict().items():
        if not isinstance(value, Tensor):
            raise PBAError(
                f"The state dict of {name} holds a {type(value).__name__} under {key!r}, but only "
                "tensors can be stored. Let get_extra_state return a tensor."
            )


def refuse_squashed_outputs(
    model: nn.Module, run: Callable[[nn.Module], Tensor], name: str, also: dict[str, str]
) -> None:
    """Some networks squash their outputs in eval mode alone. `also` adds to _SQUASHES."""
    for is_training in (True, False):
        with torch.enable_grad():
            step: Any = run(model.train(is_training)).grad_fn
        while step is not None and step.name().startswith(_PASSED):
            step = step.next_functions[0][0]
        for kind, words in (_SQUASHES | also).items():
            if step is not None and step.name().startswith(f"{kind}Backward"):
                raise PBAError(
                    f"--model {name} ends in {words}. Leave that out: it must give logits, or "
                    "unbounded numbers, since the loss and the predictions add their own."
                )
