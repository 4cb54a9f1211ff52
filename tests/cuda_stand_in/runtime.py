"""Makes this process believe that it has one GPU. There is no way back, so use a process for it."""

import ctypes
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import timm
import torch
from torch.utils._python_dispatch import _disable_current_modes

from cuda_stand_in.tensors import GPU, CudaTensor, Graph, card, on_host
from pba.augment.engine import backends
from pba.augment.engine.backends import reference
from pba.augment.engine.backends import triton as launcher
from pba.training import machine

_TENSOR_ARGUMENTS = 10  # of the Triton kernel, before its whole numbers
_kept_alive = []


def install():
    torch.set_num_threads(1)
    _replace_cuda()
    _satisfy_autograd()
    _replace_the_triton_kernel()
    _use_random_weights()
    backends._chosen[backends.CPU] = backends.REFERENCE  # Numba is tested elsewhere
    machine._probed_gpus = _the_card


def _the_card():
    return (machine.GPU(0, "stand-in", 15e9, 16e9, 86 if card.has_bfloat16 else 75),)


@contextmanager
def _capture(graph, stream):
    card.capturing = graph
    try:
        yield
    finally:
        card.capturing = None


def _replace_cuda():
    cuda = torch.cuda
    for name in ("_lazy_init", "manual_seed", "get_rng_state", "set_rng_state"):
        setattr(cuda, name, lambda *_, **__: None)
    cuda.is_available = lambda: True
    cuda.device_count = lambda: 1
    cuda.current_device = lambda: 0
    cuda.device = nullcontext
    cuda.is_bf16_supported = lambda **_: card.has_bfloat16
    cuda.Stream = MagicMock
    card.stream = MagicMock()
    cuda.current_stream = lambda device=None: card.stream
    cuda.set_stream = lambda stream: setattr(card, "stream", stream)
    cuda.default_generators = [MagicMock()]
    cuda.get_sync_debug_mode = lambda: card.sync_debug_mode
    cuda.set_sync_debug_mode = lambda mode: setattr(card, "sync_debug_mode", mode)
    cuda.CUDAGraph = Graph
    cuda.graph = _capture
    cuda.is_current_stream_capturing = lambda: card.capturing is not None

    torch._C._ensureCUDADeviceGuardSet()
    torch.backends.cudnn.enabled = False
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.Tensor.pin_memory = torch.Tensor.clone
    torch.tensor = _by_way_of_the_host(torch.tensor)
    torch.as_tensor = _by_way_of_the_host(torch.as_tensor)


def _by_way_of_the_host(make):
    def made(*args, device=None, **kwargs):
        if device is not None and torch.device(device).type == "cuda":
            return make(*args, **kwargs).to(GPU)
        return make(*args, device=device, **kwargs)

    return made


def _satisfy_autograd():
    """It asks the driver for a context, in C++. So torch's CUDA hooks get a copy of their table of
    virtual methods, in which `hasPrimaryContext` says yes. Its place is that in torch 2.14.
    """
    header, place, length = 2, 4, 100  # in pointers
    width = ctypes.sizeof(ctypes.c_void_p)
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    get_hooks = library._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.c_void_p
    table_pointer = ctypes.c_void_p.from_address(get_hooks())

    original = ctypes.string_at(table_pointer.value - header * width, length * width)
    table = (ctypes.c_void_p * length).from_buffer_copy(original)
    says_yes = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int8)(lambda *_: True)
    table[header + place] = ctypes.cast(says_yes, ctypes.c_void_p)
    table_pointer.value = ctypes.addressof(table) + header * width
    _kept_alive.extend([table, says_yes])
    torch.autograd.set_multithreading_enabled(False)


def _replace_the_triton_kernel():
    """The real launcher runs and has its arguments checked. The pixels are the reference's."""
    launch = launcher.apply

    def apply(inputs):
        launcher.augment_kernel = kernel = MagicMock()
        outputs = launch(inputs)
        (grid,) = kernel.__getitem__.call_args.args
        _check_launch(grid, kernel[grid].call_args.args)
        card.launches += 1
        with _disable_current_modes():
            wanted = reference.apply(inputs._make(map(on_host, inputs)))
            for output, values in zip(outputs, wanted, strict=True):
                if output is not None:
                    on_host(output).copy_(values)
        return outputs

    launcher.apply = apply


def _check_launch(grid, arguments):
    tensors = arguments[:_TENSOR_ARGUMENTS]
    numbers = arguments[_TENSOR_ARGUMENTS:]
    images, _, _, out, _, scratch, plan, transforms, tables, constants = tensors
    assert all(isinstance(tensor, CudaTensor) for tensor in tensors)
    assert all(type(number) is int for number in (*grid, *numbers))
    assert all(tensor.is_contiguous() for tensor in (scratch, plan, transforms, tables, constants))
    assert plan.dtype == transforms.dtype == torch.float64
    assert constants.dtype == torch.float32
    assert images.stride() == out.stride()
    assert numbers[0] + grid[0] <= len(plan)


def _use_random_weights():
    create = timm.create_model
    timm.create_model = lambda name, pretrained=False, **options: create(name, **options)
    timm.layers.set_fused_attn(False)
