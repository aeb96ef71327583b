"""Register spills, and arrays that the compiler could not keep in registers."""

from __future__ import annotations

from warpsight.diagnose import places, stalls
from warpsight.diagnose.facts import DRAM_BYTES, Facts
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load
from warpsight.diagnose.savings import busy_part
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.metrics.derived import SECTOR_BYTES
from warpsight.wording import count, percent

_LOCAL = "memory_l2_theoretical_sectors_local"
_GLOBAL = "memory_l2_theoretical_sectors_global"
_L1_SECTORS = {
    space: tuple(f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum" for op in ("ld", "st"))
    for space in ("local", "global")
}
_SPILLS = ("sass__inst_executed_register_spilling", "derived__local_spilling_requests")
_BULK_BYTES = "l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum"
_LEAST_TRAFFIC = 0.05
_LEAST_INSTRUCTIONS = 0.005

_SPILL_FIX = Fix(
    "Give the compiler more registers (loosen __launch_bounds__ or -maxrregcount), or keep fewer values live: "
    "a smaller tile for each thread, less unrolling.",
    triton="Raise num_warps or shrink the block, so that each thread holds fewer values; loop over a long row.",
    cute="Spread the accumulator over more warps (a larger atom layout) or shrink the tile, until a thread's "
    "fragment fits in its registers.",
)
_ARRAY_FIX = Fix(
    "Index per-thread arrays with constants only (unroll the loops over them), or move them to shared memory.",
    triton=_SPILL_FIX.triton,
    cute="Index register fragments with constants only (range_constexpr, or CUTE_UNROLL in C++).",
)
_EITHER_FIX = _SPILL_FIX._replace(
    cuda="Check `nvcc -Xptxas -v`. For spills, allow more registers or keep fewer values live. For a stack frame "
    "without spills, index per-thread arrays with constants only."
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    local, other = _sectors(read)
    if not local:
        return None
    traffic = local / (local + other)
    instructions = facts.mix.cite(read, "LDL", "STL")
    if traffic < _LEAST_TRAFFIC or (facts.mix.total and instructions < _LEAST_INSTRUCTIONS):
        return None
    spills = next((read.get(name) for name in _SPILLS if read.peek(name) is not None), None)
    registers = read.get(m.REGISTERS)
    # An access at a run-time index also needs its address worked out.
    overhead = min(instructions * (2 if spills == 0 else 1), 0.9)
    remaining = 1 - traffic * (1 - facts.shared_part)
    relief = {"l1": remaining, "lsu": remaining, "l2": 1 - traffic, "memory": 1 - traffic}
    relief |= dict.fromkeys(("issue", "alu", "sm"), 1 - overhead)
    moved = read.peek(DRAM_BYTES)
    relief["dram"] = min(other * SECTOR_BYTES / moved, 1.0) if moved else 1 - traffic
    busy = busy_part(cite_load(facts, read, "l1", "l2", "dram"))
    waiting = traffic * max(busy, facts.stalls.share(*stalls.MEMORY) if facts.stalls else 0.0)

    held = f" at {count(registers)} registers a thread" if registers else ""
    if spills:
        what, fix = f"Registers spill to local memory{held}", _SPILL_FIX
    elif spills == 0:
        what, fix = "A per-thread array lives in local memory, though nothing spills", _ARRAY_FIX
    else:
        what, fix = f"Spills or per-thread arrays live in local memory{held}", _EITHER_FIX
    issued = f" and {percent(instructions)} of the instructions" if instructions else ""
    return Suspect(
        f"{what}: that is {percent(traffic)} of the memory traffic{issued}.",
        fix,
        cost=waiting + (1 - waiting) * overhead,
        relief=relief,
        place=lambda: places.by_address(read, _LOCAL),
        explains=("exposed_latency", "low_occupancy", "barrier_wait"),
    )


def _sectors(read: Lookup) -> tuple[float, float]:
    """Local sectors, and all others."""
    bulk = (read.peek(_BULK_BYTES) or 0) / SECTOR_BYTES
    if read.peek(_LOCAL) is not None and read.peek(_GLOBAL) is not None:
        return read.get(_LOCAL) or 0, (read.get(_GLOBAL) or 0) + bulk
    local, other = ([read.get(name) for name in names] for names in _L1_SECTORS.values())
    if local == [0, 0]:
        return 0, 0
    if None in local or None in other:
        raise Missing(_LOCAL, _GLOBAL)
    return sum(filter(None, local)), sum(filter(None, other)) + bulk


CAUSE = Cause(
    "local_memory",
    "Local memory",
    "Values that should be in registers are kept in per-thread memory, which is as slow as global memory: "
    "the compiler ran out of registers, or an array is indexed at run time.",
    _EITHER_FIX.cuda,
    _check,
    (_LOCAL, _GLOBAL, *_L1_SECTORS["local"], *_L1_SECTORS["global"], *_SPILLS, _BULK_BYTES, m.REGISTERS),
    ("SourceCounters", "InstructionStats"),
    is_defect=True,
)
