"""Counters that the details page has no rows for, but quotes exactly in the messages of NVIDIA's rules."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from warpsight.metrics import unit_of
from warpsight.model import Instances, Metric, MetricStore, RuleResult

_EXCESS = re.compile(r"total of (\d{1,19}) excessive (sectors|wavefronts) \(\d+% of the total (\d{1,19}) ")
_CONFLICTS = re.compile(
    r"(\d{1,19}) bank conflicts, which represent .{1,9} of the overall (\d{1,19}) wavefronts for shared (load|store)s"
)
_TOTALS = {"sectors": "memory_l2_theoretical_sectors_global", "wavefronts": "memory_l1_wavefronts_shared"}


def with_quoted(store: MetricStore, rules: Iterable[RuleResult]) -> MetricStore:
    messages = " ".join(" ".join(rule.message for rule in rules).split())
    values, conflicts = {}, 0
    for counted, wavefronts, operation in _CONFLICTS.findall(messages):
        suffix = f"pipe_lsu_mem_shared_op_{'ld' if operation == 'load' else 'st'}.sum"
        values[f"l1tex__data_bank_conflicts_{suffix}"] = int(counted)
        values[f"l1tex__data_{suffix.replace('lsu_', 'lsu_wavefronts_')}"] = int(wavefronts)
        conflicts += int(counted)
    for excess, what, total in _EXCESS.findall(messages):
        # Excess wavefronts alone would pass cp.async's for conflicts: the page does not say which instruction it is.
        if int(excess) <= int(total) and (what == "sectors" or 2 * conflicts >= int(excess)):
            values |= {_TOTALS[what]: int(total), f"{_TOTALS[what]}_ideal": int(total) - int(excess)}
    quoted = {name: Metric(name, value, unit_of(name)) for name, value in values.items() if name not in store.names()}
    return _Joined(store, quoted) if quoted else store


class _Joined(MetricStore):
    def __init__(self, printed: MetricStore, quoted: dict[str, Metric]) -> None:
        self._printed = printed
        self._quoted = quoted
        self._names = dict.fromkeys((*printed.names(), *quoted))

    def names(self) -> Collection[str]:
        return self._names.keys()

    def get(self, name: str) -> Metric | None:
        return self._quoted.get(name) or self._printed.get(name)

    def instances(self, name: str) -> Instances | None:
        return self._printed.instances(name)
