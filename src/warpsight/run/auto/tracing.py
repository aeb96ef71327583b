"""Tracing a program that was not written to be traced, in as few runs of it as will do."""

from __future__ import annotations

import gzip
import math
import os
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from warpsight.run.auto import cupti
from warpsight.run.auto.channel import TracerChannel, window_s
from warpsight.run.auto.gpu_load import other_gpu_loads
from warpsight.run.auto.launch_log import LaunchLog, SteadyStretch
from warpsight.run.auto.program_runner import ProgramRunner
from warpsight.run.auto.stack_samples import read_samples
from warpsight.run.doctor import ask_driver
from warpsight.run.handoff.once import REPEAT_VARIABLE
from warpsight.run.injected.warpsight_injected.agent.orders import DONE, ENDED, Orders
from warpsight.support.ncu_errors import Failure

# No line of log for each window, and CUPTI stays up between them, without which CUDA graphs can crash.
KINETO_SETTINGS = {"KINETO_LOG_LEVEL": "6", "TEARDOWN_CUPTI": "0"}
_NO_KERNEL = Failure(
    "no_kernel",
    "The program launched no kernel.",
    "Check that it runs on the GPU, and that `warpsight doctor` finds one.",
)
_TORCH_SAW_NOTHING = Failure("no_tracer", "PyTorch's profiler saw no kernel.")
_OWN_PROFILER_WITHOUT_CUDA = Failure("no_tracer", "The program runs PyTorch's profiler itself, without CUDA.")
_ENDED_TOO_SOON = Failure("no_tracer", "The program ended before PyTorch's profiler could start.")

# The limits below are judgements.
_FEWEST_STEPS_TO_CLOCK = 16
"""A program that ends after fewer steps has too few for a warm-up, the clock and the trace."""
_STACKS_UP_TO_S = 3.0
"""Python's calls come by the million a second, so only a short run is recorded whole with its stacks."""
_BRIEF_LOOP_S = 1.0
"""A program whose loop lasts less is traced from its start."""
_STEPS_KEPT, _FEWEST_LAUNCHES_KEPT, _MOST_LAUNCHES_KEPT = 20, 2_000, 100_000
"""How much of CUPTI's log becomes the trace."""


class TracingOutcome(NamedTuple):
    """What one tracer gave."""

    paths: Sequence[str] = ()
    """One trace for each process. With none, `failure` says why."""
    failure: Failure | None = None
    notes: Sequence[str] = ()
    logs: Sequence[LaunchLog] = ()
    """The launches of those processes from their start, the busiest process first, where they were logged."""
    step_orders: Orders | None = None
    """Where a live agent found the steps: the orders with which it finds them again in another run."""
    steps_began: float | None = None
    """When the traced run's start-up was over, on the monotonic clock."""


def trace_inside(
    runner: ProgramRunner, folder: str, steady_s: float, patience_s: float, *, with_torch: bool
) -> TracingOutcome:
    """Trace with CUPTI or, in each process that imports PyTorch and if `with_torch`, with PyTorch's profiler.

    The steps must hold for `steady_s` seconds. After `patience_s` the program is traced as it is.
    """
    injection = cupti.injection()
    if not (with_torch or injection):
        return TracingOutcome(failure=Failure("no_tracer", "CUPTI needs Linux, its library and a C compiler."))
    # A function that stands for the step is called until it is stopped, or has plainly launched nothing.
    environment = {**injection, **KINETO_SETTINGS, REPEAT_VARIABLE: str(2 * patience_s)}
    orders = Orders("live" if with_torch else "cupti", folder, steady_s, patience_s, other_gpu_loads=other_gpu_loads())
    return _Tracing(runner, orders, environment, has_cupti=bool(injection)).trace()


def keep_traces(paths: Sequence[str], folder: str, stem: str) -> list[str]:
    """Copy traces into `folder`, packed, and named `stem` with a number if there are several. Returns the copies."""
    kept = []
    for number, path in enumerate(paths):
        name = f"{stem}{number}" if len(paths) > 1 else stem
        target = os.path.join(folder, name + os.path.splitext(path)[1])
        if path.endswith(".json"):
            target += ".gz"
            with open(path, "rb") as plain, gzip.open(target, "wb", compresslevel=3) as packed:
                shutil.copyfileobj(plain, packed, 1 << 20)
        else:
            shutil.copyfile(path, target)
        kept.append(target)
    return kept


class _Tracing:
    """The runs that it takes to trace one program: usually one, and more if it is short or hides its steps."""

    def __init__(self, runner: ProgramRunner, orders: Orders, environment: dict[str, str], *, has_cupti: bool) -> None:
        self._runner = runner
        self._orders = orders
        self._environment = environment
        self._has_cupti = has_cupti
        self._run_count = 0
        self._failure: Failure | None = None
        """The latest failure of any run."""

    def trace(self) -> TracingOutcome:
        channel = self._run("Tracing", self._channel())
        short_run = _longest_ended_run(channel)
        if short_run and self._may_rerun(channel, took_steps=True):
            known = {name: short_run[name] for name in ("boundary", "events_per_step")}
            channel = self._run("Running it again, to clock it", self._channel(known_steps=short_run["steps"], **known))
        for status in channel.statuses.values():
            if "error" in status:
                self._runner.console.say(f"note: The step could not be clocked: {status['error']}")
        if channel.statuses and not channel.logs_with_launches():
            took_steps = any(status["steps"] for status in channel.statuses.values())
            if self._may_rerun(channel, took_steps=took_steps):
                channel = self._run("Tracing its launches", self._channel(mode="windows"))
        self._runner.was_stopped = channel.was_stopped
        return self._outcome(channel)

    def _channel(self, **changes: Any) -> TracerChannel:
        self._run_count += 1
        folder = os.path.join(self._orders.folder, f"run{self._run_count}")
        return TracerChannel(self._orders._replace(folder=folder, **changes))

    def _run(self, title: str, channel: TracerChannel) -> TracerChannel:
        self._failure = channel.run(self._runner, title, self._environment) or self._failure
        return channel

    def _may_rerun(self, channel: TracerChannel, *, took_steps: bool) -> bool:
        """Whether another run is needed, is safe, and would get further than a failure of this one."""
        if channel.saved_files("json") or self._runner.rerun_obstacle:
            return False
        return self._failure is None or (self._failure.id == "program_failed" and took_steps)

    def _outcome(self, channel: TracerChannel) -> TracingOutcome:
        logs = channel.logs_with_launches()
        outcome = TracingOutcome((), self._failure, channel.notes, logs, _step_orders(channel), channel.steps_began)
        if paths := channel.saved_files("json"):
            return outcome._replace(paths=paths)
        if errors := [log.error for log in channel.logs.values() if log.error]:
            tracer = "CUPTI" if self._orders.mode == "cupti" else "The tracer"
            return TracingOutcome(failure=Failure("no_tracer", f"{tracer} failed: {errors[0]}."))
        if logs:
            return self._outcome_from_logs(channel, outcome)
        if channel.saved_files("own.json"):
            return TracingOutcome(failure=_OWN_PROFILER_WITHOUT_CUDA)
        if channel.statuses:
            return TracingOutcome(failure=self._failure or _ENDED_TOO_SOON)
        # PyTorch's profiler starts only after the first operator, which may have been the only one.
        cupti_saw_all = self._has_cupti and all(log.is_from_cupti for log in channel.logs.values())
        return TracingOutcome(failure=self._failure or (_NO_KERNEL if cupti_saw_all else _TORCH_SAW_NOTHING))

    def _outcome_from_logs(self, channel: TracerChannel, outcome: TracingOutcome) -> TracingOutcome:
        """Get a trace of a run that logged its launches, but in which no detailed window was saved."""
        logs, steady_s = outcome.logs, self._orders.steady_s
        stretches = [
            (log.steady_now(steady_s) if channel.was_stopped else None) or log.longest_steady() for log in logs
        ]
        if logs[0].is_from_cupti:
            devices = ask_driver().get("properties", ())
            # CUPTI's log does not tell which of the machine's GPUs it is of, so the least busy one stands for it.
            other_load = min((self._orders.other_gpu_loads or {}).values(), default=None)
            pairs = zip(logs, stretches, strict=True)
            paths = [
                _convert_cupti_log(log, stretch, devices, other_load) for log, stretch in pairs if log.is_from_cupti
            ]
            return outcome._replace(paths=paths)
        if logs[0].is_mostly_own_profiler and (paths := channel.saved_files("own.json")):
            note = "The trace is the program's own, since it runs PyTorch's profiler itself."
            return outcome._replace(paths=paths, notes=[note])
        if not self._may_rerun(channel, took_steps=any(stretches)):
            return TracingOutcome(failure=self._failure or _ENDED_TOO_SOON)

        # It ended before it could be told to trace in detail. Now that its steps are known, another run can be.
        detailed = self._channel(mode="windows", steady_s=math.inf)
        # The host may queue all of a brief loop before the tracer can react to its start.
        if stretches[0] and stretches[0].steps * stretches[0].step_s > _BRIEF_LOOP_S:
            step_kernels = frozenset.intersection(*(stretch.kernels for stretch in stretches if stretch))
            detailed.request_detail(step_kernels, window_s(stretches[0]))
        else:
            whole_s = (logs[0].starts[-1] - logs[0].starts[0]) / 1e9
            detailed.request_detail((), whole_s + self._orders.patience_s, with_stacks=whole_s < _STACKS_UP_TO_S)
        paths = self._run("Tracing again, in detail", detailed).saved_files("json")
        return TracingOutcome(paths, self._failure or (None if paths else _ENDED_TOO_SOON), (), logs)


def _longest_ended_run(channel: TracerChannel) -> dict[str, Any] | None:
    """The status of the process that took most steps before the program ended, if those are enough to clock."""
    ended = [status for status in channel.statuses.values() if status["state"] == ENDED]
    longest = max(ended, key=lambda status: status["steps"], default=None)
    return longest if longest and longest["steps"] >= _FEWEST_STEPS_TO_CLOCK else None


def _step_orders(channel: TracerChannel) -> Orders | None:
    for status in channel.statuses.values():
        if status["state"] == DONE:
            return channel.orders._replace(boundary=status["boundary"], events_per_step=status["events_per_step"])
    return None


def _convert_cupti_log(
    log: LaunchLog, stretch: SteadyStretch | None, devices: Sequence[object], other_gpu_load: float | None
) -> str:
    """Write the last steps of the steady stretch, or else the end of the log, as a trace. Returns its path."""
    first, end, kept = 0, len(log.ids), _MOST_LAUNCHES_KEPT
    if stretch:
        first, end = stretch.first, stretch.end
        kept = min(kept, max(_FEWEST_LAUNCHES_KEPT, _STEPS_KEPT * (end - first) // stretch.steps))
    events = list(cupti.trace_events(log, max(first, end - kept), end))
    stem = log.path.removesuffix(".log")
    live: dict[str, Any] = {
        "ns_per_kernel": log.ns_per_kernel(stretch, least_s=0) if stretch else None,
        "argument_bytes": log.argument_bytes,
        "other_gpu_load": other_gpu_load,
    }
    since_ns, until_ns = min(event["ts"] for event in events), max(event["ts"] + event["dur"] for event in events)
    if samples := read_samples(stem + ".stacks", log.process, since_ns, until_ns):
        events += samples.events
        live |= {"frameworks": samples.frameworks, "has_statements": True, "stacks_are_sampled": True}
    cupti.write_trace(stem + ".cupti.json", events, devices, has_dropped_records=log.has_dropped_records, live=live)
    return stem + ".cupti.json"
