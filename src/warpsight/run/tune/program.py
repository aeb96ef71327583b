"""The user's program over all of its runs: it is started again whenever it has ended, failed or hung."""

from __future__ import annotations

import json
import math
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from warpsight.run.auto import cupti
from warpsight.run.auto.gpu_load import other_gpu_loads
from warpsight.run.auto.program_runner import ProgramRunner
from warpsight.run.auto.tracing import KINETO_SETTINGS
from warpsight.run.injected.warpsight_injected import patched_sources
from warpsight.run.injected.warpsight_injected.agent.orders import Orders
from warpsight.run.injected.warpsight_injected.agent.step_trace import steps_to_trace
from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer
from warpsight.run.tune.paused_run import NoAnswer, PausedRun, Reply, RunEnded, Untunable
from warpsight.support.wording import plural

# The numbers below are judgements.
_FEWEST_STEPS = 20
"""A program that ends sooner has too few steps for a warm-up, the clock, a trace and a look at what it does."""
_CLOCKED_SHARE, _SPARE_STEPS, _SHORT_TRACE_STEPS = 0.6, 11, 3
"""A short program is clocked up to this share of its steps, as their number may vary, and leaves this many at least.
It is then traced for this many."""
_MOST_MEASURING_RUNS = 4
_WARM_UP_SHARE, _EARLIEST_STEP, _LATEST_STEP = 0.1, 6, 30
"""A restarted program is left alone for this share of its steps, within these bounds."""
_LONGEST_START_UP_S = 900.0
_SETTLING_SHARE, _LEAST_SETTLING_STEADY_TIMES = 0.1, 3
"""The wait for the step's time to settle takes at most this share of the budget, or this many steady times."""


class BudgetSpent(Exception):
    """The time for trials is over."""


class StartVariant(NamedTuple):
    """How the program is started, where that differs from the user's command."""

    sources: Mapping[str, bytes] = {}
    """The patched content of some of its files, by their real paths."""
    environment: Mapping[str, str] = {}


class Measurement(NamedTuple):
    """What a run shows before any change is tried."""

    step_ns: float
    """The mean step of the slowest rank, with no profiler."""
    median_ns: float
    has_settled: bool
    traces: Sequence[str]
    offers: Sequence[ChangeOffer]
    """The changes that apply on every rank."""
    problems: Sequence[str]
    """The errors of the kinds of change that could not tell whether they apply."""
    files: Sequence[str]
    """The user's loaded source files."""
    device: str
    memory_bytes: int | None
    """The size of the GPU's memory."""
    other_gpu_load: float | None = None
    """The share of the time in which other processes kept that GPU busy, before the first run."""
    boundary: str = "optimizer"
    """The kind of event that ends a step."""
    events_per_step: int = 1
    stall_period: int = 1
    """After how many steps their stalls repeat, if they do."""


class TunedProgram:
    """Gives commands to the program, starting it as needed. It must be closed."""

    def __init__(self, runner: ProgramRunner, scratch: str, budget_s: float, steady_s: float) -> None:
        self.deadline = math.inf
        """When commands are given up, on the monotonic clock."""
        self.activity = "Starting the program"
        """What the progress line says."""
        self.known_steps: int | None = None
        """How many steps the program takes, once it has been seen to end."""
        self.steps_began: float | None = None
        """When the first run's start-up was over, on the monotonic clock."""
        self.start_up_s = 0.0
        self.warmed_up: set[str] = set()
        """The sets of changes with which the present run has taken its first steps."""
        self.was_traced = False
        """Whether PyTorch's profiler has run in the present run, which leaves its launches slower."""
        self.variant = StartVariant()
        self.budget_s = budget_s
        self._runner = runner
        self._scratch = scratch
        patience_s = max(_SETTLING_SHARE * budget_s, _LEAST_SETTLING_STEADY_TIMES * steady_s)
        self._orders = Orders(
            "tune", scratch, steady_s, patience_s, least_silence_s=budget_s, other_gpu_loads=other_gpu_loads()
        )
        self._run: PausedRun | None = None
        self._run_count = 0
        self._start = time.monotonic()

    def close(self) -> None:
        """Stop the present run. The next command starts another."""
        run, self._run = self._run, None
        self.warmed_up, self.was_traced = set(), False
        if run:
            run.close()

    def use_variant(self, variant: StartVariant) -> None:
        """Start the program in this way from now on."""
        self.close()
        self.variant = variant

    def measure(self) -> Measurement:
        """In a new run, clock the step, trace it, and see which changes apply. The run is left paused."""
        orders = self._orders
        for _ in range(_MOST_MEASURING_RUNS):
            try:
                return self._measure(orders)
            except RunEnded as ended:
                if ended.failure and (not ended.status or ended.status["steps"] < _FEWEST_STEPS):
                    raise
                if not ended.status:
                    raise Untunable("It ended without a loop of PyTorch's that repeats.") from None
                self.note_end(ended)
                steps = min(ended.status["steps"], orders.known_steps or ended.status["steps"])
            if steps < _FEWEST_STEPS:
                taken = plural(steps, "step")
                raise Untunable(f"It ended after {taken}, and tuning needs {_FEWEST_STEPS}. Let it run for longer.")
            start_step = min(steps - _SPARE_STEPS, int(_CLOCKED_SHARE * steps))
            orders = self._orders._replace(known_steps=steps, start_step=start_step)
        raise Untunable("It ends sooner in each run.")

    def note_end(self, ended: RunEnded) -> None:
        """Learn from a run that has ended by itself how many steps the next will have."""
        if ended.status:
            self._learn_step(ended.status)
            self.known_steps = ended.status["steps"]

    def ask(self, name: str, limit_s: float, **arguments: object) -> list[Reply]:
        """Give a command to each rank. After any exception the run is over."""
        self.start()
        return self._ask(name, limit_s, **arguments)

    def start(self) -> None:
        """Start the program if it is not running, and bring it to where it can switch its changes."""
        if self._run is None:
            # Both sides of a trial share what is left of the program's warm-up.
            start_step = min(max(_EARLIEST_STEP, int(_WARM_UP_SHARE * (self.known_steps or 0))), _LATEST_STEP)
            self._begin(self._orders._replace(start_step=start_step))
            self._ask("observe", _LONGEST_START_UP_S)

    def start_and_settle(self) -> None:
        """If the program is not running and has steps to spare, start it and wait until its step's time settles."""
        if self._run is not None or self.known_steps:
            return
        try:
            self._begin(self._orders)
            self._ask("observe", _LONGEST_START_UP_S)
        except RunEnded as ended:
            if ended.failure:
                raise
            self.note_end(ended)

    def _measure(self, orders: Orders) -> Measurement:
        run = self._begin(orders)
        self._learn_step(run.statuses[0])
        clock = max((status["step"] for status in run.statuses), key=lambda step: step["mean_ns"])
        mean_s = clock["mean_ns"] / 1e9
        steps = steps_to_trace(mean_s, clock["median_ns"] / 1e9)
        if orders.known_steps:
            steps = min(steps, _SHORT_TRACE_STEPS)
        traced = self._ask("trace", _LONGEST_START_UP_S, steps=steps, step_s=mean_s)
        self.was_traced = True
        observed = self._ask("observe", _LONGEST_START_UP_S)
        offers_by_rank = [msgspec.convert(reply["offers"], list[ChangeOffer]) for reply in observed]
        common_keys = set.intersection(*({offer.key for offer in offers} for offers in offers_by_rank))
        return Measurement(
            step_ns=clock["mean_ns"],
            median_ns=clock["median_ns"],
            has_settled=clock["has_settled"] or bool(orders.known_steps),
            traces=[reply["path"] for reply in traced],
            offers=_with_distinct_titles([offer for offer in offers_by_rank[0] if offer.key in common_keys]),
            problems=observed[0]["problems"],
            files=observed[0]["files"],
            device=observed[0]["device"],
            memory_bytes=observed[0]["memory_bytes"],
            other_gpu_load=observed[0]["other_gpu_load"],
            boundary=run.statuses[0]["boundary"],
            events_per_step=run.statuses[0]["events_per_step"],
            stall_period=clock["stall_period"],
        )

    def _learn_step(self, status: Mapping[str, Any]) -> None:
        """Have every later run take the same event for its step."""
        if self._orders.boundary is None:
            self._orders = self._orders._replace(boundary=status["boundary"], events_per_step=status["events_per_step"])

    def _begin(self, orders: Orders) -> PausedRun:
        self.close()
        self._run_count += 1
        folder = os.path.join(self._scratch, f"run{self._run_count}")
        environment = {**KINETO_SETTINGS, **self.variant.environment, **self._patched_environment(folder)}
        if self._run_count == 1:  # it shows at once a program whose kernels are not PyTorch's
            environment |= cupti.injection()
        start = time.monotonic()
        run = self._run = PausedRun(self._runner, orders._replace(folder=folder), environment)
        try:
            run.await_steps(self.budget_s, max(_LONGEST_START_UP_S, self.budget_s), self._show_progress)
        except BaseException:
            self.close()
            raise
        finally:
            if self.steps_began is None and run.steps_began:
                self.steps_began, self.start_up_s = run.steps_began, run.steps_began - start
        return run

    def _patched_environment(self, folder: str) -> dict[str, str]:
        copies = {}
        for number, (path, content) in enumerate(self.variant.sources.items()):
            copies[path] = f"{folder}-source{number}"
            with open(copies[path], "wb") as file:
                file.write(content)
        return {patched_sources.VARIABLE: json.dumps(copies)} if copies else {}

    def _ask(self, name: str, limit_s: float, **arguments: object) -> list[Reply]:
        assert self._run is not None
        try:
            return self._run.ask(name, limit_s, self._show_progress, **arguments)
        except NoAnswer:
            self.close()
            raise NoAnswer(f"The program hung: it had not finished its steps after {limit_s:.0f} s.") from None
        except BaseException:
            self.close()
            raise

    def _show_progress(self) -> None:
        now = time.monotonic()
        if now > self.deadline:
            raise BudgetSpent
        self._runner.console.progress(f"{self.activity}: {now - self._start:.0f} s")


def _with_distinct_titles(offers: Sequence[ChangeOffer]) -> list[ChangeOffer]:
    """The offers, where those that share a title, as two optimizers' do, are told apart by line, or else by number."""
    shared = Counter(offer.title for offer in offers)
    titles = []
    for offer in offers:
        if shared[offer.title] > 1 and offer.where:
            titles.append(f"{offer.title} at {os.path.basename(offer.where.file)}:{offer.where.line}")
        else:
            titles.append(offer.title)
    totals, seen = Counter(titles), Counter[str]()
    distinct = []
    for offer, title in zip(offers, titles, strict=True):
        seen[title] += 1
        suffix = f" ({seen[title]} of {totals[title]})" if totals[title] > 1 else ""
        distinct.append(offer._replace(title=title + suffix))
    return distinct
