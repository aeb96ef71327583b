"""Warps that run with some of their lanes switched off."""

from __future__ import annotations

import math

from warpsight.diagnose import places, stalls
from warpsight.diagnose.facts import Facts
from warpsight.diagnose.loads import PIPES
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load
from warpsight.diagnose.savings import busy_part
from warpsight.hardware import WARP_SIZE
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.wording import count, figure

_ACTIVE = "smsp__thread_inst_executed_per_inst_executed.ratio"
_ENABLED = "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio"
_THREADS = "thread_inst_executed"
_THREADS_ENABLED = "thread_inst_executed_true"
_MOST_LANES = 26
# Bounds checks and range reductions predicate a quarter of the lanes off in healthy code.
_MOST_ENABLED = 20

_FIX = Fix(
    "Give all lanes of a warp the same path: branch on the warp or block index, sort or bucket the work by path "
    "or trip count, or replace short branches with selects.",
    triton="Most lanes are masked off: choose a block size nearer the real extent, or fewer num_warps.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    lanes, per_line = _lanes(read)
    if not 0 < lanes <= _MOST_LANES:
        return None
    kept = lanes / WARP_SIZE
    busy = busy_part(cite_load(facts, read, *PIPES, "lsu"))
    # Where nothing is saturated, each path still adds its own latency to the warp's.
    running = 1 - facts.stalls.share(*stalls.MEMORY, "barrier", "sleeping", "membar") if facts.stalls else 0.0
    summary, fix = (
        f"Branches leave only {figure(round(lanes, 1))} of 32 lanes working in the average instruction.",
        _FIX,
    )
    threads = read.peek(m.BLOCK_SIZE) if facts.is_kernel else None
    if threads and threads / math.ceil(threads / WARP_SIZE) < 1.1 * lanes:
        summary = (
            f"A block of {count(read.get(m.BLOCK_SIZE) or 0)} threads leaves only {figure(lanes)} of 32 lanes working."
        )
        fix, running = Fix("Make the block size a multiple of 32."), 1.0
    return Suspect(
        summary,
        fix,
        (1 - kept) * max(busy, running),
        relief=dict.fromkeys((*PIPES, "lsu"), kept) | {"l1": math.sqrt(kept)},
        place=lambda: places.excess(read, places.EXECUTED, per_line, 1 / WARP_SIZE),
        explains=("exposed_latency", "slow_pipe"),
    )


def _lanes(read: Lookup) -> tuple[float, str]:
    """Lanes at work in the average instruction, and the metric that has them by instruction."""
    active, enabled = read.peek(_ACTIVE), read.peek(_ENABLED)
    if active is None:
        if not read.peek(places.EXECUTED) or read.peek(_THREADS) is None:
            raise Missing(_ACTIVE)
        return (read.get(_THREADS) or 0) / (read.get(places.EXECUTED) or 1), _THREADS
    if active > _MOST_LANES and enabled is not None and enabled <= _MOST_ENABLED:
        return read.get(_ENABLED) or 0, _THREADS_ENABLED
    return read.get(_ACTIVE) or 0, _THREADS


CAUSE = Cause(
    "divergence",
    "Divergent warps",
    "Lanes of one warp take different paths, which run one after another with the other lanes idle.",
    _FIX.cuda,
    _check,
    (_ACTIVE, _ENABLED, _THREADS, _THREADS_ENABLED, places.EXECUTED),
    ("WarpStateStats",),
)
