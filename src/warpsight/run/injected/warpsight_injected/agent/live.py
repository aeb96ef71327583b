"""Clocking and tracing a PyTorch program step by step.

    watch its events -> find the step -> clock stretches of steps until two agree -> read the settings -> trace or tune

Launches stay slower once PyTorch's profiler has run in a process, so all clocking comes before it starts.
"""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import frames
from .clock import StepClock
from .cuda import can_use_cuda, has_started_cuda
from .hooks import HookedCall, TorchHooks
from .orders import (
    CLOCKING,
    DONE,
    ENDED,
    NO_STEP,
    READY,
    START_FILE,
    TRACING,
    TUNING,
    WATCHING,
    Orders,
    read_json,
    write_json,
)
from .settings import SettingsReader
from .silence import EventSilence
from .step_trace import StepTrace, steps_to_trace
from .steps import (
    FEWEST_STEPS,
    KINDS,
    EventSource,
    ProgramEvent,
    StepRule,
    WatchedTime,
    find_rule,
    median,
    repeating_s,
)

if TYPE_CHECKING:
    from ..tuner.commands import Tuner

# The numbers below are judgements.
_KEPT_EVENTS = 20_000
_SAMPLE_EVERY_S, _CHECK_EVERY_S = 0.005, 0.1
"""How often the background thread looks at the program while its step is sought, and afterwards."""
_SIGN_OF_LIFE_S = 1.0
"""How often a tuned program renews its status, so that a long evaluation is not taken for a hang."""
_SPARE_STEPS = 2
"""Steps that are left over at the end of a short program, beside the one in which the profiler warms up."""


class LiveAgent:
    """The agent of one process. Its events come on the thread that runs the model, and it acts only in those."""

    def __init__(self, torch: Any, orders: Orders) -> None:
        self._torch = torch
        self._orders = orders
        self._has_gpu = can_use_cuda(torch)
        self._hooks = TorchHooks(torch, self._on_event)
        self._settings = SettingsReader(torch, orders.other_gpu_loads or {})
        self._state = WATCHING
        self._status_time_s = 0.0
        self._thread: int | None = None
        self._events: deque[ProgramEvent] = deque(maxlen=_KEPT_EVENTS)
        self._event_counts: Counter[EventSource] = Counter()
        self._watched = WatchedTime()
        self._next_search_s = 0.0
        self._repeating_since_s: float | None = None
        """The watched time at which a rule was first found, and so start-up was over."""
        self._rule: StepRule | None = None
        self._clock: StepClock | None = None
        self._facts: dict[str, Any] = {}
        self._trace_at: int | None = None
        """The number of the step at which all processes start to trace or to tune."""
        self._trace: StepTrace | None = None
        self._tuner: Tuner | None = None

    def start(self) -> None:
        """Install the hooks, and start the thread that looks for modules and for signs that no event will come."""
        self._hooks.install()
        if self._orders.mode == "tune":
            from ..tuner.commands import Tuner

            self._tuner = Tuner(self._torch, self._hooks, self._orders.folder)
            self._tuner.install()
            self._enter(WATCHING)
        self._give_way_to_own_profiler()
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._after_fork)
        self._start_thread()

    # On the program's thread.

    def _on_event(self, source: EventSource, call: HookedCall | None) -> None:
        if self._state in (DONE, NO_STEP) or not self._uses_gpu():
            return
        if self._thread is None and source.kind != "loader":  # a loader may be drawn from by a helper thread
            self._thread = threading.get_ident()
        if threading.get_ident() != (self._thread or threading.main_thread().ident):
            return
        try:
            self._event_counts[source] += 1
            self._events.append(ProgramEvent(source, time.perf_counter()))
            if self._state in (WATCHING, CLOCKING):
                self._settings.note_event(source.kind, call)
            elif self._state == TUNING and self._events[-1].time_s > self._status_time_s + _SIGN_OF_LIFE_S:
                self._enter(TUNING, step=self._facts.get("step"))
            self._follow(source)
        except Exception as error:  # the program must not fail for our sake
            self._enter(NO_STEP, error=f"{type(error).__name__}: {error}")

    def _follow(self, source: EventSource) -> None:
        if self._state == CLOCKING and self._has_changed_phase(source):
            self._rule = self._repeating_since_s = None
            self._watched = WatchedTime()
            self._enter(WATCHING)
        if self._state == WATCHING and self._rule is None:
            self._seek_rule()
        rule = self._rule
        if rule is None or source != rule.source or self._event_counts[source] % rule.events_per_step:
            return
        if self._torch.cuda.is_initialized() and self._torch.cuda.is_current_stream_capturing():
            return
        if self._state == WATCHING:
            self._begin()
        elif self._state == CLOCKING:
            self._clock_step()
        if self._state == READY and self._trace_at is not None and self._step_number() >= self._trace_at:
            if self._tuner:
                self._tuner.facts = self._facts
                self._enter(TUNING, step=self._facts.get("step"))
            else:
                self._begin_trace()
        if self._state == TUNING and self._tuner:
            self._tuner.at_boundary()
        if self._state == TRACING and self._trace and not self._trace.at_boundary():
            self._save_trace()

    def _seek_rule(self) -> None:
        now_s = time.perf_counter()
        self._watched.note_event(now_s)
        if now_s < self._next_search_s:
            return
        events = list(self._events)
        rule = find_rule(events)
        self._next_search_s = now_s + 20 * (time.perf_counter() - now_s)  # the search takes a twentieth of the time
        if rule is None:
            return
        if self._orders.boundary is not None:
            if rule.source.kind == self._orders.boundary:
                self._rule = rule._replace(events_per_step=self._orders.events_per_step)
            return
        # An optimizer that has not stepped yet belongs to a phase that is still to come.
        awaits_optimizer = self._hooks.has_optimizer and rule.source.kind != "optimizer"
        least_s = self._orders.steady_s / 2
        watched_s = self._watched.seconds
        if self._repeating_since_s is None:
            self._repeating_since_s = watched_s
        if watched_s < (self._orders.patience_s if awaits_optimizer else least_s):
            return
        has_seen_enough = len(events) == _KEPT_EVENTS or repeating_s(events, rule.source) >= least_s
        if has_seen_enough or watched_s - self._repeating_since_s >= self._orders.patience_s / 2:
            self._rule = rule

    def _has_changed_phase(self, source: EventSource) -> bool:
        assert self._rule is not None and self._clock is not None
        is_surer_sign = KINDS.index(source.kind) < KINDS.index(self._rule.source.kind)
        return (is_surer_sign and self._event_counts[source] == 1) or self._clock.has_lost_step()

    def _begin(self) -> None:
        """At the first boundary of a step."""
        if self._orders.mode == "ncu":
            if self._orders.rank is None or os.environ.get("RANK", str(self._orders.rank)) == str(self._orders.rank):
                self._torch.cuda.profiler.start()
            self._enter(DONE)
            return
        if self._orders.start_step is not None and self._orders.known_steps is None:
            self._trace_at = self._orders.start_step
            self._enter(READY)
            return
        self._settings.begin_steps()
        self._clock = StepClock(self._torch, self._hooks)
        self._enter(CLOCKING)

    def _clock_step(self) -> None:
        clock, known_steps = self._clock, self._orders.known_steps
        assert clock is not None and self._rule is not None
        clock.end_step()
        self._settings.end_step()
        if known_steps is None:
            if len(clock.open_steps_s) < FEWEST_STEPS or sum(clock.open_steps_s) < self._orders.steady_s / 2:
                return
            clock.end_stretch()
            if (clock.awaits_period() or not clock.has_settled()) and clock.elapsed_s() < self._orders.patience_s:
                return
        else:
            # A short program is clocked in thirds of what it has to spare, of which the first is its warm-up.
            mean_s = median(clock.open_steps_s)
            last_step = self._orders.start_step or known_steps - steps_to_trace(mean_s, mean_s) - _SPARE_STEPS
            steps_left = last_step - self._step_number()
            if steps_left <= 0 or len(clock.open_steps_s) >= math.ceil(known_steps / 3):
                clock.end_stretch()
            if steps_left > 0:
                return
        self._facts = {**self._settings.read(clock.loader_waits_s()), **clock.result(self._rule.source.kind)}
        if self._tuner:
            self._tuner.page_faults = clock.page_fault_load()
        if known_steps is not None:
            self._trace_at = 0
        self._enter(READY, step_s=self._facts["step"]["mean_ns"] / 1e9)

    def _begin_trace(self) -> None:
        mean_s, median_s = (self._facts["step"][name] / 1e9 for name in ("mean_ns", "median_ns"))
        steps = steps_to_trace(mean_s, median_s if self._orders.known_steps is None else mean_s)
        self._trace = StepTrace(self._torch, steps, mean_s)
        self._enter(TRACING)

    def _save_trace(self) -> None:
        assert self._trace is not None
        self._trace.save(os.path.join(self._orders.folder, f"{os.getpid()}.json"), self._facts)
        self._enter(DONE)

    def _at_exit(self) -> None:
        """Tell warpsight how many steps there were, so that a second run can be clocked and traced in time."""
        if self._state in (DONE, NO_STEP) or not self._uses_gpu():
            return
        if self._trace is not None:
            with suppress(Exception):  # after a fault on the GPU nothing works, and the program has said so
                self._trace.stop()
        self._rule = self._rule or find_rule(list(self._events))
        self._enter(ENDED)

    def _give_way_to_own_profiler(self) -> None:
        """A program that profiles itself cannot be clocked, and is left to `windows`."""
        module = self._torch.autograd.profiler

        def giving_way(enter: Any) -> Any:
            def enter_after_us(profiler: Any) -> Any:
                is_ours = self._trace is not None and profiler is self._trace.profiler
                if getattr(profiler, "enabled", True) and not is_ours and self._state not in (DONE, TUNING):
                    self._enter(NO_STEP)
                return enter(profiler)

            return enter_after_us

        if self._orders.mode != "ncu":
            module.profile._prepare_trace = giving_way(module.profile._prepare_trace)
            module.emit_nvtx.__enter__ = giving_way(module.emit_nvtx.__enter__)

    def _after_fork(self) -> None:
        """A child of a process that has used CUDA cannot use it, as a DataLoader's worker cannot."""
        if self._events or self._torch.cuda._is_in_bad_fork():
            self._state = DONE
        else:
            self._start_thread()

    # On the background thread.

    def _start_thread(self) -> None:
        threading.Thread(target=self._look_on, name="warpsight", daemon=True).start()

    def _look_on(self) -> None:
        silence = EventSilence(self._torch, self._hooks, self._orders.least_silence_s)
        while self._state in (WATCHING, CLOCKING, READY):
            is_seeking = self._state == WATCHING and self._uses_gpu()
            time.sleep(_SAMPLE_EVERY_S if is_seeking else _CHECK_EVERY_S)
            frame = sys._current_frames().get(self._thread or threading.main_thread().ident or 0)
            if frame is None or not self._uses_gpu():
                continue
            stack = frames.stack_of(frame)
            self._settings.note_stack(stack)
            if self._state == WATCHING and not frames.is_compiling(stack):
                self._hooks.find_outermost_module(frame)
                if self._tuner and not frames.is_starting_up(stack):
                    self._tuner.hooks.plain.hook_functions()
            if self._state == READY and self._trace_at is None:
                self._trace_at = read_json(os.path.join(self._orders.folder, START_FILE))
            if silence.is_too_long(sum(self._event_counts.copy().values()), stack):
                self._enter(NO_STEP)
            del frame  # it would keep the program's tensors alive

    # On either thread.

    def _uses_gpu(self) -> bool:
        """Whether the program has started CUDA. With no GPU, any process counts but a DataLoader's worker."""
        if not self._has_gpu:
            return self._torch.utils.data.get_worker_info() is None
        return has_started_cuda(self._torch)

    def _step_number(self) -> int:
        return self._event_counts[self._rule.source] // self._rule.events_per_step if self._rule else 0

    def _enter(self, state: str, **details: object) -> None:
        self._state, self._status_time_s = state, time.perf_counter()
        status: dict[str, Any] = {"state": state, "time": time.time(), "steps": self._step_number(), **details}
        if self._tuner:
            status.update(rank=int(os.environ.get("RANK", 0)), world_size=int(os.environ.get("WORLD_SIZE", 1)))
            status.update(local_world_size=int(os.environ.get("LOCAL_WORLD_SIZE", status["world_size"])))
        if self._rule:
            status.update(boundary=self._rule.source.kind, events_per_step=self._rule.events_per_step)
        write_json(os.path.join(self._orders.folder, f"{os.getpid()}.status"), status)
