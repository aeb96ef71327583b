"""Tracing a few whole steps with PyTorch's profiler, and saving them with what was measured."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

from .statements import StatementTracer, as_python_frames
from .triton_arguments import TritonArguments

# These are judgements, which keep a trace under about 100 MB and a few seconds to save.
_USUAL_STEPS, _UNEVEN_STEPS = 4, 20
"""How many steps are traced. Uneven ones need more, for their mean to show."""
_UNEVEN_ABOVE = 1.1
"""Steps are uneven where their mean is this many times their median."""
_MOST_TRACED_S = 1.5
_LONG_STEP_S = 0.3
"""A longer step is traced without a warm-up, and with its statements but not every call of Python."""


def make_profiler(torch: Any, *, with_operators: bool, with_stacks: bool = False) -> Any:
    """PyTorch's profiler, not yet started. Without operators it records only the GPU's work, which is cheap."""
    profile = torch.autograd.profiler.profile
    settings: dict[str, Any] = {}
    if torch.version.cuda:
        has_use_device = "use_device" in profile.__init__.__code__.co_varnames
        settings.update({"use_device": "cuda"} if has_use_device else {"use_cuda": True})
    if with_operators:
        # Without this, only one thread's operators are recorded. Older versions of PyTorch lack it.
        with suppress(AttributeError, TypeError):
            settings["experimental_config"] = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
    return profile(
        use_kineto=True, use_cpu=with_operators, record_shapes=with_operators, with_stack=with_stacks, **settings
    )


def note_rank(torch: Any) -> None:
    """Put this process's rank in the trace of the profiler that is running."""
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        ranks = {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}
        torch.autograd._add_metadata_json("distributedInfo", json.dumps(ranks))


def save_trace(profiler: Any, path: str, live: dict[str, Any]) -> None:
    """Write the trace of a stopped profiler to `path`, with `live` as the fields of its `LiveRun`."""
    draft = path + ".part"
    profiler.export_chrome_trace(draft)
    with open(draft, "rb") as file:
        members = as_python_frames(file.read()).lstrip()[1:]
    with open(draft, "wb") as file:
        file.writelines([b'{"warpsight": ', json.dumps({"live": live}).encode(), b",", members])
    os.replace(draft, path)


def steps_to_trace(mean_s: float, median_s: float) -> int:
    """How many steps of this mean and median time a trace should hold."""
    wanted = _UNEVEN_STEPS if mean_s > _UNEVEN_ABOVE * median_s else _USUAL_STEPS
    return max(1, min(wanted, int(_MOST_TRACED_S / mean_s)))


class StepTrace:
    """One run of the profiler over `steps` steps of about `step_s` seconds. Call `at_boundary` before each."""

    def __init__(self, torch: Any, steps: int, step_s: float) -> None:
        is_long = step_s > _LONG_STEP_S
        self.profiler = make_profiler(torch, with_operators=True, with_stacks=not is_long)
        self._torch = torch
        self._steps = steps
        self._next_step = 0 if is_long else -1
        """The number of the step that begins at the next boundary. Step -1 lets CUPTI warm up, and is not recorded."""
        self._step_span: Any = None
        self._statements: StatementTracer | None = None
        self._is_prepared = False
        self._arguments = TritonArguments(torch)

    def at_boundary(self) -> bool:
        """End a step and begin the next. Returns False if the last has ended, and the trace is to be saved."""
        if not self._is_prepared:
            self._is_prepared = True
            self.profiler._prepare_trace()
        if self._next_step == 0:
            self._start()
        self._end_step()
        self._next_step += 1
        if 0 < self._next_step <= self._steps:
            self._step_span = self._torch.autograd.profiler.record_function(f"ProfilerStep#{self._next_step}")
            self._step_span.__enter__()
        return self._next_step <= self._steps

    def stop(self) -> None:
        """Stop the profiler, if it has been started."""
        if self._statements:
            self._statements.stop()
        self._arguments.stop()
        self._end_step()
        if self._next_step > 0:
            self.profiler.__exit__(None, None, None)

    def save(self, path: str, live: dict[str, Any]) -> None:
        """Stop the profiler, and write its trace to `path` with the facts of `live`."""
        note_rank(self._torch)
        self.stop()
        traced = {"has_statements": self._statements is not None, "argument_bytes": self._arguments.bytes}
        save_trace(self.profiler, path, {**live, **traced})

    def _start(self) -> None:
        self.profiler._start_trace()
        if StatementTracer.is_available(self._torch):
            self._statements = StatementTracer(self._torch)
            self._statements.start()

    def _end_step(self) -> None:
        if self._step_span is not None:
            self._step_span.__exit__(None, None, None)
            self._step_span = None
