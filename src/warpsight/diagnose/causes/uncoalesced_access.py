"""Global accesses that touch more 32-byte sectors than their data fills."""

from __future__ import annotations

from warpsight.diagnose import places, stalls
from warpsight.diagnose.facts import DRAM_BYTES, Facts
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load
from warpsight.diagnose.savings import busy_part
from warpsight.metrics import Lookup
from warpsight.metrics.derived import SECTOR_BYTES
from warpsight.wording import count, figure

SECTORS = "memory_l2_theoretical_sectors_global"
_IDEAL = "memory_l2_theoretical_sectors_global_ideal"
_LOCAL = "memory_l2_theoretical_sectors_local"
_BY_OPERATION = tuple(
    (
        f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum",
        f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum",
        f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct",
    )
    for op in ("ld", "st")
)
# A warp needs 4 sectors for 32-bit words, and 16 for the widest access of most chips.
_WORD_SECTORS, _WIDEST_SECTORS = 4, 16
# Misalignment alone costs a fifth sector for every four.
_TOLERATED = 1.3

_FIX = Fix(
    "Make neighbouring threads touch neighbouring addresses: put threadIdx.x on the contiguous dimension, "
    "store structures as separate arrays, or stage the strided side through shared memory.",
    triton="Put the unit stride on the block's last axis and make it a constant, so that Triton can vectorize; "
    "transpose inside the kernel with tl.trans, or make the tensor contiguous first.",
    cute="Make the TiledCopy's thread layout run along the tensor's stride-1 mode, with 128 bits a thread.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    actual, ideal = _sectors(facts, read)
    if not ideal or actual <= _TOLERATED * ideal:
        return None
    local = read.peek(_LOCAL) or 0
    kept = (ideal + local) / (actual + local)
    relief = {"l1": 1 - (1 - kept) * (1 - facts.shared_part), "l2": kept, "memory": kept}
    # DRAM gains only what it moves beyond the data itself; the caches often absorb the rest.
    if moved := read.peek(DRAM_BYTES):
        relief["dram"] = min((ideal + local) * SECTOR_BYTES / moved, 1.0)
    pressure = cite_load(facts, read, "l1", "l2", "dram")
    waiting = facts.stalls.share(*stalls.MEMORY) if facts.stalls else 0.0
    return Suspect(
        f"Global accesses touch {figure(round(actual / ideal, 1))} times the sectors that their data needs "
        f"({count(actual)} for {count(ideal)}).",
        _FIX,
        # While no unit is under pressure, the extra sectors travel side by side and add little to a wait.
        cost=(1 - kept) * max(busy_part(pressure), waiting * 0.6),
        relief=relief,
        place=lambda: places.excess(read, SECTORS, _IDEAL),
        explains=("exposed_latency", "barrier_wait"),
    )


def _sectors(facts: Facts, read: Lookup) -> tuple[float, float]:
    """Sectors touched and sectors needed."""
    if read.peek(SECTORS) is not None and read.peek(_IDEAL) is not None:
        return read.get(SECTORS) or 0, read.get(_IDEAL) or 0
    actual = ideal = 0.0
    counted = doubtful = False
    for sectors_name, requests_name, used_name in _BY_OPERATION:
        sectors, requests = read.get(sectors_name), read.get(requests_name)
        if sectors is None or requests is None:
            continue
        counted = True
        actual += sectors
        # ncu counts the sectors of cp.async but not its bytes, so their use reads as low as zero.
        is_understated = not read.peek(used_name) or (sectors_name.endswith("ld.sum") and facts.mix.share("LDGSTS"))
        used = None if is_understated else read.get(used_name)
        if sectors <= _TOLERATED * _WORD_SECTORS * requests:
            ideal += sectors
        elif used is not None:
            ideal += max(sectors * min(used / 100, 1), requests)
        else:
            doubtful = True
            ideal += min(sectors, _WIDEST_SECTORS * requests)
    if not counted or (doubtful and actual <= _TOLERATED * ideal):
        raise Missing(SECTORS, _IDEAL)
    return actual, ideal


CAUSE = Cause(
    "uncoalesced_access",
    "Uncoalesced global access",
    "The lanes of a warp touch scattered addresses, so each access moves 32-byte sectors that are mostly unused.",
    _FIX.cuda,
    _check,
    (SECTORS, _IDEAL, _LOCAL, *(name for names in _BY_OPERATION for name in names)),
    ("SourceCounters",),
    is_defect=True,
)
