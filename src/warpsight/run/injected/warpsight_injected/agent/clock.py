"""Timing a program's steps with no profiler."""

from __future__ import annotations

import math
import resource
import sys
import time
from typing import Any, NamedTuple

from .cuda import devices_in_use
from .hooks import LoaderRecord, TorchHooks
from .stalls import has_few_stalls, host_times_s, stall_period, whole_periods
from .steps import ClockedStretch, have_settled, median

_LOST_AFTER_S = 10.0
"""When other events go on for this long without the step's own, the program has moved to another phase.
A judgement."""
_RECENT_STRETCHES = 12
"""Stalls are sought in this many of the latest stretches, so that a long warm-up drops out. A judgement."""


class PageFaultLoad(NamedTuple):
    """Signs that the clocked steps fault host memory in."""

    faults_per_step: float = 0.0
    system_share: float = 0.0
    """The process's system time over the steps' time. It is counted in ticks, and so needs many steps."""


class StepClock:
    """Times stretches of steps. It waits for the GPU only between stretches, so that the steps overlap as they do."""

    def __init__(self, torch: Any, hooks: TorchHooks) -> None:
        self.open_steps_s: list[float] = []
        """The host's time for each step of the stretch that is still open."""
        self._torch = torch
        self._hooks = hooks
        self._stretches: list[ClockedStretch] = []
        self._period = 1
        """After how many steps their stalls repeat."""
        self._waits_at_boundaries = [self._loader_waits_so_far_s()]
        self._stretch_start_s = self._step_start_s = 0.0
        self._compilations_before = 0
        self._begin_stretch()
        self._first_s = self._stretch_start_s
        self._first_usage = resource.getrusage(resource.RUSAGE_SELF)

    def end_step(self) -> None:
        """Note the boundary between two steps."""
        now_s = time.perf_counter()
        self.open_steps_s.append(now_s - self._step_start_s)
        self._step_start_s = now_s
        self._waits_at_boundaries.append(self._loader_waits_so_far_s())

    def end_stretch(self) -> None:
        """At a boundary, wait for the GPU, and begin the next stretch."""
        start_s, steps_s, compiled_before = self._stretch_start_s, self.open_steps_s, self._compilations_before
        self._begin_stretch()
        total_s = self._stretch_start_s - start_s
        self._stretches.append(ClockedStretch(total_s, steps_s, compilations() - compiled_before))
        self._period = stall_period(self._stretches[-_RECENT_STRETCHES:])
        self._stretch_start_s = self._step_start_s = time.perf_counter()  # that search is no part of a step

    def elapsed_s(self) -> float:
        """The seconds since the first stretch began."""
        return time.perf_counter() - self._first_s

    def has_lost_step(self) -> bool:
        """Whether far more time than a step's has passed since the last one ended."""
        waited_s = time.perf_counter() - self._step_start_s
        return waited_s > _LOST_AFTER_S and waited_s > 10 * max(self.open_steps_s, default=math.inf)

    def has_settled(self) -> bool:
        """Whether the last two stretches agree."""
        return len(self._stretches) > 1 and have_settled(*self._last_two())

    def awaits_period(self) -> bool:
        """Whether steps have stalled, but not yet often enough to tell at what interval."""
        return self._period == 1 and has_few_stalls(self._stretches[-_RECENT_STRETCHES:])

    def loader_waits_s(self) -> dict[LoaderRecord, float]:
        """Each DataLoader's mean wait in a step of the stretches that count."""
        steps = len(host_times_s(self._counted()))
        before, after = self._waits_at_boundaries[-1 - steps], self._waits_at_boundaries[-1]
        waits_s = {loader: (wait_s - before.get(loader, 0.0)) / steps for loader, wait_s in after.items()}
        return {loader: wait_s for loader, wait_s in waits_s.items() if wait_s > 0}

    def page_fault_load(self) -> PageFaultLoad:
        """The page faults and the system time since the first stretch began."""
        first, now = self._first_usage, resource.getrusage(resource.RUSAGE_SELF)
        steps = sum(len(stretch.host_times_s) for stretch in self._stretches)
        system_s = now.ru_stime - first.ru_stime
        return PageFaultLoad((now.ru_minflt - first.ru_minflt) / steps, system_s / self.elapsed_s())

    def result(self, boundary: str) -> dict[str, Any]:
        """The fields `step` and `compilations` of a `LiveRun`."""
        counted = self._counted()
        times_s = host_times_s(counted)
        step = {
            "boundary": boundary,
            "mean_ns": sum(stretch.total_s for stretch in counted) / len(times_s) * 1e9,
            "count": len(times_s),
            "median_ns": median(times_s) * 1e9,
            "stall_period": self._period,
            "has_settled": self.has_settled(),
        }
        return {"step": step, "compilations": sum(stretch.compilations for stretch in counted)}

    def _counted(self) -> list[ClockedStretch]:
        """The last two stretches, unless they disagree and the earlier may reach back into the warm-up."""
        last_two = self._last_two()
        is_past_warm_up = len(self._stretches) > 2 and self._period == 1
        return last_two if self.has_settled() or is_past_warm_up else last_two[-1:]

    def _last_two(self) -> list[ClockedStretch]:
        if self._period > 1:
            return whole_periods(self._stretches[-_RECENT_STRETCHES:], self._period)
        return self._stretches[-2:]

    def _loader_waits_so_far_s(self) -> dict[LoaderRecord, float]:
        return {loader: loader.wait_s for loader in list(self._hooks.loaders.values())}

    def _begin_stretch(self) -> None:
        for device in devices_in_use(self._torch):
            self._torch.cuda.synchronize(device)
        self._stretch_start_s = self._step_start_s = time.perf_counter()
        self.open_steps_s = []
        self._compilations_before = compilations()


def compilations() -> int:
    """How many graphs torch.compile has compiled in this process."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return int(counters.get("stats", {}).get("unique_graphs", 0))
