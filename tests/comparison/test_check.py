import json

import pytest
from support import DATA, DEMO, made_up, report

import warpsight
from warpsight import Launch

BASELINE_V1 = DATA / "baseline-v1.json"


@pytest.mark.parametrize(("first", "second", "status"), [(1, 2, 0), (2, 1, 1)])
def test_a_slowdown_between_two_launches(cli, first, second, status):
    assert cli("check", DEMO, "--launch", first, "--launch", second, "--max-slowdown", "5%").status == status


def test_a_saved_baseline_gates_like_its_report(cli, tmp_path):
    saved = tmp_path / "baseline.json"
    assert cli("check", DEMO, "--save", saved).status == 0
    assert saved.stat().st_size < 4000
    assert cli("check", saved, DEMO, "--max-slowdown", "0%").status == 0
    stored = json.loads(saved.read_text())
    stored["launches"][2]["duration_ns"] *= 0.9
    saved.write_text(json.dumps(stored), encoding="utf-16")
    failed = cli("check", saved, DEMO, "--max-slowdown", "5%")
    assert failed.status == 1
    assert "FAIL transpose_padded" in failed.out
    assert cli("check", saved, DEMO, "--max-slowdown", "15%").status == 0


def test_a_version_1_baseline_still_opens():
    outcome = warpsight.check(DEMO, baseline=BASELINE_V1, max_slowdown=0.01)
    assert outcome
    assert len(outcome.outcomes) == 3


def test_the_json_of_analyze_serves_as_a_baseline(cli, tmp_path):
    cli(DEMO, "-o", tmp_path / "verdict.json")
    assert cli("check", tmp_path / "verdict.json", DEMO, "--max-slowdown", "1").status == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 1, "version": 2, "launches": []}', "Upgrade"),
        ('{"schema": 1, "launches": [{"index": 0', "not a sound baseline"),
        ('{"schema": 1, "pairs": []}', "not a baseline"),
        ('{"schema": 1, "launches": []}', "no launches"),
    ],
)
def test_a_bad_baseline_is_named(cli, tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    outcome = cli("check", tmp_path / "bad.json", DEMO, "--max-slowdown", "5%")
    assert outcome.status == 2
    assert words in outcome.err


def test_a_missing_kernel_never_passes():
    launches = report(DEMO)
    assert not warpsight.check(launches.select([0, 1]), baseline=launches, max_slowdown="500%")
    assert not warpsight.check(launches.select(2), baseline=launches.select(1), max_slowdown="5%")
    assert warpsight.check(launches.select(2), baseline=launches.select(1), max_slowdown="5%", match="order")


def test_missing_metrics_never_pass():
    bare = Launch(made_up({}))
    assert not warpsight.check(bare, baseline=bare, max_slowdown="5%")
    assert not warpsight.check(bare, forbid=["local_memory"])
    for assertion in ("launch__registers_per_thread < 999", "bound != dram", "bank_conflicts != real"):
        assert not warpsight.check(bare, assertions=[assertion])


@pytest.mark.parametrize(
    ("option", "text", "status"),
    [
        ("--assert", "duration < 0.4ms", 0),
        ("--assert", "duration < 300us", 1),
        ("--assert", "dram__bytes.sum.per_second >= 1.5TB/s", 0),
        ("--assert", "bound == l1", 0),
        ("--assert", "bank_conflicts != real", 1),
        ("--assert", "duration < 3 furlongs", 2),
        ("--assert", "duration", 2),
        ("--forbid", "local_memory", 0),
        ("--forbid", "any", 1),
        ("--forbid", "shared_bank_conflicts:80%", 0),
        ("--forbid", "gremlins", 2),
        ("--max-slowdown", "5%", 2),
    ],
)
def test_conditions(cli, option, text, status):
    assert cli("check", DEMO, "--launch", 1, option, text).status == status


@pytest.mark.parametrize("limit", ["nan", "inf%", "soon"])
def test_a_bad_limit_is_refused(cli, limit):
    assert cli("check", DEMO, DEMO, "--max-slowdown", limit).status == 2
