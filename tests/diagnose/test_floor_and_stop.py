"""A floor is a bound, and "stop tuning" needs proof that the bytes are needed."""

import json
from functools import cache

import pytest
from support import H200, PLANTED, PUBLIC, ROOT, SHARED, made_up, needs_shared, record, report

from warpsight import Expectation
from warpsight.kernel.attribution.opcode_mix import PER_OPCODE
from warpsight.kernel.diagnosis import diagnose
from warpsight.kernel.diagnosis.measurements import Measurements, peak_bandwidth
from warpsight.kernel.diagnosis.needed_traffic import L2_SIZE, needed_traffic
from warpsight.metrics import Lookup
from warpsight.metrics import names as m

KERNELS = ROOT / "corpus" / "kernels"
MANIFESTS = [PLANTED / "fit.json", *(KERNELS / half / "own.json" for half in ("fit", "studied", "rare"))]
MANIFESTS += sorted(SHARED.glob("pairs/*.json"))
PAIRS = {
    pair["name"]: {**pair, "file": manifest.parent / pair["file"]}
    for manifest in MANIFESTS
    for pair in json.loads(manifest.read_text())["pairs"]
}
FILES = sorted({pair["file"] for pair in PAIRS.values()} | {*PUBLIC.glob("reports/*.ncu-rep*"), *H200.glob("[gi]*z")})
SATURATED_DRAM = {m.DURATION: 1e6, m.COMPUTE: 10, m.MEMORY: 90, m.DRAM: 90, m.L2: 40, m.L1: 20, m.DRAM_RATE: 9e11}


@cache
def diagnoses(file):
    return [launch.diagnose() for launch in report(file)]


def before(name):
    return record(PAIRS[name]["file"], PAIRS[name]["before"][0])


def after(name):
    return record(PAIRS[name]["file"], PAIRS[name]["after"][0])


def test_no_twin_with_the_same_numerics_beats_a_floor():
    # A fix that fuses several launches does other work than any of them.
    twins = [pair for pair in PAIRS.values() if pair["exact"] and len(pair["before"]) == 1]
    floors = {pair["name"]: diagnoses(pair["file"])[pair["before"][0]] for pair in twins}
    floors = {name: slow for name, slow in floors.items() if slow.floor_ns}
    assert len(floors) > 0.85 * len(twins)  # 86% of the repository's own pairs have one
    assert [
        name for name, slow in floors.items() if slow.floor_ns > slow.duration_ns * (1 - PAIRS[name]["saving"])
    ] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_no_floor_implies_more_than_a_peak_and_no_saving_beats_it(file):
    for diagnosis in diagnoses(file):
        floor_ns, duration_ns = diagnosis.floor_ns, diagnosis.duration_ns
        if floor_ns is None:
            continue
        assert floor_ns <= duration_ns
        if diagnosis.floor_reason.startswith("DRAM"):
            amount, unit = diagnosis.floor_reason.split()[-2:]
            stated_bytes = float(amount) * 1000 ** "BkMG".index(unit[0].replace("b", "B"))
            assert stated_bytes / floor_ns * 1e9 <= 1.01 * peak_bandwidth(Lookup(diagnosis.launch))
        if not any(finding.cause in ("slow_pipe", "tensor_cores_unused") for finding in diagnosis.findings):
            for point in diagnosis.roofline.points if diagnosis.roofline else ():
                is_debug = diagnosis.top and diagnosis.top.cause == "debug_build"
                if point.peak_flops_per_s and not is_debug:
                    assert point.flops_per_s * duration_ns / floor_ns <= 1.02 * point.peak_flops_per_s, diagnosis.name
        best_savings = [fix.saving_range[1] for fix in diagnosis.fixes if fix.saving_range]
        assert all(duration_ns * (1 - saving + 1e-4) >= floor_ns for saving in best_savings)
        assert all(step.after_ns >= floor_ns for step in diagnosis.plan)


def test_the_arithmetic_of_a_debug_build_sets_no_floor():
    assert diagnose(before("growth")).floor_ns is None


def test_bytes_that_are_mostly_unproven_set_no_floor():
    traffic = needed_traffic(Measurements(before("spmv")))
    assert not traffic.is_settled and traffic.needed_bytes < traffic.most_needed_bytes / 2
    assert diagnose(before("spmv")).floor_ns is None


@pytest.mark.parametrize("name", ["field", "softmax", "solve"])
def test_spills_and_unused_sectors_do_not_hide_the_floor(name):
    traffic = needed_traffic(Measurements(before(name)))
    assert traffic.needed_bytes < traffic.moved_bytes / 2
    fixed_ns = diagnose(after(name)).duration_ns
    assert fixed_ns / 2 < diagnose(before(name)).floor_ns < fixed_ns


@pytest.mark.parametrize(("moved_bytes", "launch_ns"), [(500, 1400), (500_000, 2100)])
def test_a_launch_without_data_has_a_lower_fixed_cost(moved_bytes, launch_ns):
    peak_bytes_per_ns, duration_ns = 1000, 4000
    percent = max(100 * moved_bytes / duration_ns / peak_bytes_per_ns, 1)
    dram = {m.MEMORY: percent, m.DRAM: percent, m.DRAM_RATE: percent * 1e10, m.DRAM_BYTES: moved_bytes}
    values = {m.DURATION: duration_ns, m.COMPUTE: 1, **dram, L2_SIZE: 4e6, m.INSTRUCTIONS: 1000, PER_OPCODE: 1000}
    launch = made_up(values, {PER_OPCODE: {"IADD3": 1000}})
    assert diagnose(launch).floor_ns == pytest.approx(launch_ns + moved_bytes / peak_bytes_per_ns)


def test_the_launch_alone_is_no_floor_for_long_integer_work():
    diagnosis = diagnose(before("hamming"))
    assert diagnosis.duration_ns > 50_000 and diagnosis.floor_ns is None


def test_data_that_blocks_share_is_not_taken_for_needed():
    traffic = needed_traffic(Measurements(before("beams")))
    assert not traffic.is_settled and traffic.needed_bytes < 0.1 * traffic.moved_bytes


def test_a_footprint_prices_the_rereads_of_blocks_that_share_data():
    spectra_bytes, power_bytes = 64 * 8 * 131072, 32 * 4 * 131072
    finding = diagnose(before("beams"), footprint_bytes=spectra_bytes + power_bytes).top
    assert (finding.cause, finding.basis) == ("redundant_traffic", "counted")
    assert "83.9 MB of inputs and outputs" in finding.summary and 0.1 < finding.saving < PAIRS["beams"]["saving"]
    assert diagnose(before("beams"), Expectation(bytes=spectra_bytes + power_bytes)).top == finding


def test_reading_more_than_the_arguments_hold_is_priced():
    spectra_bytes, power_bytes = 64 * 8 * 131072, 32 * 4 * 131072
    diagnosis = diagnose(before("beams"), argument_bytes=spectra_bytes + power_bytes)
    assert diagnosis.top.cause == "redundant_traffic" and "hold only 83.9 MB" in diagnosis.top.summary
    assert 0.1 < diagnosis.top.saving < PAIRS["beams"]["saving"] and not diagnosis.at_roof


@pytest.mark.parametrize("share_of_traffic", [1, 30])
def test_large_arguments_prove_nothing(share_of_traffic):
    """They may be a pool, of which the kernel reads one part many times."""
    launch = before("beams")
    argument_bytes = share_of_traffic * Lookup(launch).peek(m.DRAM_BYTES)
    with_arguments, without = diagnose(launch, argument_bytes=argument_bytes), diagnose(launch)
    assert (with_arguments.findings, with_arguments.floor_ns) == (without.findings, without.floor_ns)
    assert not with_arguments.at_roof


def test_a_footprint_alone_says_nothing_of_the_arithmetic():
    prediction = diagnose(before("beams"), Expectation(bytes=8e7)).prediction
    assert prediction.expected == "80 MB" and prediction.summary.startswith("Those bytes need")


def test_a_plain_stream_is_told_to_stop():
    assert diagnose(after("modulate")).at_roof


@needs_shared
def test_the_bytes_of_a_second_pass_are_not_taken_for_needed():
    traffic = needed_traffic(Measurements(after("groupnorm")))
    assert not traffic.is_all_needed and traffic.needed_bytes < 0.7 * traffic.moved_bytes


@pytest.mark.parametrize(
    ("blocks", "footprint_bytes", "at_roof", "words"),
    [
        (300_000, None, True, "stop tuning"),  # 12 bytes a thread
        (1000, None, False, "--expect bytes="),
        (1000, 8.5e8, True, "stop tuning"),
        (1000, 1e10, False, "--expect bytes="),  # The launch touches only part of its buffers.
    ],
)
def test_a_saturated_dram_is_a_roof_only_with_proof(blocks, footprint_bytes, at_roof, words):
    launch = made_up({**SATURATED_DRAM, m.GRID_SIZE: blocks, m.BLOCK_SIZE: 256})
    diagnosis = diagnose(launch, footprint_bytes=footprint_bytes)
    assert (diagnosis.bound, diagnosis.at_roof, bool(diagnosis.floor_ns)) == ("dram", at_roof, at_roof)
    assert words in diagnosis.conclusion


def test_a_footprint_shows_rereads_in_a_thin_input():
    launch = made_up({**SATURATED_DRAM, m.GRID_SIZE: 1000, m.BLOCK_SIZE: 256})
    diagnosis = diagnose(launch, footprint_bytes=3e8)
    assert diagnosis.top.cause == "redundant_traffic" and "about 3 times" in diagnosis.top.summary
    assert diagnosis.floor_ns == pytest.approx(3e5, rel=0.01)


def test_a_typical_rewrite_is_a_range_and_counted_waste_a_figure():
    tiles, conflicts = diagnose(before("tile_64x64")), diagnose(before("elements"))
    assert (tiles.top.basis, conflicts.top.basis) == ("typical", "counted")
    low, high = (round(100 * end) for end in tiles.top.saving_range)
    assert low % 5 == high % 5 == 0
    assert f"typically saves {low}–{high}%, leaving between" in " ".join(str(tiles).split())
    assert f"saves {conflicts.top.saving:.0%} (" in str(conflicts)
    assert json.loads(tiles.render("json"))["findings"][0]["basis"] == "typical"
