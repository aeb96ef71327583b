"""What is left to try when tuning has nothing more to give."""

from __future__ import annotations

from warpsight.diagnose.bound import BUSY, limiting_load
from warpsight.diagnose.facts import Facts

_FUSE = "fuse it with the kernels before and after"
_BY_UNIT = {
    "dram": ("move fewer bytes", _FUSE, "store the data in lower precision"),
    "l2": ("reuse more in shared memory and registers (larger tiles)", "store the data in lower precision", _FUSE),
    "l1": (
        "reuse more in registers (several outputs a thread)",
        "use wider loads",
        "store the data in lower precision",
    ),
    "tensor": ("use lower precision or sparsity", "do fewer FLOPs", "fuse the epilogue"),
    "compute": ("do less arithmetic", "use lower precision (half2, tensor cores)", _FUSE),
}
_SHORT_LAUNCH = ("batch more work into one launch", _FUSE, "replay the launches as a CUDA graph")


def levers_of(facts: Facts) -> tuple[str, ...]:
    if facts.is_short and facts.is_kernel:
        return _SHORT_LAUNCH
    top = limiting_load(facts)
    if top is None or top.share < BUSY:
        return ()
    return _BY_UNIT.get(top.unit) or _BY_UNIT.get(top.side, _BY_UNIT["dram"])
