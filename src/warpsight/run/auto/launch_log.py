"""The log of a process's kernel launches, and telling from it that the program has settled into steps.

Steps are seldom exact repeats: lengths vary, streams interleave, every tenth step logs. So no period is looked for. A
stretch is steady when each quarter of it launches the same kernels in the same proportions.
"""

from __future__ import annotations

import os
import re
from array import array
from itertools import combinations
from typing import NamedTuple

import numpy as np

from warpsight.model.trace import Ints

_QUARTERS = 4
_CANDIDATE_EDGES = 8
"""The steady stretch of a finished run is sought among those that start and end at eighths of its launches."""
# These two are judgements, which leave room for a step that logs and for kernels that vary with the shapes.
_COMMON_SHARE = 0.95
"""The least share of each quarter's launches that must be of kernels which every quarter has."""
_LEAST_OVERLAP = 0.8
"""The least overlap between a quarter's mix of kernels and the mean mix."""
# Loading and initialising weights repeats too, but only copies, fills and draws.
_SET_UP_KERNEL = re.compile(r"(?i)distribution_|copy|fill|rand|memset")
_SET_UP_PATIENCE = 20
"""A stretch of such kernels alone counts as steps once it has lasted this many times the steady time."""
_LONGEST_PAUSE_NS = 1e9
_SWITCH_OVER_NS = 2e8
"""Within this time of the switch to kernels alone, the sampler of stacks has stopped too."""
_FEWEST_CLOCKED_STEPS = 3


class SteadyStretch(NamedTuple):
    """Launches that repeat, from the one at position `first` up to the one before `end`."""

    first: int
    end: int
    kernels: frozenset[str]
    """The names that every quarter has."""
    steps: int
    """It holds at least this many: the number of launches of a kernel that is among the rarest."""
    step_s: float


class LaunchLog:
    """One process's kernel launches so far, from the log that its tracer writes."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.names: dict[int, str] = {}
        self.ids = array("q")
        """For each launch, the key of its kernel in `names`."""
        self.starts = array("q")
        """For each launch, its start on the GPU in ns."""
        self.set_up_launches = 0
        """How many launches came before the last sign of loading or compiling."""
        self.autotuning_launches = 0
        """How many of those a compiler made, to choose among its kernels. With its cache full, it will make none."""
        self.is_from_cupti = False
        """Whether `tracer.c` writes this log, which then holds the whole timeline."""
        self.has_dropped_records = False
        self.error: str | None = None
        """Why the tracer failed."""
        self.clock_start_ns: int | None = None
        """When `tracer.c` went over to recording kernels alone. Later launches are in `clocked_starts` only."""
        self.clocked_starts = array("q")
        self.argument_bytes: dict[str, int | None] = {}
        """As in a `LiveRun`."""
        self._seen_by_own_profiler = 0
        self._bytes_read = 0

    def update(self) -> None:
        """Read the whole lines that were added since the last call."""
        with open(self.path, "rb") as file:
            file.seek(self._bytes_read)
            lines, line_break, _ = file.read().rpartition(b"\n")
        self._bytes_read += len(lines) + len(line_break)
        for line in lines.decode(errors="replace").split("\n"):
            kind, *fields = line.split("\t", 3)
            if kind == "kernel" and fields[1] != "0":  # a kernel that never ran has no start
                self._add_logged(int(fields[0]), int(fields[1]))
            elif kind == "clock":
                self.clock_start_ns = int(fields[0])
            elif kind == "call":
                self.is_from_cupti = True
            elif kind == "name":
                self.names[int(fields[0])] = fields[1]
            elif kind == "arguments":
                self.argument_bytes[self.names[int(fields[0])]] = int(fields[1]) or None
            elif kind == "setup":
                self.set_up_launches = len(self.ids)
                self.autotuning_launches += int(fields[0])
            elif kind == "own":
                self._seen_by_own_profiler += int(fields[0])
            elif kind == "dropped":
                self.has_dropped_records = True
            elif kind == "error":
                self.error = fields[0]

    def add(self, name: str, start_ns: int) -> None:
        """Add a launch that is known otherwise than from a log."""
        self.ids.append(hash(name))
        self.names[hash(name)] = name
        self.starts.append(start_ns)

    def ns_per_kernel(self, stretch: SteadyStretch, least_s: float) -> float | None:
        """The mean time between the clocked launches, over whole steps like those of `stretch`.

        None until those last `least_s` seconds and a few steps.
        """
        starts = np.sort(self.clocked_starts)
        starts = starts[starts > (self.clock_start_ns or 0) + _SWITCH_OVER_NS]
        per_step = max(round((stretch.end - stretch.first) / stretch.steps), 1)
        steps = (len(starts) - 1) // per_step
        if steps < _FEWEST_CLOCKED_STEPS or starts[-1] - starts[0] < least_s * 1e9:
            return None
        return float(starts[steps * per_step] - starts[0]) / (steps * per_step)

    def _add_logged(self, kernel_id: int, start_ns: int) -> None:
        if self.clock_start_ns is not None and start_ns > self.clock_start_ns:
            self.clocked_starts.append(start_ns)
        else:
            self.ids.append(kernel_id)
            self.starts.append(start_ns)

    @property
    def process(self) -> int:
        """The id of the process, after which its log is named."""
        return int(os.path.basename(self.path).partition(".")[0])

    @property
    def is_mostly_own_profiler(self) -> bool:
        """Whether the program's own PyTorch profiler saw most of the launches."""
        return 2 * self._seen_by_own_profiler >= len(self.ids)

    def active_s(self, first: int) -> float:
        """The seconds from launch `first` to the last, in which a long pause counts as one second."""
        return float(np.diff(self.starts[first:]).clip(0, _LONGEST_PAUSE_NS).sum() / 1e9)

    def steady_now(self, seconds: float) -> SteadyStretch | None:
        """The latest launches, if they have been steady for `seconds` or, where steps are long, a multiple of it."""
        if len(self.starts) <= self.set_up_launches:
            return None
        starts = np.maximum.accumulate(self.starts)
        length_s = seconds
        while length_s * 1e9 <= starts[-1] - starts[self.set_up_launches]:
            edges_ns = starts[-1] - np.linspace(length_s * 1e9, 0, _QUARTERS + 1).astype(np.int64)
            stretch = self._stretch_if_steady(np.searchsorted(starts, edges_ns, "right"))
            if stretch and (length_s >= _SET_UP_PATIENCE * seconds or not _is_set_up(stretch)):
                return stretch
            length_s *= 2
        return None

    def longest_steady(self) -> SteadyStretch | None:
        """For a program that has ended: the steady stretch with the most launches, and the later of equals."""
        edges = np.linspace(0, len(self.ids), _CANDIDATE_EDGES + 1)
        candidates = combinations(range(_CANDIDATE_EDGES + 1), 2)
        for first, end in sorted(candidates, key=lambda span: (span[1] - span[0], span[0]), reverse=True):
            stretch = self._stretch_if_steady(np.linspace(edges[first], edges[end], _QUARTERS + 1).astype(int))
            if stretch and not _is_set_up(stretch):
                return stretch
        return None

    def _stretch_if_steady(self, edges: Ints) -> SteadyStretch | None:
        """The stretch whose quarters start at these positions and which ends at the last, if it is steady."""
        first, end = int(edges[0]), int(edges[-1])
        quarter_sizes = np.diff(edges)
        if not quarter_sizes.all():
            return None
        kernel_ids, kernel_of_launch = np.unique(self.ids[first:end], return_inverse=True)
        counts = np.zeros((_QUARTERS, len(kernel_ids)), int)
        np.add.at(counts, (np.repeat(np.arange(_QUARTERS), quarter_sizes), kernel_of_launch), 1)
        shares = counts / quarter_sizes[:, None]
        is_common = counts.all(axis=0)
        overlaps = np.minimum(shares, shares.mean(axis=0)).sum(axis=1)
        if shares[:, is_common].sum(axis=1).min() < _COMMON_SHARE or overlaps.min() < _LEAST_OVERLAP:
            return None
        # Some kernels run once a step. The rarest tenth is passed over, as it may run in only some of the steps.
        steps = int(np.sort(counts.sum(axis=0)[is_common])[is_common.sum() // 10])
        seconds = (self.starts[end - 1] - self.starts[first]) / 1e9
        kernels = frozenset(self.names[kernel_id] for kernel_id in kernel_ids[is_common])
        return SteadyStretch(first, end, kernels, steps, seconds / steps)


def _is_set_up(stretch: SteadyStretch) -> bool:
    return all(_SET_UP_KERNEL.search(name) for name in stretch.kernels)
