"""Finding the period of steps that stall, so that their mean is taken over whole periods."""

import random
from types import SimpleNamespace

import pytest

from warpsight.run.injected.warpsight_injected.agent import clock
from warpsight.run.injected.warpsight_injected.agent.stalls import (
    has_few_stalls,
    has_stalls,
    stall_period,
    whole_periods,
)
from warpsight.run.injected.warpsight_injected.agent.steps import ClockedStretch


def stretches_of(times_s, length=23, gpu_wait_s=0.0):
    pieces = [times_s[start : start + length] for start in range(0, len(times_s), length)]
    return [ClockedStretch(sum(piece) + gpu_wait_s, piece, 0) for piece in pieces]


def noisy(pattern, count, seed):
    generator = random.Random(seed)
    offset = generator.randrange(len(pattern))
    return [pattern[(offset + step) % len(pattern)] * generator.lognormvariate(0, 0.15) for step in range(count)]


@pytest.mark.parametrize(
    "pattern",
    [[0.5] + [0.03] * 15, [0.4, 0.1] + [0.02, 0.06] * 7, [0.1] * 3 + [0.01] * 7],
    ids=["a short epoch", "with two workers that take turns", "three steps in ten"],
)
def test_the_mean_is_taken_over_whole_periods(pattern):
    for seed in range(50):
        stretches = stretches_of(noisy(pattern, 69, seed))
        period = stall_period(stretches)
        assert period % len(pattern) == 0
        earlier, later = whole_periods(stretches, period)
        assert len(earlier.host_times_s) == len(later.host_times_s) and len(later.host_times_s) % period == 0
        assert (earlier.mean_s + later.mean_s) / 2 == pytest.approx(sum(pattern) / len(pattern), rel=0.2)


def test_a_slow_first_step_does_not_hide_the_period():
    times_s = ([0.5] + [0.03] * 15) * 4
    assert stall_period(stretches_of([9.0, *times_s[1:]])) == 16


def test_the_warm_up_stays_out_of_a_short_programs_periods(monkeypatch):
    now_s = 0.0
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: now_s))
    monkeypatch.setattr(clock, "devices_in_use", lambda _: [])
    steps = clock.StepClock(None, SimpleNamespace(loaders={}))
    for number in range(1, 47):
        now_s += 0.03 + 0.5 * (number % 20 == 7) + 5 * (number == 7)
        steps.end_step()
        if number in (16, 32, 46):
            steps.end_stretch()
    assert steps.result("optimizer")["step"]["mean_ns"] == pytest.approx(55e6)


def test_one_stall_has_no_period_and_noise_is_no_stall():
    lone = stretches_of([0.03] * 30 + [0.5] + [0.03] * 30)
    assert has_few_stalls(lone) and stall_period(lone) == 1
    assert not has_few_stalls(stretches_of(random.Random(0).choices([0.01, 0.01, 0.1], k=69)))
    assert not any(has_stalls(stretches_of(noisy([0.03], 69, seed))) for seed in range(50))


def test_a_host_that_runs_ahead_of_the_gpu_does_not_stall():
    queueing = ([0.001] * 15 + [0.05] * 8) * 3
    assert not has_stalls(stretches_of(queueing, gpu_wait_s=0.7))
