"""`tune` from start to end: measure the program, try its changes, write the patches, and run those."""

from __future__ import annotations

import dataclasses
import os
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from warpsight.model.live import SHARED_GPU_LOAD
from warpsight.run.auto.program_runner import ProgramRunner
from warpsight.run.auto.tracing import keep_traces
from warpsight.run.console import shown_path
from warpsight.run.injected.warpsight_injected.tuner.messages import COSTLY
from warpsight.run.numbering import REPORTS_FOLDER, new_folder
from warpsight.run.tune import conclusion
from warpsight.run.tune.patched_runs import PatchedRuns, PatchOutcome
from warpsight.run.tune.patches import UserSources
from warpsight.run.tune.paused_run import CommandFailed, NoAnswer, RunEnded, Untunable
from warpsight.run.tune.program import Measurement, TunedProgram
from warpsight.run.tune.results import Trial, Tuning
from warpsight.run.tune.search import ChangeSearch
from warpsight.support.cleanup import scratch_folder, termination_as_interrupt
from warpsight.support.errors import ProfilingError, ReadError
from warpsight.support.files import write_output
from warpsight.support.wording import duration, percent, plural

if TYPE_CHECKING:
    from warpsight.program import ProgramDiagnosis

Diagnose = Callable[[Sequence[str]], "ProgramDiagnosis | None"]
"""Gives the verdict on some traces, or None if they hold no GPU work."""

# The numbers below are judgements.
_CLOCKING_STEADY_TIMES, _CACHED_COMPILING_S = 3, 15.0
"""Beside its start-up, a patched run takes this many steady times, and this long if it loads compiled code."""
_MOST_RESERVED_SHARE = 0.4
"""The most of the budget that is held back from the trials for the patched runs."""


class TuningSession:
    """The tuning of one program. Results go in a new `ncu-reports/tuneN` of the working folder."""

    def __init__(self, runner: ProgramRunner, budget_s: float, steady_s: float, diagnose: Diagnose) -> None:
        self._runner = runner
        self._budget_s = budget_s
        self._steady_s = steady_s
        self._diagnose = diagnose
        self._caveats: list[str] = []
        self._was_interrupted = False

    def run(self) -> Tuning:
        """Raises Untunable, or ProfilingError if the program fails by itself. Ctrl-C gives the result so far."""
        with termination_as_interrupt(), scratch_folder() as scratch:
            program = TunedProgram(self._runner, scratch, self._budget_s, self._steady_s)
            with closing(program):
                result = self._tune(program, self._measure_base(program))
        self._runner.console.clear()
        return dataclasses.replace(result, caveats=(*result.caveats, *self._runner.notes_on_files()))

    @cached_property
    def _folder(self) -> str:
        return new_folder(os.path.join(os.getcwd(), REPORTS_FOLDER), "tune")

    def _measure_base(self, program: TunedProgram) -> Measurement:
        try:
            return program.measure()
        except RunEnded as ended:
            if not ended.failure:
                raise Untunable("It ended before its steps could be examined.") from None
            raise ProfilingError(f"The program itself failed, with {ended.failure}.{ended.output}") from None
        except NoAnswer as error:
            raise Untunable(str(error) or "Its steps did not begin, or its ranks are not in step.") from None
        except CommandFailed as error:
            raise Untunable(f"Its step could not be examined: {error}.") from None

    def _tune(self, program: TunedProgram, base: Measurement) -> Tuning:
        self._runner.console.say(
            f"A step takes {duration(base.step_ns)}, and {plural(len(base.offers), 'change')} can be tried."
        )
        if not base.has_settled:
            self._caveats.append("The step's time had not settled when it was clocked.")
        if base.other_gpu_load is not None and base.other_gpu_load >= SHARED_GPU_LOAD:
            self._caveats.append(
                f"Other processes kept the GPU {percent(base.other_gpu_load)} busy before the program started. "
                "That inflates the times here, and can hide a change's gain. Run it again on a GPU of its own."
            )
        self._caveats += [f"One kind of change could not be tried here. {problem}" for problem in base.problems]
        sources = UserSources(base.files, os.getcwd())
        verdict = self._verdict(base, "before")
        search = ChangeSearch(program, base, verdict, sources, self._tell_of_trial)
        try:
            if not self._was_interrupted:
                self._run_trials(search, program, base)
        except KeyboardInterrupt:
            self._was_interrupted = True
        program.close()

        runs = PatchedRuns(program, search, sources, base.step_ns, was_interrupted=self._was_interrupted)
        exact = self._deliver(runs, "fixes.patch", changes_numerics=False)
        if exact.measured:
            verdict = self._verdict(exact.measured, "after")
        elif verdict:
            verdict = conclusion.without_answered_causes(verdict, search.kept)
        runs.was_interrupted |= self._was_interrupted
        best = self._deliver(runs, "numerics.patch", changes_numerics=True)
        self._was_interrupted = runs.was_interrupted
        self._caveats += runs.caveats
        if self._was_interrupted:
            self._caveats.insert(0, "Tuning was interrupted, and this is the result so far.")
        tuning = Tuning(
            command=shlex.join(self._runner.command),
            headline="",
            device=base.device,
            step_boundary=conclusion.step_description(base.boundary, base.events_per_step),
            base_step_ns=runs.base_step_ns,
            trials=conclusion.ordered_trials(search, runs.base_step_ns, was_interrupted=self._was_interrupted),
            verdict=verdict,
            was_interrupted=self._was_interrupted,
            caveats=tuple(self._caveats),
        )
        return conclusion.with_patches(tuning, exact, best)

    def _run_trials(self, search: ChangeSearch, program: TunedProgram, base: Measurement) -> None:
        """On a GPU, the trials get a new run, whose start-up does not count against the budget.

        Launches stay slower once PyTorch's profiler has run, and a slower host hides what a change saves on the GPU.
        """
        deadline = self._end_of_trials(program, base)
        if base.memory_bytes is not None:
            program.close()
            deadline += program.start_up_s
        search.run(deadline, self._new_run_s(program, base))

    def _new_run_s(self, program: TunedProgram, base: Measurement) -> float:
        """About how long it takes to start the program with its changes, and to clock it."""
        run_s = program.start_up_s + _CLOCKING_STEADY_TIMES * self._steady_s
        if any(offer.cost == COSTLY and not offer.obstacle for offer in base.offers):
            run_s += _CACHED_COMPILING_S
        return run_s

    def _end_of_trials(self, program: TunedProgram, base: Measurement) -> float:
        """When the trials must end, on the monotonic clock, for the patched runs to fit the budget."""
        runs = len({offer.changes_numerics for offer in base.offers if not offer.obstacle})
        reserved_s = min(runs * self._new_run_s(program, base), _MOST_RESERVED_SHARE * self._budget_s)
        return (program.steps_began or time.monotonic()) + self._budget_s - reserved_s

    def _deliver(self, runs: PatchedRuns, name: str, *, changes_numerics: bool) -> PatchOutcome:
        """Patch the kept changes of one kind, clock that copy of the program, and write the diff if it has any."""
        outcome = runs.add_patch(changes_numerics=changes_numerics)
        if not outcome.diff:
            return outcome
        path = os.path.join(self._folder, name)
        write_output(path, outcome.diff)
        return outcome._replace(path=shown_path(path))

    def _verdict(self, measured: Measurement, name: str) -> ProgramDiagnosis | None:
        if measured.memory_bytes is None:  # a trace on the CPU has no verdict
            return None
        try:
            return self._diagnose(keep_traces(measured.traces, self._folder, name))
        except KeyboardInterrupt:
            self._was_interrupted = True
        except ReadError as error:  # the trials stand without it
            self._caveats.append(f"The trace could not be analyzed. {error}")
        return None

    def _tell_of_trial(self, trial: Trial) -> None:
        self._runner.console.say(conclusion.progress_line(trial))
