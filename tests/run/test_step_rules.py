"""How the live agent finds the step among a program's events, and tells that its time has settled."""

import pytest

from warpsight.run.injected.warpsight_injected.agent.steps import (
    ClockedStretch,
    EventSource,
    ProgramEvent,
    find_rule,
    have_settled,
)

SOURCES = {
    "o": EventSource("optimizer", 0),
    "p": EventSource("optimizer", 1),
    "b": EventSource("backward", 2),
    "l": EventSource("loader", 3),
    "m": EventSource("module", 4),
    "n": EventSource("module", 5),
}


@pytest.mark.parametrize(
    ("letters", "source", "events_per_step"),
    [
        ("lmbo" * 20, "o", 1),
        (("lmb" * 4 + "o") * 20, "o", 1),  # gradient accumulation
        (("mbo" * 5 + "nbp") * 20, "p", 1),  # a critic, and then its generator
        (("m" * 32 + "nbo" * 4) * 12, "o", 4),  # a rollout and its updates
        (("m" * 12 + "mbo" * 2) * 10 + "m" * 13 + "bo", "o", 2),  # the rollout comes before most of the later updates
        (("m" * 12 + "mbo" * 2) * 11 + "m" * 13 + "bo", "o", 2),
        (("m" * 32 + "bo" * 4) * 9 + ("m" * 32 + "nbo" * 4) * 3, "o", 4),  # with a module that was found late
        (("lmbo" * 50 + "lm" * 3) * 6, "o", 1),  # a brief evaluation after each epoch
        (("m" + "n" * 16) * 10, "m", 1),  # an encoder, and a decoder for each token
        ("mbo" * 5 + "m" * 100, "m", 1),  # training is over
    ],
)
def test_the_step_is_found(letters, source, events_per_step):
    events = [ProgramEvent(SOURCES[letter], number / 100) for number, letter in enumerate(letters)]
    assert find_rule(events) == (SOURCES[source], events_per_step)


def test_two_steps_are_too_few():
    assert find_rule([ProgramEvent(SOURCES[letter], number) for number, letter in enumerate("mbombo")]) is None


def stretch(*times_s, compilations=0):
    return ClockedStretch(sum(times_s), times_s, compilations)


def test_a_warm_up_or_a_compilation_has_not_settled_and_a_stall_has():
    assert have_settled(stretch(1, 1, 1), stretch(1.02, 1, 1.01))
    assert have_settled(stretch(1, 1, 1, 1), stretch(1, 1, 3, 1))
    assert not have_settled(stretch(4, 3, 2), stretch(1.5, 1, 1))
    assert not have_settled(stretch(4, 1, 1, 1), stretch(1, 1, 1, 1))
    assert not have_settled(stretch(1, 1, 1), stretch(1, 1, 1, compilations=1))
