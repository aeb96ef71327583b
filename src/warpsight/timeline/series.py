"""The whole-GPU series of PM sampling, which ncu has recorded since 2023.3, on one time axis."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpsight.metrics import Lookup
from warpsight.metrics.names import CYCLES, DURATION, ELAPSED, SM_CLOCK
from warpsight.model import LaunchRecord

BLOCKS = "block_starts"
SM_ACTIVE = "sm_active"
_PERCENT = re.escape(ELAPSED)
# A sampled metric's name is `pmsampling:NAME`, or has a Triage group in front. Both vary with the chip.
_SAMPLED = re.compile(r"(?:pmsampling:(?:[\w.]*Triage\w*\.)?|[\w.]*Triage\w*\.)(.+)")
# Key, label and the pattern of the metric's name.
_WANTED = (
    (BLOCKS, "Starts", r"(gr|sm)__ctas_launched(?!_queue_async)\w*\.(sum|avg)(\.per_cycle_elapsed)?"),
    (SM_ACTIVE, "SMs", r"sm__cycles_active\.avg(\.per_cycle_elapsed|\.pct_of_peak_sustained_elapsed)?"),
    ("issue", "Issue", rf"sm__inst_executed(_realtime)?{_PERCENT}"),
    ("sm", "Compute", rf"sm__throughput{_PERCENT}"),
    ("tensor", "Tensor", rf"sm__pipe_tensor_cycles_active(_realtime)?(_v2)?{_PERCENT}"),
    ("l2", "L2", rf"lts__throughput{_PERCENT}"),
    ("dram", "DRAM", rf"dramc?__throughput{_PERCENT}"),
)
# These are zero until a kernel runs, so they mark its start in their replay pass.
_MARKERS = (SM_ACTIVE, BLOCKS, "issue", "sm")


class Series(NamedTuple):
    """One quantity over time. `values[i]` holds from `edges_ns[i]` to `edges_ns[i + 1]`, and is NaN where unknown."""

    key: str
    label: str
    metric: str
    unit: str
    """`%` of the peak; for block starts, `%` of all the launch's blocks."""
    edges_ns: NDArray[np.float64]
    values: NDArray[np.float64]
    aligned: bool
    """False where the report does not say when the launch began in this series' replay pass."""

    @property
    def step_ns(self) -> float:
        """The resolution in time."""
        return float(np.median(np.diff(self.edges_ns)))

    def over(self, edges_ns: ArrayLike) -> NDArray[np.float64]:
        """The mean between each pair of edges; for block starts, the sum. NaN where the series has no value."""
        times, known, widths = np.asarray(edges_ns, np.float64), np.isfinite(self.values), np.diff(self.edges_ns)

        def total(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
            running = np.append(0.0, np.cumsum(np.where(known, amounts, 0)))
            return np.asarray(np.diff(np.interp(times, self.edges_ns, running)), np.float64)

        covered = total(widths)
        values = total(self.values) if self.key == BLOCKS else total(self.values * widths) / np.maximum(covered, 1e-9)
        return np.where(covered > 0, values, np.nan)


class _Raw(NamedTuple):
    key: str
    label: str
    metric: str
    stamps: NDArray[np.int64]
    """One more than there are values."""
    values: NDArray[np.float64]


def read_series(launch: LaunchRecord, origin_ns: int | None = None) -> tuple[Series, ...]:
    """The series that the launch has, from its start to its end. `origin_ns` picks the pass with the warp samples."""
    raws = _raw_series(launch, origin_ns)
    if not raws:
        return ()
    switches = _context_starts(launch)
    marked: dict[int, tuple[int, int]] = {}
    for raw in sorted((raw for raw in raws if raw.key in _MARKERS), key=lambda raw: _MARKERS.index(raw.key)):
        if active := _active(raw, _switch(raw, switches)):
            marked.setdefault(int(raw.stamps[0]), active)
    length = _length(Lookup(launch), raws, marked)
    # In a pass without a marker, the launch is taken to begin as long after the context switch as in the others.
    delays = [marked[int(raw.stamps[0])][0] - _switch(raw, switches) for raw in raws if int(raw.stamps[0]) in marked]
    found = []
    for raw in raws:
        start, switch = int(raw.stamps[0]), _switch(raw, switches)
        origin = marked[start][0] if start in marked else switch + int(np.median(delays or [0]))
        edges = (raw.stamps - origin).astype(np.float64)
        first = max(int(np.searchsorted(edges, 0, "right")) - 1, 0)
        last = min(int(np.searchsorted(edges, length or edges[-1])), len(raw.values))
        values = _percent(launch, raw._replace(stamps=raw.stamps[first : last + 1], values=raw.values[first:last]))
        if values is not None and np.isfinite(values).any():
            edges = edges[first : last + 1].clip(0)
            found.append(Series(raw.key, raw.label, raw.metric, "%", edges, values, start in marked or switch > start))
    return tuple(found)


def _raw_series(launch: LaunchRecord, origin_ns: int | None) -> list[_Raw]:
    sampled = {name: match[1] for name in sorted(launch.metrics.names()) if (match := _SAMPLED.fullmatch(name))}
    raws = []
    for key, label, pattern in _WANTED:
        names = [name for name, base in sampled.items() if re.fullmatch(pattern, base)]
        candidates = [raw for name in names if (raw := _read(launch, key, label, name))]
        if candidates:
            raws.append(
                max(candidates, key=lambda raw: bool(origin_ns and raw.stamps[0] <= origin_ns < raw.stamps[-1]))
            )
    return raws


def _read(launch: LaunchRecord, key: str, label: str, name: str) -> _Raw | None:
    instances = launch.metrics.instances(name)
    if instances is None or not 1 < len(instances.ids) == len(instances.values):
        return None
    try:
        stamps, values = np.array(instances.ids, np.int64), np.array(instances.values, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    # ncu pads some series with entries that have no time.
    keep = np.append(True, stamps[1:] > np.maximum.accumulate(stamps)[:-1])
    stamps, values = stamps[keep], values[keep]
    if len(stamps) < 2:
        return None
    values[~np.isfinite(values)] = np.nan
    return _Raw(key, label, name, np.append(stamps, 2 * stamps[-1] - stamps[-2]), values)


def _context_starts(launch: LaunchRecord) -> list[int]:
    """The times at which the GPU switched to the profiled context, in any pass."""
    names = (name for name in launch.metrics.names() if name.startswith("profiler__pmsampler_ctxsw_"))
    traces = filter(None, map(launch.metrics.instances, names))
    pairs = (pair for trace in traces for pair in zip(trace.ids, trace.values, strict=False))
    return sorted(time for time, running in pairs if running and isinstance(time, int))


def _switch(raw: _Raw, switches: Sequence[int]) -> int:
    """When the profiled context came on in this pass; without a trace, when sampling began."""
    return next((time for time in switches if int(raw.stamps[0]) <= time < int(raw.stamps[-1])), int(raw.stamps[0]))


def _active(raw: _Raw, switch: int) -> tuple[int, int] | None:
    busy = np.flatnonzero((raw.values > 0) & (raw.stamps[1:] > switch))
    return (max(int(raw.stamps[busy[0]]), switch), int(raw.stamps[busy[-1] + 1])) if len(busy) else None


def _length(lookup: Lookup, raws: Sequence[_Raw], marked: dict[int, tuple[int, int]]) -> float | None:
    """How long the launch ran while it was sampled. Activity long after its duration is another program's."""
    stated = lookup.peek(DURATION)
    for raw in raws:
        if raw.key == SM_ACTIVE and (span := marked.get(int(raw.stamps[0]))):
            slack = 2 * float(np.median(np.diff(raw.stamps)))
            return min(span[1] - span[0], 1.5 * stated + slack) if stated else span[1] - span[0]
    return stated


def _percent(launch: LaunchRecord, raw: _Raw) -> NDArray[np.float64] | None:
    values = raw.values
    if raw.key == BLOCKS:
        amounts = values * np.diff(raw.stamps) if raw.metric.endswith("per_cycle_elapsed") else values
        total = float(np.nansum(amounts))
        return 100 * amounts / total if total else None
    if raw.metric.endswith(".per_cycle_elapsed"):
        return 100 * values
    if raw.metric.endswith(".avg"):
        lookup = Lookup(launch)
        cycles, ns = lookup.peek(CYCLES), lookup.peek(DURATION)
        hertz = lookup.peek(SM_CLOCK) or (cycles and ns and 1e9 * cycles / ns)
        return np.minimum(100 * values / (np.diff(raw.stamps) * hertz / 1e9), 100) if hertz else None
    return values
