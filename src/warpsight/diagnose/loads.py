"""How busy each unit of the GPU was.

ncu's "Compute" and "Memory" percentages are each the maximum of many sub-metrics. A fix relieves some of those and
not others, so they are sorted here into units that fixes act on as a whole.
"""

from __future__ import annotations

from typing import NamedTuple

from warpsight.diagnose.results import Bound, Load
from warpsight.metrics import Lookup
from warpsight.metrics import names as m


class _Unit(NamedTuple):
    label: str
    side: Bound
    counters: tuple[str, ...]


_UNITS = {
    "dram": _Unit("DRAM bandwidth", "dram", ("gpu__dram_throughput",)),
    "l2": _Unit(
        "L2 bandwidth",
        "l2",
        (
            "lts__xbar2lts_cycles_active",
            "lts__lts2xbar_cycles_active",
            "lts__t_sectors",
            "lts__t_tag_requests",
            "lts__d_sectors",
            "lts__d_atomic_input_cycles_active",
        ),
    ),
    "l1": _Unit(
        "the L1/shared data path",
        "l1",
        ("l1tex__data_pipe_lsu_wavefronts", "l1tex__m_l1tex2xbar_req_cycles_active", "l1tex__data_pipe_tex_wavefronts"),
    ),
    "lsu": _Unit("the load/store pipe", "l1", ("sm__inst_executed_pipe_lsu", "l1tex__lsu_writeback_active")),
    "tensor": _Unit("the tensor cores", "compute", ("sm__pipe_tensor_cycles_active", "sm__pipe_tc_cycles_active")),
    "fp64": _Unit("the FP64 pipe", "compute", ("sm__pipe_fp64_cycles_active",)),
    "xu": _Unit("the special-function pipe", "compute", ("sm__inst_executed_pipe_xu",)),
    "fma": _Unit(
        "the FMA pipe",
        "compute",
        ("sm__pipe_fma_cycles_active", "sm__pipe_fmaheavy_cycles_active", "sm__inst_executed_pipe_fp16"),
    ),
    "alu": _Unit("the integer pipe", "compute", ("sm__pipe_alu_cycles_active",)),
    "issue": _Unit("instruction issue", "compute", ("sm__issue_active",)),
    "control": _Unit("the branch and barrier pipe", "compute", ("sm__inst_executed_pipe_adu",)),
}
_METRICS = {unit: tuple(counter + m.ELAPSED for counter in spec.counters) for unit, spec in _UNITS.items()}

READS = (m.COMPUTE, m.MEMORY, m.L1, m.L2, *(metric for metrics in _METRICS.values() for metric in metrics))

PIPES = ("tensor", "fp64", "xu", "fma", "alu", "issue", "control", "sm")
"""The units that execute instructions. `sm` stands for all of them where the report has no breakdown."""
IN_SM = (*PIPES, "l1", "lsu")
_SAME = 0.02


def read_loads(lookup: Lookup) -> tuple[Load, ...]:
    """Busiest first. Without ncu's breakdown, its totals stand in."""
    loads: dict[str, Load] = {}

    def add(unit: str, label: str, side: Bound, name: str, ceiling: float | None = None) -> None:
        value = lookup.peek(name)
        if value is not None and value >= 0:
            share = min(value, value if ceiling is None else ceiling) / 100
            if unit not in loads or share > loads[unit].share:
                loads[unit] = Load(unit, label, side, share, name)

    for unit, spec in _UNITS.items():
        for name in _METRICS[unit]:
            add(unit, spec.label, spec.side, name)
    # A cache's own throughput also counts links that ncu's memory total leaves out, so the total caps it.
    memory = lookup.peek(m.MEMORY)
    for unit, name in (("l2", m.L2), ("l1", m.L1)):
        if unit not in loads or _unexplained(memory, loads, ("dram", "l2", "l1")):
            add(unit, _UNITS[unit].label, _UNITS[unit].side, name, memory)
    if _unexplained(memory, loads, ("dram", "l2", "l1")):
        add("memory", "the memory system", "l1" if "l2" in loads else "unknown", m.MEMORY)
    compute = lookup.peek(m.COMPUTE)
    # The load/store pipe is in both totals. When they are equal, it is the busiest part of each.
    if "lsu" not in loads and compute and memory and abs(compute - memory) < 0.015:
        add("lsu", _UNITS["lsu"].label, "l1", m.COMPUTE)
    elif _unexplained(compute, loads, ("compute",), loads.get("lsu")):
        add("sm", "the SM's pipes", "compute", m.COMPUTE)
    return tuple(sorted(loads.values(), key=lambda load: -load.share))


def _unexplained(
    total: float | None, loads: dict[str, Load], sides: tuple[Bound, ...], also: Load | None = None
) -> bool:
    parts = [load.share for load in loads.values() if load.side in sides or load is also]
    return total is not None and total / 100 > max(parts, default=-1) + _SAME
