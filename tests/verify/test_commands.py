"""Sides that are commands: their times, what they print and write, and what the result may say of them."""

import os
import shlex
import sys
import time

import psutil
import pytest

import warpsight
from warpsight.run.verify.command_outputs import compare_runs
from warpsight.run.verify.commands import RunOutput
from warpsight.run.verify.printed import printed_time_ns
from warpsight.run.verify.redaction import command_label

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses sh and echo")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_commands_are_timed_from_start_to_exit():
    result = warpsight.verify("sleep 0.08", ["true"], timeout=2)
    assert result.timings[0].before_ns > 8e7 and result.speedup > 1
    assert result.outputs.status == "not checked" and not result


def test_work_in_the_background_counts():
    """The end of that work is found by polling, and so is known only to some milliseconds."""
    assert warpsight.verify("true", "sh -c 'sleep 0.2 &'", timeout=2).timings[0].after_ns > 1.8e8


def test_a_printed_time_is_used(cli):
    before, after = "T=3 sh -c 'echo sum 7; echo took 9 s; echo took: $T ms'", "printf 'sum 7\\ntook 1500us'"
    outcome = cli("verify", before, after, "--printed", "took", "--format", "markdown")
    assert outcome.status == 0 and "| 3 ms | 1.5 ms | 2.000× |" in outcome.out


@pytest.mark.parametrize(
    ("text", "ms"),
    [
        ("time 5 ms\ncompile_time 1 ms\nruntime 1 ms\nwarm-up-time 1 ms\ntimes 1 ms\ntime2 1 ms", 5),
        ("time 1 ms\ntime 1,500.0 ms", 1500),
        ("time=1_500 us", 1.5),
        ("time: .5s", 500),
        ("time: 2 seconds, and the time is up", 2000),
        ("time: 1.5 milliseconds", 1.5),
        ("time (ms): 3.5", 3.5),
        ("\x1b[1mtime\x1b[0m 2E+1 msec", 20),
        ("time 1 ms\ntime 1,5 ms", None),
        ("time 1 ms\ntime nan ms", None),
        ("time 1 ms\ntime 1500", None),
        ("time 3 samples", None),
    ],
)
def test_the_last_printed_time(text, ms):
    assert printed_time_ns(text, "time") == (ms and pytest.approx(ms * 1e6))


def runs(*texts, stream="stdout"):
    return [RunOutput("", "", {})._replace(**{stream: text}) for text in texts]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["42"], ["41"], "differ"),
        (["42"], [""], "differ"),
        (["42"], ["42", "41"], "differ"),
        (["1000000"], ["1000001"], "differ"),
        (["PASSED in 3 ms"], ["FAILED in 1 ms"], "differ"),
        (["loss 0.5"], ["loss 0.6"], "differ"),
        (["loss 2.3026"], ["loss 2.3025"], "agree"),
        (["sum 1234.5678"], ["sum 1234.5601"], "agree"),
        (["sum 7 in 1,500.0 ms (3.2 GB/s, 5 TFLOPS, 9 it/s)"], ["sum 7 in 900us (8 GB/s, 9 TFLOPS, 70 it/s)"], "agree"),
        (["2024-01-02 10:11:12,345 n=7 elapsed: 0.5"], ["2024-01-02 10:11:13,001 n=7 elapsed: 0.1"], "agree"),
        (['{"step_time": 0.5, "sum": 7}'], ['{"step_time": 0.1, "sum": 8}'], "differ"),
        (['{"step_time": 0.5, "sum": 7}'], ['{"step_time": 0.1, "sum": 7}'], "agree"),
        (["found 42 samples"], ["found 41 samples"], "differ"),
        (["7\n0.51", "7\n0.52"], ["7\n0.11"], "agree"),
        (["7 0.51", "7 0.52"], ["8 0.11"], "differ"),
        (["ok\nloss 0.51", "ok\nloss 0.52"], ["ok\nloss nan"], "differ"),
        (["step 1 loss 0.51", "step 1 loss 0.52"], ["step 1 loss 9.0"], "not checked"),
        (["kernel 2 ms"], ["kernel 1 ms"], "not checked"),
    ],
)
def test_printed_text(old, new, expected):
    assert compare_runs(runs(*old), runs(*new), None).status == expected


def test_a_log_on_standard_error_is_compared_where_its_wording_is_the_same():
    old = runs("a.py:3: UserWarning: slow\nloss 0.5", stream="stderr")
    assert compare_runs(old, runs("compiling 2 graphs\nloss 0.5", stream="stderr"), None).status == "agree"
    assert compare_runs(old, runs("loss 0.7", stream="stderr"), None).status == "differ"


@pytest.mark.parametrize(("script", "expected"), [("echo 1 >y", "agree"), ("echo 2 >y", "differ"), (":", "differ")])
def test_named_files_are_compared_and_left_as_they_were(tmp_path, script, expected):
    (tmp_path / "y").write_text("1")
    result = warpsight.verify("sh -c 'echo 1 >y'", ["sh", "-c", script], outputs="y", timeout=1.5, precision="50%")
    assert result.outputs.status == expected and (tmp_path / "y").read_text() == "1"


@pytest.mark.parametrize(("factor", "expected"), [(1 + 1e-6, "agree"), (1.1, "differ")])
def test_a_file_of_arrays_is_compared_by_value(factor, expected):
    import io

    import numpy as np

    def saved(scale):
        np.save(file := io.BytesIO(), np.linspace(1, 2, 50, dtype=np.float32) * np.float32(scale))
        return [RunOutput("", "", {"y.npy": file.getvalue()})]

    assert compare_runs(saved(1), saved(factor), None).status == expected


@pytest.mark.parametrize(
    ("command", "options", "status", "words"),
    [
        ("sh -c 'echo no device; exit 4'", (), 3, "no device"),
        ("./absent", (), 3, "Cannot start"),
        ("echo 3", ("--printed", "took"), 3, "printed no time"),
        ("true", ("--outputs", "y.npy"), 2, "does not write"),
        ("true | true", (), 2, "No shell"),
        ("echo 'a", (), 2, "quotation"),
        ("", (), 2, "empty"),
    ],
)
def test_a_bad_command_is_named(cli, command, options, status, words):
    outcome = cli("verify", command, "true", *options)
    assert outcome.status == status and words in outcome.err


def test_the_output_does_not_replace_a_commands_script(cli, tmp_path):
    (tmp_path / "run.py").write_text("print(1)")
    command = shlex.join([sys.executable, "run.py"])
    assert cli("verify", command, command, "-o", "run.py").status == 2


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    command = ["sh", "-c", 'sleep 60 & echo $! > "$0"; wait', tmp_path / "pid"]
    with pytest.raises(warpsight.ProfilingError, match="timeout"):
        warpsight.verify(command, "true", timeout=0.5, allow_writes=True)
    pid = int((tmp_path / "pid").read_text())
    time.sleep(0.1)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    "command",
    [
        "team=falcon true",
        "A=1 /usr/bin/env -u B team=falcon true",
        "nice env 'team=big falcon' true",
        "sh -c 'export team=\"big falcon\"; true'",
        "sh -c team=falcon\\ true",
        "docker run -e team=falcon --env=b=falcon -eC=falcon image",
        "srun --export=ALL,TEAM=falcon true",
    ],
)
def test_a_label_holds_no_value_of_a_variable(command):
    assert "falcon" not in command_label(shlex.split(command))


def test_a_label_keeps_the_rest_of_a_script():
    assert command_label(["bash", "-ec", "T='big falcon' ./a; ./b"]) == "bash -ec 'T=… ./a; ./b'"


def test_a_label_keeps_a_programs_own_options():
    assert command_label(["python", "train.py", "lr=0.1", "--size=4"]) == "python train.py lr=0.1 --size=4"


@pytest.mark.parametrize("format", ["text", "markdown", "json", "html"])
def test_no_result_holds_the_value_of_a_variable(cli, format):
    sides = "TEAM=falcon printenv TEAM", "env TEAM=osprey printenv TEAM"
    outcome = cli("verify", *sides, "--timeout", 1, "--format", format)
    assert outcome.status == 1 and "falcon" not in outcome.out and "osprey" not in outcome.out


@pytest.mark.parametrize("rest", ["sh -c 'echo $TEAM; exit 1'", "true | true", "echo 'a"])
def test_no_error_holds_the_value_of_a_variable(cli, rest):
    outcome = cli("verify", f"TEAM=falcon {rest}", "true")
    assert outcome.status > 1 and "falcon" not in outcome.err


@pytest.mark.parametrize(
    ("printed", "written", "status", "is_pointed_out"),
    [("Done", 2, "not checked", True), ("sum 3", 2, "agree", True), ("Done", 1, "agree", False)],
)
def test_a_word_is_no_result_beside_a_file_that_differs(
    tmp_path, monkeypatch, printed, written, status, is_pointed_out
):
    monkeypatch.chdir(tmp_path)
    old, new = (["sh", "-c", f"echo {printed}; echo {number} > y.txt"] for number in (1, written))
    outputs = warpsight.verify(old, new, timeout=0.5).outputs
    assert (outputs.status, "y.txt" in outputs.detail) == (status, is_pointed_out)
