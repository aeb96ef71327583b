"""Make this program faster: try the fixes on the running program, and hand over a patch that is measured."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpsight.run.console import Console
from warpsight.run.options import AutoOptions, NcuOptions, split_words
from warpsight.run.tune.results import Tuning
from warpsight.support.errors import ProfilingError, UsageError

if TYPE_CHECKING:
    from warpsight.program import ProgramDiagnosis

DEFAULT_BUDGET_S = 300.0


def tune(
    command: Sequence[str | os.PathLike[str]] | str,
    *,
    budget: float = DEFAULT_BUDGET_S,
    steady: float = AutoOptions.steady,
    quiet: bool = False,
) -> Tuning:
    """Try changes inside a running PyTorch program, keep those that gain and compute the same, and write a patch.

    `budget` is the seconds for all but the start-ups before the first trial, and `steady` the seconds for which the
    program's steps must hold their pace before they are clocked. Its files are never changed: the patches go in
    `ncu-reports/tuneN`. Ctrl-C gives the result so far. A program that cannot be tuned gets a result with the `reason`
    and, where it can be traced, its verdict. Raises ProfilingError if the program fails by itself.
    """
    from warpsight.run.auto.program_runner import ProgramRunner
    from warpsight.run.guard.file_guard import NoGuardError
    from warpsight.run.ncu.recording import check_program
    from warpsight.run.tune.paused_run import Untunable
    from warpsight.run.tune.session import TuningSession

    if not (0 < budget < math.inf and 0 < steady < math.inf):
        raise UsageError("The budget and the steady time must be more than 0 seconds.")
    words = split_words(command) if isinstance(command, str) else command
    if not isinstance(words, Sequence) or not words:
        raise UsageError('Give the command that runs the program, such as ["python", "train.py"].')
    arguments = [str(word) for word in words]
    check_program(arguments)
    console = Console(quiet, keep_stdout=True)
    runner = ProgramRunner(arguments, console, NcuOptions(quiet=quiet))
    try:
        return TuningSession(runner, budget, steady, _verdict_on).run()
    except NoGuardError as error:
        raise UsageError(
            f"{error.problem} tune never runs unguarded, as a trial's weights must not be saved."
        ) from None
    except Untunable as error:
        reason = str(error)
    console.clear()
    verdict, caveats = _verdict_without_trials(arguments, budget, steady, quiet)
    return Tuning(
        command=shlex.join(arguments),
        headline=f"This program cannot be tuned. {reason}",
        reason=reason,
        device=verdict.device if verdict else None,
        base_step_ns=verdict.step_ns if verdict else None,
        verdict=verdict,
        caveats=(*caveats, *runner.notes_on_files()),
    )


def _verdict_on(traces: Sequence[str]) -> ProgramDiagnosis | None:
    from warpsight.api.trace import Trace
    from warpsight.readers.traces import open_traces

    verdict = Trace(open_traces(traces)).diagnose()
    return verdict if verdict.steps else None


def _verdict_without_trials(
    command: Sequence[str], budget: float, steady: float, quiet: bool
) -> tuple[ProgramDiagnosis | None, list[str]]:
    """What `run --auto` says of the program from a trace alone, and why it says nothing if it does not."""
    from warpsight.api.auto import examine
    from warpsight.run.doctor import gpu_problem

    if problem := gpu_problem():
        return None, [f"It was not traced either. {problem}"]
    try:
        auto, options = AutoOptions(budget=0, steady=steady), NcuOptions(quiet=quiet, timeout=budget)
        trace, failure = examine(command, (), {}, auto, options)
    except ProfilingError as error:
        return None, [f"It could not be traced either. {error}"]
    return trace.diagnose(), [str(failure)] if failure else []
