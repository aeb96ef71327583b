"""The wavefront model against the hardware's own counts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA

from warpsight import UsageError
from warpsight.banks import wavefronts


def measured(name):
    return [json.loads(line) for line in (DATA / "banks" / name).read_text().splitlines()]


def test_every_measured_load_and_store():
    patterns = measured("loads_and_stores.jsonl")
    assert len(patterns) == 509
    assert [one for one in patterns if wavefronts(one["op"], one["addresses"]).wavefronts != one["wavefronts"]] == []


def test_every_measured_atomic_and_copy():
    patterns = measured("atomics_and_copies.jsonl")
    assert len(patterns) == 400
    for one in patterns:
        cost = wavefronts(one["op"], one["addresses"])
        assert (cost.wavefronts, cost.modelled) == (one["wavefronts"], True), one
        if one["op"].startswith(("ld", "st")):
            assert cost.wavefronts - cost.ideal == one["conflicts"], one


@pytest.mark.parametrize("op", ["cp.async.cg", "atom64", "atom_add64"])
def test_what_is_not_modelled_says_so(op):
    assert not wavefronts(op, [0]).modelled


@pytest.mark.parametrize(
    ("op", "addresses", "expected"),
    [
        ("ld32", [128 * lane for lane in range(32)], (32, 1)),
        ("ld32", [0] * 32, (1, 1)),
        ("ld64", [8 * lane for lane in range(32)], (2, 2)),
        ("ld64", [lane // 2 * 8 for lane in range(32)], (1, 1)),
        ("st64", [lane // 2 * 8 for lane in range(32)], (2, 2)),
        ("ld128", [16 * lane for lane in range(32)], (4, 4)),
        ("ld128", [0] * 32, (2, 2)),
        ("st128", [16 * lane for lane in range(8)], (1, 1)),
        ("ldmatrix.x2.trans", [128 * lane for lane in range(32)], (16, 2)),
        ("ld32", [None] * 32, (0, 0)),
    ],
)
def test_wavefronts_and_ideal(op, addresses, expected):
    cost = wavefronts(op, addresses)
    assert (cost.wavefronts, cost.ideal) == expected


def test_it_names_the_lanes_that_collide():
    (phase,) = wavefronts("ld32", [0, 128, 128, 4]).phases
    assert [(queue.bank, queue.turns) for queue in phase.queues] == [(0, ((0,), (1, 2))), (1, ((3,),))]


@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from(["ld8", "ld32", "ld64", "ld128", "st64", "st128", "ldmatrix_x4"]),
    st.lists(st.none() | st.integers(0, 200), min_size=32, max_size=32),
    st.integers(0, 64),
)
def test_moving_the_whole_warp_changes_nothing(op, slots, shift):
    here = wavefronts(op, [slot and 16 * slot for slot in slots])
    there = wavefronts(op, [None if slot is None else 16 * (slot + shift) for slot in slots])
    assert here.ideal <= here.wavefronts == there.wavefronts


@pytest.mark.parametrize(
    ("op", "addresses", "message"),
    [
        ("ld64", [4], "multiple of 8"),
        ("ld32", [-4], "whole number"),
        ("ld32", [1.0], "whole number"),
        ("ld32", [True], "whole number"),
        ("ld32", [0] * 33, "32 lanes"),
        ("ld24", [0], "cannot move 24 bits"),
        ("ldmatrix_x3", [0], "1, 2 or 4"),
        ("fetch", [0], "not an operation"),
    ],
)
def test_bad_patterns(op, addresses, message):
    with pytest.raises(UsageError, match=message):
        wavefronts(op, addresses)
