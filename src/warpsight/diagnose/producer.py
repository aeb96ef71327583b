"""Who wrote the kernel, which decides the words of a fix."""

from __future__ import annotations

from collections.abc import Sequence

from warpsight.diagnose.rule import Fix
from warpsight.model import LaunchRecord, Location
from warpsight.model.origin import origin_of

_CALLER = {
    "nvidia": "This is a library's kernel: change the call (shapes, alignment, batch, data type). In your own: ",
    "pytorch": "This is PyTorch's kernel: change the call (contiguous tensors, batches, torch.compile). In your own: ",
}


def worded(fix: Fix, launch: LaunchRecord, lines: Sequence[Location]) -> str:
    """`lines` are any of the kernel's source lines."""
    origin = origin_of(launch)
    if origin in _CALLER:
        return _CALLER[origin] + fix.cuda[0].lower() + fix.cuda[1:]
    if origin == "cutlass":
        return fix.cute or fix.cuda
    if launch.name.startswith("triton_") or _is_python(launch, lines):
        return fix.triton or fix.cuda
    return fix.cuda


def _is_python(launch: LaunchRecord, lines: Sequence[Location]) -> bool:
    """Numba also compiles Python, but mangles its names and is written like CUDA C++."""
    return any(line.file.endswith(".py") for line in lines) and not launch.mangled.startswith("_Z")
