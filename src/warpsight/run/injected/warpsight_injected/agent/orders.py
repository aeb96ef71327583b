"""What warpsight and the agent tell each other."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

START_FILE = "start.json"
"""Written by warpsight when every process has been clocked. It holds the number of the step at which all trace."""

CLOCK_FILE = "clock"
"""Made by warpsight when CUPTI has traced enough. `tracer.c` then records kernels alone, and sampling ends."""

WATCHING, CLOCKING, READY, TRACING, TUNING = "watching", "clocking", "ready", "tracing", "tuning"
"""The states of a live agent, in order. It traces or it tunes, and writes each state to `PID.status`."""
DONE, NO_STEP, ENDED = "done", "no step", "ended"
"""The final states: its work is done, no hook shows its steps, or the program ended first."""


class Orders(NamedTuple):
    """What the agent is to do in one run."""

    mode: str
    """`live`, `tune`, `windows`, `cupti` for samples of the stack alone, or `ncu` to start ncu as a step starts."""
    folder: str
    steady_s: float = 3.0
    """For how long the step's time must hold to count as settled."""
    patience_s: float = 30.0
    """For how long to wait for that."""
    boundary: str | None = None
    """The kind of event that ended a step in an earlier run."""
    events_per_step: int = 1
    known_steps: int | None = None
    """How many steps the program took in an earlier run, which ended before it was traced."""
    rank: int | None = None
    """The one rank that is to start ncu. With None, every process does."""
    start_step: int | None = None
    """The step at which the tuner takes over. The steps before it are clocked only if `known_steps` is given."""
    least_silence_s: float = 0.0
    """For how long a program may go without an event, where that is longer than the agent would wait by itself."""
    other_gpu_loads: dict[str, float] | None = None
    """By each GPU's UUID, the share of the time in which it was busy before the program started."""


def write_json(path: str, content: Any) -> None:
    """Write a file so that its reader sees all of it or none."""
    draft = f"{path}-{os.getpid()}.part"
    with open(draft, "w", encoding="utf-8") as file:
        json.dump(content, file)
    os.replace(draft, path)


def read_json(path: str) -> Any:
    """The content of a file of `write_json`, or None if it is not there yet."""
    try:
        with open(path, encoding="utf-8") as file:
            return json.load(file)
    except FileNotFoundError:
        return None
