"""Full float32, which a GPU from Ampere on would otherwise cut to TF32's ten bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def without_tf32() -> Iterator[None]:
    # torch has two sets of switches, and refuses to read the older once they disagree.
    backends: Any = torch.backends
    newer = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    before = [each.fp32_precision for each in newer]
    backends.cudnn.allow_tf32 = False
    backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        backends.cudnn.allow_tf32 = before[0] == "tf32"
        backends.cuda.matmul.allow_tf32 = before[2] == "tf32"
        for each, precision in zip(newer, before, strict=True):
            each.fp32_precision = precision
