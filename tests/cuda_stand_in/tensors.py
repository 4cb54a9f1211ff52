"""Tensors that claim to lie on cuda:0, and keep real values in host memory.

What a GPU refuses is refused here: two devices in one operation, and any wait for the device while
a graph is captured or torch's sync debug mode is on.
"""

from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)
CPU = torch.device("cpu")

# Their result's value or shape must reach the host.
SYNCHRONISING = {
    "_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2",
    "unique_consecutive", "repeat_interleave", "_ctc_loss",
}  # fmt: skip
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
PRODUCTS = {"convolution", "convolution_backward", "mm", "addmm", "bmm"}


@dataclass
class Card:
    has_bfloat16: bool = True
    sync_debug_mode: int | str = 0
    stream: object = None
    capturing: "Graph | None" = None
    replays: int = 0
    launches: int = 0


card = Card()


class CudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        return cls._make_subclass(cls, values, dispatch_device=True, device_for_backend_keys=GPU)

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    # torch does these otherwise for a subclass.
    def as_subclass(self, _):
        return self

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.item(), spec)

    def __repr__(self):
        return f"CudaTensor of shape {tuple(self.shape)}"


class Factories(TorchDispatchMode):
    """Sees the operations that have no CudaTensor among their arguments, such as `zeros`."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class Graph:
    """As a CUDA graph does, it repeats operations on the same memory, and none of the Python."""

    def __init__(self):
        self.recorded = []

    def replay(self):
        card.replays += 1
        with _disable_current_modes(), torch.no_grad():
            for operator, args, kwargs, outputs in self.recorded:
                again = _compute(operator, args, kwargs)
                for output, values in zip(_tensors_in(outputs), _tensors_in(again), strict=True):
                    if output.data_ptr() != values.data_ptr():
                        output.data.copy_(values)


def on_host(value):
    """A view of the same memory."""
    if not isinstance(value, CudaTensor):
        return value
    layout = value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype).set_(value.untyped_storage(), *layout)


def dispatch(operator, args, kwargs):
    name = operator.overloadpacket.__name__
    if operator is torch.ops.prim.device.default:
        return GPU if _is_cuda(args[0]) else CPU
    if name in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"):
        return False

    reads_cuda = any(map(_is_cuda, _tensors_in((args, kwargs))))
    writes_cuda = reads_cuda
    if kwargs.get("device"):
        writes_cuda = kwargs["device"].type == "cuda"
        kwargs = {**kwargs, "device": CPU}
    if name == "copy_":
        writes_cuda = _is_cuda(args[0])
    if not reads_cuda and not writes_cuda:
        return operator(*args, **kwargs)
    _check(name, args, kwargs, reads_cuda, writes_cuda)

    host_args, host_kwargs = tree_map(on_host, (args, kwargs))
    outputs = _compute(operator, host_args, host_kwargs)
    if card.capturing:
        card.capturing.recorded.append((operator, host_args, host_kwargs, outputs))

    changed = {}  # an operation in place returns the very tensor that it was given
    if operator._schema.is_mutable:
        changed = dict(zip(map(id, _tensors_in(host_args)), _tensors_in(args), strict=True))

    def placed(output):
        if id(output) in changed:
            return changed[id(output)]
        return CudaTensor(output) if torch.is_tensor(output) and writes_cuda else output

    return tree_map(placed, outputs)


def _check(name, args, kwargs, reads_cuda, writes_cuda):
    # A scalar may lie on the host.
    on_the_host = [t for t in _tensors_in((args, kwargs)) if t.ndim and not _is_cuda(t)]
    if name.startswith("_ctc_loss"):  # and so may its lengths
        on_the_host = [t for t in on_the_host if t.ndim > 1 or t.is_floating_point()]

    if name in ("copy_", "_to_copy"):
        source = args[1] if name == "copy_" else args[0]
        is_awaited = card.capturing or not kwargs.get("non_blocking")
        if _is_cuda(source) != writes_cuda and is_awaited:
            _synchronise("a copy between the host and the device")
    elif name in INDEXING:
        if not _is_cuda(args[0]):
            raise RuntimeError("A tensor on the host is indexed from the device.")
        if on_the_host or any(index.dtype == torch.bool for index in _tensors_in(args[1])):
            _synchronise("indexing by a mask, or from the host")
    elif reads_cuda and on_the_host and name != "_has_compatible_shallow_copy_type":
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")

    if name in SYNCHRONISING:
        _synchronise(name)
    if name.startswith(("_fused_sgd", "_fused_adam")):
        for weights_gradient_and_state in zip(*args[:3], strict=True):
            if len(set(map(_layout, weights_gradient_and_state))) > 1:
                raise RuntimeError("A fused optimiser needs one type and one layout.")


def _synchronise(cause):
    if card.capturing or card.sync_debug_mode:
        raise RuntimeError(f"called a synchronizing CUDA operation: {cause}")


def _compute(operator, args, kwargs):
    """On the host, which lacks some operations in half precision and is slow at others."""
    name = operator.overloadpacket.__name__
    if name in ("_softmax", "_log_softmax") and args[2]:  # from half to float
        return operator(args[0].float(), args[1], False)
    if name in ("_softmax_backward_data", "_log_softmax_backward_data"):
        return operator(*args[:3], args[1].dtype).to(args[3])
    if name in PRODUCTS and args[0].element_size() == 2:
        dtype = args[0].dtype
        if any(tensor.dtype != dtype for tensor in _tensors_in(args)):
            raise RuntimeError(f"{name} is given two types.")
        return _cast(operator(*_cast(args, torch.float32), **kwargs), dtype)
    return operator(*args, **kwargs)


def _cast(values, dtype):
    return tree_map(lambda value: value.to(dtype) if torch.is_tensor(value) else value, values)


def _layout(tensor):
    strides = [step for step, side in zip(tensor.stride(), tensor.shape, strict=True) if side > 1]
    return tensor.dtype, *strides


def _tensors_in(values):
    return [value for value in tree_leaves(values) if torch.is_tensor(value)]


def _is_cuda(value):
    return isinstance(value, CudaTensor)
