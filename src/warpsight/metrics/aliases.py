"""One quantity under several names: the table of renames between chips and ncu versions."""

from __future__ import annotations

from functools import cache

from warpsight.metrics import names as m

# Counters that were renamed. The roll-up and suffix carry over.
_COUNTERS = (
    # Ada adds `_v2`; Blackwell moves the operation types to sub-pipes.
    ("sm__pipe_tensor_cycles_active", "sm__pipe_tensor_cycles_active_v2"),
    *(
        (
            f"sm__pipe_tensor_op_{op}_cycles_active",
            f"sm__pipe_tensor_op_{op}_cycles_active_v2",
            f"sm__pipe_tensor_subpipe_{op}_cycles_active",
        )
        for op in ("hmma", "imma", "dmma")
    ),
    (
        "sm__inst_executed_pipe_tensor_op_hmma",
        "sm__inst_executed_pipe_tensor_op_hmma_v2",
        "sm__inst_executed_pipe_tensor_subpipe_hmma",
    ),
    # gb202 inserts `op_`.
    *((f"dram__{what}_{way}", f"dram__{what}_op_{way}") for what in ("bytes", "sectors") for way in ("read", "write")),
    ("gpu__dram_throughput", "dram__throughput"),
    ("smsp__sass_inst_executed_op_local_ld", "smsp__inst_executed_op_local_ld"),
    ("smsp__sass_inst_executed_op_local_st", "smsp__inst_executed_op_local_st"),
)

# Whole names. Those without a roll-up are from before Volta.
_NAMES = (
    (m.DURATION, "gpu__time_duration.avg", "gpu__time_duration"),
    (m.CYCLES, "gpc__elapsed_cycles_max", "sm__cycles_elapsed.max"),
    (m.SM_CLOCK, "sm__cycles_elapsed.avg.per_second", "gpc__frequency"),
    (m.DRAM_CLOCK, "dram__frequency"),
    (m.COMPUTE, "sm__sol_pct"),
    (m.MEMORY, "gpu__compute_memory_sol_pct"),
    (m.DRAM, "fbpa__sol_pct"),
    (m.L2, "ltc__sol_pct"),
    (m.L1, "tex__sol_pct"),
    (m.OCCUPANCY, "sm__active_warps_avg_per_active_cycle_pct"),
    ("sm__warps_active.avg.per_cycle_active", "sm__active_warps_avg_per_active_cycle"),
    (m.SM_COUNT, "device__attribute_multiprocessor_count"),
    (m.INSTRUCTIONS, "sm__inst_executed.sum", "inst_executed"),
    (m.ISSUE_ACTIVE, "sm__issue_active" + m.ACTIVE, "sm__inst_issued" + m.ACTIVE),
    *((m.stall(reason), f"smsp__average_warps_issue_stalled_{reason}") for reason in m.STALL_REASONS),
)

_BY_COUNTER = {counter: family for family in _COUNTERS for counter in family}
_BY_NAME = {name: family for family in _NAMES for name in family}


@cache
def spellings(name: str) -> tuple[str, ...]:
    """`name` first, then its names on other chips and versions."""
    counter, dot, suffix = name.partition(".")
    renamed = (other + dot + suffix for other in _BY_COUNTER.get(counter, ()))
    return tuple(dict.fromkeys((name, *renamed, *_BY_NAME.get(name, ()))))
