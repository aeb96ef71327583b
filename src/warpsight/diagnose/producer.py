"""Who wrote the kernel, which decides the words of a fix."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warpsight.diagnose.rule import Fix
from warpsight.model import LaunchRecord, Location

_VENDOR = re.compile(
    r"^(nvjet_|cudnn|cublas|nccl|(sm\d+|volta|turing|ampere|hopper)_\w*(gemm|xmma|conv|cudnn))|cutlass3x_sm|cutlass_\d\d_"
)
_TORCH = re.compile(r"\bat::|\bnative::|at6native|pytorch_flash")
_CUTE = re.compile(r"cutlass|\bcute::")
_CALLER = {
    "vendor": "This is a library's kernel: change the call (shapes, alignment, batch, data type). In your own: ",
    "torch": "This is PyTorch's kernel: change the call (contiguous tensors, batches, torch.compile). In your own: ",
}


def worded(fix: Fix, launch: LaunchRecord, lines: Sequence[Location]) -> str:
    """`lines` are any of the kernel's source lines."""
    names = f"{launch.name} {launch.demangled} {launch.mangled}"
    for owner, pattern in (("vendor", _VENDOR), ("torch", _TORCH)):
        if pattern.search(names):
            return _CALLER[owner] + fix.cuda[0].lower() + fix.cuda[1:]
    if _CUTE.search(names):
        return fix.cute or fix.cuda
    if launch.name.startswith("triton_") or _is_python(launch, lines):
        return fix.triton or fix.cuda
    return fix.cuda


def _is_python(launch: LaunchRecord, lines: Sequence[Location]) -> bool:
    """Numba also compiles Python, but mangles its names and is written like CUDA C++."""
    return any(line.file.endswith(".py") for line in lines) and not launch.mangled.startswith("_Z")
