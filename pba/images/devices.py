"""Getting tensors onto a device, or into a recorded graph."""

import numpy as np
import torch


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy to `device` without making the host wait for it."""
    tensor = torch.from_numpy(array)
    match device.type:
        case "cpu":
            return tensor
        case "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_tracing() -> bool:
    """Whether a graph is being recorded, as for an export."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()
