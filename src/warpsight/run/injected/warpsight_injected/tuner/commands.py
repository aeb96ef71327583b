"""Carrying out warpsight's commands, a step at a time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from ..agent.clock import PageFaultLoad, compilations
from ..agent.cuda import devices_in_use
from ..agent.hooks import HookedCall, TorchHooks
from ..agent.orders import read_json, write_json
from ..agent.step_trace import StepTrace
from .calls import CallInterceptor
from .changes import FINDERS, UNDONE
from .changes.change import Change
from .constructions import Constructions
from .messages import COSTLY, command_path, reply_path
from .observation import ObservedStep, ProgramHooks
from .plain_steps import PlainStepHooks
from .precision import narrowest_type
from .recording import OutputRecording
from .replacing import replace
from .replay import CallReplay
from .sites import user_modules

_POLL_S = 0.001
"""Short, since a DataLoader's workers run ahead while the program waits."""
_RECOMPILE_LIMIT = 64
"""Each set of changes compiles the same code again. Past PyTorch's own limit of 8 it would quietly run eagerly."""


class Tuner:
    """The tuner of one process. Each command is a generator, which yields to let the program take one step."""

    def __init__(self, torch: Any, events: TorchHooks, folder: str) -> None:
        self.facts: dict[str, Any] = {}
        """What the live agent has clocked and read, which is saved with a trace."""
        self.page_faults = PageFaultLoad()
        """Stays at zero in a run that is not clocked."""
        self.hooks = ProgramHooks(torch, events, CallInterceptor(), Constructions(), PlainStepHooks(torch, events))
        self._torch = torch
        self._folder = folder
        self._serving = self._serve()
        self._is_recording = False
        self._step = ObservedStep(self.hooks, self.page_faults)
        self._changes: dict[str, Change] = {}
        self._active: list[tuple[Any, ExitStack]] = []
        """The changes that are on, in order, each as its key and choice, and with what switches it off."""

    def install(self) -> None:
        """Hook what must be seen from the program's start."""
        self.hooks.constructions.install()
        self.hooks.plain.install()

    def at_boundary(self) -> None:
        """Go on with the commands, until one of them needs the program to take a step."""
        if not self._is_recording:  # a replayed function may hold the step's boundary
            next(self._serving)

    def _serve(self) -> Iterator[None]:
        handlers: dict[str, Callable[..., Any]] = {
            "trace": self._trace,
            "observe": self._observe,
            "search": self._search,
            "time": self._time,
            "check": self._check,
        }
        number = 0
        while True:
            while (command := read_json(command_path(self._folder, number))) is None:
                time.sleep(_POLL_S)
            try:
                reply = yield from handlers[command.pop("name")](**command)
            except Exception as error:  # warpsight records it, and starts the program again
                reply = {"error": f"{type(error).__name__}: {error}"}
            write_json(reply_path(self._folder, number, os.getpid()), reply)
            number += 1

    def _trace(self, steps: int, step_s: float) -> Generator[None, None, dict[str, Any]]:
        """Trace `steps` steps of about `step_s` seconds."""
        trace = StepTrace(self._torch, steps, step_s)
        while trace.at_boundary():
            yield
        path = os.path.join(self._folder, f"{os.getpid()}.json")
        trace.save(path, self.facts)
        return {"path": path}

    def _observe(self) -> Generator[None, None, dict[str, Any]]:
        """Watch a few steps, and offer the changes that apply."""
        step = self._step = ObservedStep(self.hooks, self.page_faults)
        self.hooks.events.interceptor = self.hooks.calls
        yield from step.find_models()
        finders = [make_finder(step) for make_finder in FINDERS]
        with ExitStack() as undo:
            for finder in finders:
                finder.watch(undo)
            yield from step.watch(undo)
        devices = devices_in_use(self._torch)
        if devices:  # by then the program has let go of the outputs that it does not keep
            yield
            yield
        problems = []
        for finder in finders:
            try:
                self._changes.update((change.offer.key, change) for change in finder.changes())
            except Exception as error:  # a version of a library that hides what this change needs
                problems.append(f"{type(finder).__name__}: {type(error).__name__}: {error}")
        return {
            "offers": [change.offer for change in self._changes.values()],
            "problems": problems,
            "files": sorted({os.path.realpath(str(module.__file__)) for module in user_modules()}),
            "device": self._torch.cuda.get_device_name(devices[0]) if devices else "CPU",
            "other_gpu_load": self.facts.get("other_gpu_load"),
            "memory_bytes": self._torch.cuda.mem_get_info(devices[0])[1] if devices else None,
        }

    def _search(self, key: str) -> Generator[None, None, dict[str, Any]]:
        """Find the values of a change that has some to choose."""
        return {"offer": (yield from self._changes[key].search())}

    def _time(self, active: Sequence[Any], lead_in: int, steps: int) -> Generator[None, None, dict[str, Any]]:
        """With these changes on, let `lead_in` steps pass, and time the next `steps`."""
        cuda = self._torch.cuda
        compiled_before = compilations()
        self._switch_to(active)
        for _ in range(lead_in):
            yield
        devices = devices_in_use(self._torch)
        for device in devices:
            cuda.synchronize(device)
            cuda.reset_peak_memory_stats(device)
        start_ns = time.perf_counter_ns()
        for _ in range(steps):
            yield
        for device in devices:
            cuda.synchronize(device)
        return {
            "step_ns": (time.perf_counter_ns() - start_ns) / steps,
            "peak_bytes": self._peak_bytes(devices),
            "compilations": compilations() - compiled_before,
        }

    def _check(
        self, key: str, old: Sequence[Any], new: Sequence[Any], undone: str | None
    ) -> Generator[None, None, dict[str, Any]]:
        """Record the old side, the new side, and the old side again, which shows what varies by itself.

        `undone` names a change that has been on since the start, and that the old side is to do without.
        """
        recordings = [OutputRecording(self._torch) for _ in range(3)]

        def record_sides(record: Callable[[OutputRecording], None]) -> None:
            for active, recording in zip((old, new, old), recordings):  # noqa: B905
                self._switch_to(active)
                with ExitStack() as undo:
                    replace(undo, self, "_is_recording", True)
                    if undone and undone in UNDONE and active is old:
                        UNDONE[undone](self._torch, undo)
                    record(recording)

        change = self._changes.get(key)
        narrowest = None
        if change and change.checks_itself:
            yield from change.prepare_check()
            record_sides(change.record)
        else:
            yield from self._replay_calls(record_sides, without_dropout=bool(change and change.redraws_dropout))
            narrowest = narrowest_type(self._torch, self._step.models)
        stem = os.path.join(self._folder, f"record{os.getpid()}")
        sides = [recording.save(f"{stem}-{number}.npz") for number, recording in enumerate(recordings)]
        return {
            "sides": sides,
            "narrowest_type": narrowest,
            "must_repeat": change.must_repeat if change else None,
            "difference": change.difference if change else None,
        }

    def _replay_calls(self, record_sides: Callable[..., None], *, without_dropout: bool) -> Iterator[None]:
        """For one step, replay each model's first call in each of its modes, just before the program makes it."""
        replayed = set()
        errors: list[Exception] = []

        def on_call(kind: str, call: HookedCall, proceed: Callable[[HookedCall], Any]) -> Any:
            models = (known for known in self._step.models if known.model is call.model and known.kind == kind)
            observed = next(models, None)
            mode = (id(observed), self._torch.is_grad_enabled())
            if observed and mode not in replayed and not errors:
                replayed.add(mode)
                replay = CallReplay(self._torch, observed, call, proceed)
                options = {
                    "with_gradients": self._step.computes_gradients,
                    "without_dropout": without_dropout and observed.draws_random_numbers,
                }
                try:
                    record_sides(lambda recording: replay.record(recording, **options))
                except Exception as error:  # it is ours, and must not reach the program's own handlers
                    errors.append(error)
            return proceed(call)

        with ExitStack() as undo:
            replace(undo, self.hooks.calls, "watcher", on_call)
            yield
        if errors:
            raise errors[0]

    def _peak_bytes(self, devices: Sequence[int]) -> int | None:
        """The most that was in use on any one GPU. A CUDA graph's replay uses its whole pool without allocating."""
        cuda = self._torch.cuda
        peaks = {device: cuda.max_memory_allocated(device) for device in devices}
        if peaks and any(self._changes[key].offer.cost == COSTLY for (key, _), _ in self._active):
            for segment in cuda.memory_snapshot():
                if any(segment.get("segment_pool_id", ())) and segment["device"] in peaks:
                    peaks[segment["device"]] += segment["total_size"] - segment["allocated_size"]
        return max(peaks.values(), default=None)

    def _switch_to(self, active: Sequence[Any]) -> None:
        """Have just these changes on. Each is its key and its choice. Those that lead both lists stay on."""
        while [entry for entry, _ in self._active] != list(active[: len(self._active)]):
            self._active.pop()[1].close()
        for entry in active[len(self._active) :]:
            key, choice = entry
            if key not in self._changes:
                raise LookupError("the step of this run does not have what the change applies to")
            undo = ExitStack()
            self._active.append((entry, undo))
            self._changes[key].switch_on(undo, choice)
        config = getattr(vars(self._torch).get("_dynamo"), "config", None)
        if config is not None:
            config.cache_size_limit = max(config.cache_size_limit, _RECOMPILE_LIMIT)
