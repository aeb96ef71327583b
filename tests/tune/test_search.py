"""The decisions of a search: which change comes first, and what its timings and its memory allow."""

import dataclasses
import json
import math
import random
import time

import pytest
from support import ROOT

import warpsight
from warpsight.findings.results import JointSaving
from warpsight.run.injected.warpsight_injected.tuner.messages import COSTLY, RESTART, ChangeOffer, SourceEdit
from warpsight.run.tune.conclusion import without_answered_causes
from warpsight.run.tune.patched_runs import PatchedRuns
from warpsight.run.tune.patches import UserSources
from warpsight.run.tune.program import Measurement, StartVariant
from warpsight.run.tune.results import Tuning
from warpsight.run.tune.search import ChangeSearch
from warpsight.run.verify.results import Agreement

GIGABYTE = 10**9


def offer(name, *causes, **fields):
    return ChangeOffer(name, name, name, causes, f"Make {name}.", **fields)


class SimulatedProgram:
    """A step of 10 ms with noise, which each change multiplies by its factor. Its clock is its own."""

    budget_s, known_steps, variant = 300, None, StartVariant()

    def __init__(self, factors, noise=0.0, peaks=None, seed=0):
        self.factors, self.noise, self.peaks, self.random = factors, noise, peaks or {}, random.Random(seed)
        self.warmed_up, self.tried, self.now_s, self.deadline = set(), [], 0.0, math.inf

    def start(self):
        pass

    close = start

    def ask(self, name, _limit_s, active=(), steps=0, **_):
        keys = [key for key, _ in active]
        self.tried += [key for key in keys if key not in self.tried]
        step_ns = 1e7 * math.prod(self.factors[key] for key in keys) * self.random.lognormvariate(0, self.noise)
        self.now_s += (steps + 1) * step_ns / 1e9
        peak = max([GIGABYTE, *(self.peaks.get(key, 0) for key in keys)])
        return [{"step_ns": step_ns, "peak_bytes": peak, "compilations": 0}]


@pytest.fixture
def searched(monkeypatch, tmp_path):
    monkeypatch.setattr("warpsight.run.tune.search.judge_outputs", lambda *_, **__: Agreement("agree", ""))

    def search(program, offers, verdict=None, deadline=math.inf, new_run_s=0, **measured):
        with monkeypatch.context() as patches:
            patches.setattr(time, "monotonic", lambda: program.now_s)
            base = Measurement(1e7, 1e7, True, (), offers, (), (), "GPU", 10 * GIGABYTE)._replace(**measured)
            result = ChangeSearch(program, base, verdict, UserSources([], str(tmp_path)), lambda _: None)
            result.run(deadline, new_run_s)
        return result

    return search


@pytest.fixture(scope="module")
def verdict():
    (trace,) = (ROOT / "src" / "warpsight" / "data").glob("*.json*")
    return warpsight.load(trace).diagnose()


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.3])
def test_noise_is_seldom_kept_and_a_real_gain_is(searched, noise):
    """The interval may keep noise in 2.5% of trials. It does in about 1%, so chance alone does not fail this test."""

    def kept(factor):
        programs = [SimulatedProgram({"a": factor}, noise, seed=seed) for seed in range(1000)]
        return sum(bool(searched(program, [offer("a")]).kept) for program in programs)

    assert kept(1.0) <= 25 and kept(0.7) >= 980


def test_cheap_changes_come_first_in_the_verdicts_order_and_those_of_numerics_last(searched, verdict):
    top = verdict.findings[0].cause
    offers = [offer("tf32", top, changes_numerics=True), offer("graphs", top, cost=COSTLY), offer("a"), offer("b", top)]
    program = SimulatedProgram(dict.fromkeys(("tf32", "graphs", "a", "b"), 0.5))
    search = searched(program, offers, verdict, deadline=300)
    assert program.tried == ["b", "a", "graphs", "tf32"] and search.trials["b"].cause == top


def test_slow_cheap_trials_do_not_use_up_the_time_of_the_change_that_promises_most(searched, verdict):
    cheap = [offer(f"cheap{number}") for number in range(20)]
    program = SimulatedProgram({**{one.key: 1.0 for one in cheap}, "graphs": 0.2})
    search = searched(program, [*cheap, offer("graphs", verdict.findings[0].cause, cost=COSTLY)], verdict, deadline=8)
    assert program.tried[0] == "cheap0" and [one.key for one in search.kept] == ["graphs"]


@pytest.mark.parametrize(
    ("new_run_s", "bf16_factor", "tried"),
    [
        (20, 0.5, ["graphs", "cudnn", "bf16", "tf32"]),
        (90, 0.5, ["graphs", "bf16", "tf32"]),
        (90, 1.0, ["graphs", "bf16", "tf32", "cudnn"]),
    ],
)
def test_a_long_shot_does_not_take_the_time_of_the_others(searched, new_run_s, bf16_factor, tried):
    offers = [
        offer("cudnn", is_long_shot=True),
        offer("graphs", cost=COSTLY),
        offer("tf32", changes_numerics=True, is_long_shot=True),
        offer("bf16", changes_numerics=True),
    ]
    program = SimulatedProgram({"cudnn": 1.0, "graphs": 0.5, "tf32": 1.0, "bf16": bf16_factor})
    searched(program, offers, deadline=300, new_run_s=new_run_s)
    assert program.tried == tried


def test_a_change_that_can_save_little_waits_until_the_step_is_short_enough(searched):
    offers = [offer("tiny", most_saving_ns=1e3), offer("small", most_saving_ns=2e5), offer("large")]
    program = SimulatedProgram({"small": 0.9, "large": 0.1})
    trials = searched(program, offers).trials
    assert program.tried == ["large", "small"] and trials["small"].status == "kept"
    assert trials["tiny"].status == "not_tried" and "too little" in trials["tiny"].detail


@pytest.mark.parametrize(("factor", "tried"), [(0.5, ["first"]), (1.0, ["first", "second"])])
def test_a_superseded_change_is_tried_only_if_its_rival_is_not_kept(searched, factor, tried):
    program = SimulatedProgram({"first": factor, "second": 0.1})
    searched(program, [offer("first", rivals="compile"), offer("second", rivals="compile", superseded_by="first")])
    assert program.tried == tried


def test_without_a_trace_of_the_copy_what_was_fixed_is_not_left_for_the_user(verdict):
    fixed = verdict.findings[0].cause
    left = without_answered_causes(verdict, [offer("graphs", fixed)])
    assert left.findings == tuple(finding for finding in verdict.findings if finding.cause != fixed)
    assert left.headline.startswith("Before the changes") and without_answered_causes(verdict, []) is verdict


def test_of_rivals_only_the_fastest_stays_with_its_whole_gain(searched):
    offers = [offer(name, rivals="compile") for name in ("blocks", "whole", "graphs")]
    search = searched(SimulatedProgram({"blocks": 0.8, "whole": 0.5, "graphs": 0.7}), offers)
    assert [trial.status for trial in search.trials.values()] == ["no_gain", "kept", "slower"]
    assert search.trials["whole"].speedup == pytest.approx(2)


def test_a_change_that_nearly_fills_the_memory_is_not_kept(searched):
    program = SimulatedProgram({"a": 0.5, "b": 0.5}, peaks={"a": 9 * GIGABYTE, "b": 4 * GIGABYTE})
    trials = searched(program, [offer("a"), offer("b")]).trials
    assert trials["a"].status == "failed" and "90%" in trials["a"].detail
    assert (trials["b"].status, trials["b"].peak_bytes) == ("kept", (GIGABYTE, 4 * GIGABYTE))


def test_what_the_budget_does_not_reach_is_not_tried(searched):
    trials = searched(SimulatedProgram({"a": 0.5, "b": 0.5}), [offer("a"), offer("b")], deadline=1.5).trials
    assert [trial.status for trial in trials.values()] == ["kept", "not_tried"] and "--budget" in trials["b"].detail


class SimulatedEpochs(SimulatedProgram):
    """Each 48th step stalls for 0.4 s, whatever is changed."""

    steps_taken = 0

    def ask(self, name, limit_s, steps=0, **arguments):
        (reply,) = super().ask(name, limit_s, steps=steps, **arguments)
        first = self.steps_taken + 1
        self.steps_taken = first + steps
        stalls = sum(step % 48 == 0 for step in range(first, self.steps_taken))
        return [{**reply, "step_ns": reply["step_ns"] + 4e8 * stalls / max(steps, 1)}]


def test_a_gain_is_timed_over_whole_periods_of_the_stalls(searched):
    step_ns = 1e7 + 4e8 / 48
    trial = searched(SimulatedEpochs({"a": 0.5}), [offer("a")], step_ns=step_ns, stall_period=48).trials["a"]
    speedup = step_ns / (step_ns - 5e6)
    assert trial.status == "kept" and trial.speedup_range == pytest.approx((speedup, speedup))


def test_a_trial_that_noise_has_left_open_says_so(searched):
    trials = [searched(SimulatedProgram({"a": 1.0}, noise), [offer("a")]).trials["a"] for noise in [0.001] + [1.0] * 9]
    assert not trials[0].detail and any("varied too much" in trial.detail for trial in trials[1:])


def test_a_small_gain_in_noise_does_not_hold_up_the_others_and_is_still_found(searched):
    waits_s, kept = [], 0
    for seed in range(40):
        program = SimulatedProgram({"small": 0.95, "large": 0.95}, noise=0.05, seed=seed)
        ask = program.ask

        def noting(name, limit_s, active=(), program=program, ask=ask, **arguments):
            if "large" in dict(active) and "large" not in program.tried:
                waits_s.append(program.now_s)
            return ask(name, limit_s, active, **arguments)

        program.ask = noting
        kept += searched(program, [offer("small"), offer("large", cost=COSTLY)]).trials["small"].status == "kept"
    assert max(waits_s) < 7 and kept >= 20


def test_a_change_that_includes_a_failed_one_is_not_tried(searched):
    program = SimulatedProgram({"whole": 0.5, "graphs": 0.1}, peaks={"whole": 9 * GIGABYTE})
    trials = searched(program, [offer("whole"), offer("graphs", includes="whole")]).trials
    assert program.tried == ["whole"] and trials["graphs"].detail == "It includes whole, which failed."


class SimulatedRestarts(SimulatedProgram):
    """Its change is made at the start. The first stretches of that run are slow unless it is left to settle."""

    was_traced = False

    def __init__(self, factor, cold_stretches=0, stalled_stretch=None, **options):
        super().__init__({}, **options)
        self.factor, self.cold_stretches, self.stalled_stretch = factor, cold_stretches, stalled_stretch
        self.stretches = 0

    def use_variant(self, variant):
        self.variant, self.stretches = variant, 0

    def start_and_settle(self):
        if self.variant.environment:
            self.cold_stretches = 0

    def ask(self, name, limit_s, **arguments):
        (reply,) = super().ask(name, limit_s, **arguments)
        self.stretches += 1
        if self.variant.environment:
            is_slow = self.stretches <= self.cold_stretches or self.stretches == self.stalled_stretch
            reply["step_ns"] *= 3 if is_slow else self.factor
        return [reply]


AT_THE_START = offer("a", cost=RESTART, environment={"FAST": "1"})


@pytest.mark.parametrize("disturbance", [{"cold_stretches": 30}, {"stalled_stretch": 4}])
def test_neither_the_warm_up_of_a_new_run_nor_one_stall_hides_its_gain(searched, disturbance):
    trial = searched(SimulatedRestarts(0.5, **disturbance), [AT_THE_START]).trials["a"]
    assert trial.status == "kept" and trial.speedup_range == pytest.approx((2, 2))


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_noise_is_seldom_kept_across_a_new_start(searched, noise):
    programs = [SimulatedRestarts(1.0, noise=noise, seed=seed) for seed in range(1000)]
    assert sum(bool(searched(program, [AT_THE_START]).kept) for program in programs) <= 25


def test_a_run_that_ends_before_it_settles_is_known_to_be_short(paused):
    program = paused("""
        import os, time, torch
        optimizer = torch.optim.SGD(torch.nn.Linear(8, 8).parameters(), 0.1)
        for _ in range(int(os.environ.get("STEPS", 10**9))):
            time.sleep(0.01)
            optimizer.step()
    """).program
    program.use_variant(StartVariant(environment={"STEPS": "12"}))
    program.start_and_settle()
    assert program.known_steps == 12


def test_a_change_that_needs_a_new_start_is_tried_in_a_patched_copy(paused):
    started = paused("""
        import time, torch
        torch.backends.cudnn.benchmark = False
        step_s = 0.01 if torch.backends.cudnn.benchmark else 0.04
        model = torch.nn.Linear(8, 8)
        while True:
            time.sleep(step_s)
            model(torch.randn(64, 8))
    """)
    edit = SourceEdit("set_target", callee=r"cudnn\.benchmark", code="True")
    offers = [offer("cudnn_benchmark_on", cost=RESTART, recipes=((edit,),))]
    search = ChangeSearch(started.program, started.measured._replace(offers=offers), None, started.sources, print)
    search.run(math.inf, 0)
    (trial,) = search.trials.values()
    assert (trial.status, trial.outputs.status) == ("kept", "agree") and trial.speedup > 2


def test_what_is_left_is_listed_with_its_line(searched, verdict):
    search = searched(SimulatedProgram({"a": 0.5}, peaks={"a": 2 * GIGABYTE}), [offer("a")])
    trial = dataclasses.replace(search.trials["a"], title="<b>a</b>")
    result = Tuning(command="python x.py", headline="Faster.", base_step_ns=1e7, trials=(trial,), verdict=verdict)
    text = " ".join(str(result).split())
    assert "1 GB → 2 GB" in text and f"Left for you {verdict.findings[0].title}, at" in text
    assert "<b>a" not in result.render("html") and "<b>a" not in result.render("markdown")
    assert json.loads(result.render("json"))["program"]["findings"][0]["cause"] == verdict.findings[0].cause


def test_what_is_left_does_not_contradict_the_trials(searched, verdict):
    top = verdict.findings[0]

    def text_after(factor):
        offers = [offer("tf32", top.cause, changes_numerics=True)]
        trials = searched(SimulatedProgram({"tf32": factor}), offers, verdict, deadline=300).trials
        result = Tuning(command="x", headline="", base_step_ns=1e7, trials=tuple(trials.values()), verdict=verdict)
        return " ".join(str(result).split())

    assert top.title in text_after(1.0) and "Tried, with no gain: tf32." in text_after(1.0)
    assert top.title not in text_after(0.5)


def test_what_is_left_names_a_failed_trial_and_a_joint_saving(searched, verdict):
    top = dataclasses.replace(verdict.findings[0], saving=0.0, joint=JointSaving(("other",), ("Other",), 0.21))
    verdict = dataclasses.replace(verdict, findings=(top,))
    program = SimulatedProgram({"a": 0.5}, peaks={"a": 9 * GIGABYTE})
    trials = searched(program, [offer("a", top.cause)], verdict).trials
    result = Tuning(command="x", headline="", base_step_ns=1e7, trials=tuple(trials.values()), verdict=verdict)
    text = " ".join(str(result).split())
    assert "saves an estimated 21% together with the fix for “Other”." in text and "ruled out above: a." in text


class RestartedProgram:
    """Gives the next of its step times at each start, from one list when it is patched and another when it is not."""

    budget_s, start_up_s = 300, 0

    def __init__(self, unchanged_ms, patched_ms):
        self.steps_ms = {False: unchanged_ms, True: patched_ms}

    def use_variant(self, variant):
        self.is_patched = bool(variant.sources)

    def measure(self):
        step_ns = self.steps_ms[self.is_patched].pop(0) * 1e6
        return Measurement(step_ns, step_ns, True, (), (), (), (), "GPU", None)

    def close(self):
        pass


class AnySources:
    """Sources in which every change has a place."""

    def place(self, offer):
        return True

    def patched(self, offers):
        return {offer.key: b"" for offer in offers}

    def overridden_options(self, offer):
        return []

    def diff(self, before, after):
        return b"a diff"


@pytest.mark.parametrize(
    ("first_ms", "unchanged_ms", "patched_ms", "reported_ms", "has_caveat"),
    [
        (10, [], [5.2], (10, 5.2), False),
        (12, [10], [5], (10, 5), False),
        (10, [], [6, 5], (10, 5), False),
        (10, [10.5], [3], (10, 3), True),
    ],
    ids=["runs and trials agree", "busy at the start", "busy at the end", "the copy really is faster"],
)
def test_a_run_that_a_busy_machine_slowed_is_repeated(
    searched, first_ms, unchanged_ms, patched_ms, reported_ms, has_caveat
):
    search = searched(SimulatedProgram({"a": 0.5}), [offer("a")])
    program = RestartedProgram(unchanged_ms, patched_ms)
    runs = PatchedRuns(program, search, AnySources(), first_ms * 1e6, was_interrupted=False)
    outcome = runs.add_patch(changes_numerics=False)
    assert (runs.base_step_ns / 1e6, outcome.step_ns / 1e6) == pytest.approx(reported_ms)
    assert not unchanged_ms and not patched_ms
    assert bool(runs.caveats) == has_caveat


def test_two_runs_of_the_unchanged_program_that_disagree_are_both_told(searched):
    search = searched(SimulatedProgram({"a": 0.5}), [offer("a")])
    runs = PatchedRuns(RestartedProgram([10], [5]), search, AnySources(), 30e6, was_interrupted=False)
    runs.add_patch(changes_numerics=False)
    (caveat,) = runs.caveats
    assert runs.base_step_ns == 10e6 and "took 30 ms a step in one run, and 10 ms in another" in caveat


def test_a_remark_that_two_kept_changes_share_is_made_once(searched):
    search = searched(SimulatedProgram({"a": 0.5, "b": 0.5}), [offer(name, remark="Mind this.") for name in "ab"])
    runs = PatchedRuns(RestartedProgram([], [2.5]), search, AnySources(), 10e6, was_interrupted=False)
    runs.add_patch(changes_numerics=False)
    assert runs.caveats == ["With a and b: Mind this."]
