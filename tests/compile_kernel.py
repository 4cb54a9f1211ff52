"""Compiles the kernel for an H100. Needs no GPU, but a process without Triton's interpreter."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pba.augment.kernels import augment_kernel
from pba.augment.triton_backend import BLOCK, LAUNCH_OPTIONS

for channels, channels_last, padded, out in [
    (3, False, False, "bf16"),
    (3, True, True, "u8"),
    (1, False, True, "fp32"),
]:
    constants = {
        "CHANNELS": channels,
        "CHANNELS_LAST": channels_last,
        "PADDED": padded,
        "NORMALISE": out != "u8",
        "BLOCK": BLOCK,
    }
    types = ["*u8", "*i64", f"*{out}", "*u8", "*fp64", "*fp64", "*u8", "*fp32"]
    types += ["i32"] * 3 + ["constexpr"] * len(constants)
    signature = dict(zip(augment_kernel.arg_names, types, strict=True))
    source = ASTSource(augment_kernel, signature, constants)
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=LAUNCH_OPTIONS)
    assert kernel.asm["cubin"]
    # A load through the read-only cache could miss what an earlier stage wrote.
    assert "ld.global.nc" not in kernel.asm["ptx"]
    print("compiled for sm_90:", constants)
