"""Compiles the kernel as its launcher would. It needs no GPU, but the interpreter off."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pba.augment.engine.backends.triton import BLOCK, LAUNCH_OPTIONS
from pba.augment.engine.backends.triton.kernel import augment_kernel


def compiled(capability, channels, channels_last, padded, out, masks):
    constants = {
        "CHANNELS": channels,
        "CHANNELS_LAST": channels_last,
        "PADDED": padded,
        "MASKS": masks is not None,
        "NORMALISE": out != "u8",
        "BLOCK": BLOCK,
    }
    pointers = ["u8", "i64" if padded else "u8", masks or "u8", out, masks or out, "u8"]
    pointers += ["fp64", "fp64", "u8", "fp32"]
    types = [f"*{kind}" for kind in pointers] + ["i32"] * 6 + ["constexpr"] * len(constants)
    signature = dict(zip(augment_kernel.arg_names, types, strict=True))
    aligned = {
        (number,): [["tt.divisibility", 16]]
        for number, parameter in enumerate(augment_kernel.params[: len(pointers)])
        if not parameter.do_not_specialize
    }
    source = ASTSource(augment_kernel, signature, constants, aligned)
    return triton.compile(source, GPUTarget("cuda", capability, 32), LAUNCH_OPTIONS)


if __name__ == "__main__":
    for case in [
        (90, 3, False, False, "bf16", None),
        (86, 3, True, True, "u8", "i8"),
        (75, 1, False, True, "fp32", "i64"),
        (120, 3, False, False, "fp16", "i32"),
    ]:
        kernel = compiled(*case)
        assert kernel.asm["cubin"]
        # A load through the read-only cache could miss what an earlier stage wrote.
        assert "ld.global.nc" not in kernel.asm["ptx"]
        print("compiled for", case)
