"""Atomics that queue on a few addresses, in L2 or in shared memory."""

from __future__ import annotations

from warpsight.diagnose import places
from warpsight.diagnose.facts import Facts
from warpsight.diagnose.loads import PIPES
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load
from warpsight.diagnose.savings import busy_part
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.wording import count, figure, percent

_UNIT_AVG = "lts__d_atomic_input_cycles_active" + m.ELAPSED
_UNIT_MAX = "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed"
_SECTORS = tuple(f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("red", "atom"))
_REQUESTS = tuple(f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in ("red", "atom"))
_SHARED_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum"
_SHARED_INSTRUCTIONS = "smsp__inst_executed_op_shared_atom.sum"
_SPACE, _ACCESS = "memory_type", "memory_access_type"
_GLOBAL_SPACE, _ATOMIC_ACCESS = 4, 8

# Updates of one address wait for each other: a slice that does nothing else shows a third of its peak (H200, fp32).
_SERIAL_PEAK = 1 / 3
# An L2 slice this many times busier than the average has a hot address.
_HOT = 4
# What is left of the atomics once each warp or block combines its own first.
_COMBINED = 0.05
# A compare-and-swap loop runs this many instructions for each attempt.
_LOOP_LENGTH = 6
_SYMPTOMS = ("exposed_latency", "low_occupancy", "barrier_wait", "load_imbalance", "divergence")

_GLOBAL_FIX = Fix(
    "Combine first: reduce within the warp (__shfl_down_sync) or keep a copy of the counters in shared memory, "
    "then issue one atomic for each block.",
    triton="Reduce the block with tl.sum before tl.atomic_add and give each program more elements, or write "
    "partial results and add them in a second kernel.",
)
_SHARED_FIX = Fix("Reduce within the warp (__shfl_down_sync) and let one lane do the atomic, or give each warp a copy.")


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    if read.peek(_UNIT_AVG) is None:
        raise Missing(_UNIT_AVG, _UNIT_MAX)
    return _shared(facts, read) or _global(facts, read)


def _global(facts: Facts, read: Lookup) -> Suspect | None:
    average = (read.peek(_UNIT_AVG) or 0) / 100
    if not average or all(read.peek(name) == 0 for name in _SECTORS):
        return None
    sectors, requests = (sum(read.peek(name) or 0 for name in names) for names in (_SECTORS, _REQUESTS))
    hottest = read.fraction(_UNIT_MAX)
    read.get(_UNIT_AVG)
    if hottest is None and average < 0.5:
        # Even if all of them went to one address, they would take a small part of the time.
        if sectors and sectors < 0.05 * (read.peek(m.CYCLES) or 0):
            return None
        raise Missing(_UNIT_MAX)
    hot = hottest is not None and hottest > _HOT * average
    cost = min((hottest or 0) / _SERIAL_PEAK, 1.0) if hot else busy_part(hottest or average)
    # With an atomic or two for each block, the combining has been done, and a short launch has little else to show.
    combined = 0 < requests <= 2 * (read.peek(m.GRID_SIZE) or 0) and facts.launch_cost > 0.1
    if cost < 0.5 or combined or (facts.uses_tensor_cores and not hot):
        return None
    for name in _SECTORS:
        if read.peek(name):
            read.get(name)
    updates = f"{count(sectors)} global atomic updates" if sectors else "Global atomics"
    if hot:
        summary = (
            f"{updates} queue on a few addresses: the busiest L2 slice does "
            f"{figure(round((hottest or 0) / average))} times the atomic work of the average."
        )
    else:
        summary = f"{updates} keep L2's atomic units {percent(average)} busy."
    return Suspect(
        summary,
        _GLOBAL_FIX,
        cost if hot else cost / 2,
        relief=dict.fromkeys(("l2", "l1"), _COMBINED if hot else 0.5),
        place=lambda: _place(read),
        explains=(*_SYMPTOMS, "uncoalesced_access") if hot else _SYMPTOMS,
    )


def _shared(facts: Facts, read: Lookup) -> Suspect | None:
    wavefronts, cycles, sms = read.peek(_SHARED_WAVEFRONTS), read.peek(m.CYCLES), read.peek(m.SM_COUNT)
    if not (wavefronts and cycles and sms):
        return None
    busy = min(wavefronts / cycles / sms / facts.evenness, 1.0)
    if busy < 0.25:
        return None
    read.get(_SHARED_WAVEFRONTS)
    instructions = read.get(_SHARED_INSTRUCTIONS)
    path = max(cite_load(facts, read, "l1"), busy)
    attempts = facts.mix.cite(read, "ATOMS")
    # A floating-point atomic is a loop of a load, a compare-and-swap and a branch, until every lane has won.
    spins = attempts > 0.05 and all(facts.mix.share(other) > 0.8 * attempts for other in ("LDS", "BRA"))
    if spins:
        kept = max(1 - _LOOP_LENGTH * attempts, 0.1)
        relief, how = dict.fromkeys((*PIPES, "l1", "lsu"), kept), "lanes retry a compare-and-swap until each has won"
    elif instructions and wavefronts > 3 * instructions:
        kept = 1 - busy / path * (1 - 2 * instructions / wavefronts)
        relief, how = {"l1": kept}, f"each takes {figure(round(wavefronts / instructions, 1))} turns"
    else:
        return None
    return Suspect(
        f"Shared-memory atomics collide, and fill {percent(busy)} of the shared data path: {how}.",
        _SHARED_FIX,
        (1 - kept) * busy_part(path),
        relief,
        place=lambda: _place(read),
        explains=(*_SYMPTOMS, "shared_bank_conflicts"),
    )


def _place(read: Lookup) -> dict[int, float]:
    """ncu gives a reduction (an atomic whose result is unused) an address space, but no kind of access."""
    kinds, executed = places.by_address(read, _ACCESS), places.by_address(read, places.EXECUTED)
    return {
        at: executed.get(at, 1)
        for at, space in places.by_address(read, _SPACE).items()
        if kinds.get(at) == _ATOMIC_ACCESS or (at not in kinds and space == _GLOBAL_SPACE)
    }


CAUSE = Cause(
    "atomic_contention",
    "Atomic contention",
    "Many threads update the same few addresses with atomics, and the updates run one after another.",
    _GLOBAL_FIX.cuda,
    _check,
    (_UNIT_AVG, _UNIT_MAX, *_SECTORS, *_REQUESTS, _SHARED_WAVEFRONTS, _SHARED_INSTRUCTIONS, _SPACE, _ACCESS),
    ("SpeedOfLight", "MemoryWorkloadAnalysis_Tables"),
)
