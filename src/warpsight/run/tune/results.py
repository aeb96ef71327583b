"""The result of tuning a program. All times are in ns."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from warpsight.model import Location, Result
from warpsight.run.verify.results import Agreement, Interval

if TYPE_CHECKING:
    from warpsight.program import ProgramDiagnosis

TrialStatus = Literal["kept", "no_gain", "slower", "differs", "failed", "not_tried"]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What came of one change."""

    change: str
    """The name of its kind, such as `fused_optimizer`."""
    title: str
    cause: str | None
    """The cause of a program's verdict that it answers."""
    status: TrialStatus
    changes_numerics: bool = False
    where: tuple[Location, ...] = ()
    """The lines that its edit touches or, failing that, the line that it is about."""
    step_ns: float | None = None
    """The step with this change and those that were kept before it, by the trials."""
    speedup: float | None = None
    """The median of the rounds' ratios: the step without the change over the step with it."""
    speedup_range: Interval | None = None
    """The 95% interval of the speedup, or None after too few rounds."""
    rounds: int = 0
    outputs: Agreement | None = None
    """None for a change that gained nothing, which is not checked."""
    peak_bytes: tuple[int, int] | None = None
    """The peak of PyTorch's GPU memory without the change and with it. None on a CPU."""
    detail: str = ""
    """Why it was not kept, in sentences."""
    instruction: str | None = None
    """For a kept change that no patch holds, how to make it by hand."""


def joint_speedup(trials: Iterable[Trial]) -> float:
    """The product of the trials' speedups."""
    return math.prod(trial.speedup or 1 for trial in trials)


@dataclass(frozen=True, kw_only=True)
class Tuning(Result):
    """Which changes make a program faster, by how much, and the patches that make them."""

    view = "tuning"

    command: str
    headline: str
    reason: str | None = None
    """Why the program could not be tuned, if it could not."""
    device: str | None = None
    step_boundary: str | None = None
    """What ends a step, such as `each update of the optimizer`."""
    base_step_ns: float | None = None
    exact_step_ns: float | None = None
    """The step with `patch` applied. With no patch, it is that with the kept changes that preserve the numerics."""
    best_step_ns: float | None = None
    """The same, with `numerics_patch` and its changes as well."""
    patches_were_run: bool = False
    """Whether those times were clocked in patched copies of the program. Otherwise they follow from the trials."""
    patch: str | None = None
    """The path of the diff of the changes that preserve the numerics. `git apply` takes it in the working folder."""
    numerics_patch: str | None = None
    """The path of the diff of the other changes, which goes on top of `patch`."""
    diff: str = ""
    numerics_diff: str = ""
    trials: tuple[Trial, ...] = ()
    """The kept changes in the order in which they add up, and then the others."""
    verdict: ProgramDiagnosis | None = None
    """The verdict on the program with `patch` applied, which lists what is left. None without a trace of GPU work."""
    was_interrupted: bool = False
    caveats: tuple[str, ...] = ()
