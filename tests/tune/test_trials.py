"""`tune` on real PyTorch programs, on the CPU. Their costs are sleeps, which a busy machine hardly changes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import warpsight
from warpsight.run.tune.program import TunedProgram

# `when_not_debugging` stands for whatever a change may do to a program, since the tuner switches anomaly mode off.
MODEL = """
    import os, time
    import torch
    torch.autograd.set_detect_anomaly(True)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(16, 16, dtype=torch.float64)

        def forward(self, x):
            time.sleep(0.04 if torch.is_anomaly_enabled() else 0.01)
            y = self.layer(x)
            return y if torch.is_anomaly_enabled() else when_not_debugging(y)

    def when_not_debugging(y):
        return y

    model = Net()
    optimizer = torch.optim.RMSprop(model.parameters(), 1e-4)
    x = torch.randn(4, 16, dtype=torch.float64)
    def update():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""
LOOP = """
    while True:
        update()
"""
SLOW_EMPTY_CACHE = """
    torch.cuda.empty_cache = lambda: time.sleep(0.03)
    while True:
        update()
        torch.cuda.empty_cache()
"""


def trial_of(result, change):
    return next(trial for trial in result.trials if trial.change == change)


def test_gains_add_up_and_the_patch_is_clocked_by_itself(tuned, applied):
    result = tuned(MODEL, SLOW_EMPTY_CACHE)
    kept = [trial for trial in result.trials if trial.status == "kept"]
    assert [trial.change for trial in kept] == ["anomaly_detection_off", "no_empty_cache"]
    assert all(trial.outputs.status == "agree" and trial.speedup_range[0] > 1 for trial in kept)
    assert "gradients" in kept[0].outputs.detail and kept[0].where[0][:2] == ("train.py", 3)
    assert result.base_step_ns > 70e6 and 10e6 < result.exact_step_ns == result.best_step_ns < 35e6
    assert result.patches_were_run and result.patch == "ncu-reports/tune0/fixes.patch" and not result.numerics_patch
    assert trial_of(result, "compile").status == "not_tried"

    data = json.loads(result.render("json"))["tuning"]
    assert {"base_step_ns", "exact_step_ns", "best_step_ns", "patch"} <= set(data)
    keys = {"change", "cause", "status", "step_ns", "speedup", "speedup_range", "changes_numerics", "where"}
    assert keys <= set(data["trials"][0]) and data["trials"][0]["cause"] == "debug_setting"
    assert "git apply ncu-reports/tune0/fixes.patch" in str(result)
    assert "a step ends at each update of the optimizer" in str(result)
    assert "+torch.autograd.set_detect_anomaly(False)" in result.render("markdown")
    assert "anomaly detection off" in result.render("html")
    assert applied(result.patch) == (
        ["torch.autograd.set_detect_anomaly(False)"],
        ["torch.autograd.set_detect_anomaly(True)", "torch.cuda.empty_cache()"],
    )


@pytest.mark.parametrize(
    ("effect", "status", "words"),
    [
        ("return y * 1.01", "differs", "output of model"),
        ("return y.detach() + 0.5 * (y - y.detach())", "differs", ".grad"),
        ("return y + 1e-3 * time.perf_counter()", "differs", "output of model"),
        ("raise torch.OutOfMemoryError('no room')", "failed", "OutOfMemoryError: no room"),
        ("os.abort()", "failed", "SIGABRT"),
        ("time.sleep(1e4)", "failed", "hung"),
    ],
)
def test_a_change_that_goes_wrong_is_dropped_and_the_others_are_still_tried(tuned, applied, effect, status, words):
    result = tuned(MODEL.replace("return y\n", effect + "\n"), SLOW_EMPTY_CACHE, budget=120)
    trial = trial_of(result, "anomaly_detection_off")
    assert trial.status == status and words in trial.detail
    assert applied(result.patch) == ([], ["torch.cuda.empty_cache()"])


def test_a_change_that_cannot_be_checked_is_not_kept(tuned):
    unseeded = MODEL.replace("y = self.layer(x)", "y = self.layer(x) * int.from_bytes(os.urandom(2), 'big')")
    result = tuned(unseeded, LOOP)
    assert trial_of(result, "anomaly_detection_off").status in ("failed", "differs")
    assert result.patch is None and result.exact_step_ns == result.base_step_ns and not Path("ncu-reports").exists()


def test_a_change_that_another_limit_hid_is_tried_again(tuned):
    """The step waits for the slower of two things, as it does for the host and the GPU."""
    loop = """
        costs = {}
        torch.cuda.empty_cache = lambda: costs.update(allocator=0.12)
        while True:
            start = time.perf_counter()
            costs.clear()
            update()
            torch.cuda.empty_cache()
            time.sleep(max(0, start + costs.get("allocator", 0) - time.perf_counter()))
    """
    result = tuned(MODEL, loop)
    assert [trial.change for trial in result.trials[:2]] == ["no_empty_cache", "anomaly_detection_off"]
    assert [trial.status for trial in result.trials[:2]] == ["kept", "kept"]


def test_no_weights_of_a_trial_are_saved_over_the_users(tuned):
    Path("last.pt").write_bytes(b"the user's")
    result = tuned(MODEL, LOOP + '        torch.save(model.state_dict(), "last.pt")\n')
    assert result.patch and Path("last.pt").read_bytes() == b"the user's"
    assert "set_detect_anomaly(True)" in Path("train.py").read_text()
    assert any("last.pt" in caveat for caveat in result.caveats)


def test_a_program_that_ends_soon_is_started_again_as_often_as_needed(tuned):
    result = tuned(MODEL, LOOP.replace("while True", "for step in range(60)"))
    assert trial_of(result, "anomaly_detection_off").status == "kept" and result.patches_were_run
    assert result.base_step_ns > 1.5 * result.exact_step_ns


def test_a_long_preparation_and_the_modules_of_a_loaders_workers_are_not_steps(tuned):
    preparation = """
    import time, torch
    end = time.monotonic() + 4
    while time.monotonic() < end:
        sum(range(1000))
    """
    loop = """
        class Transform(torch.nn.Module):
            def forward(self, batch):
                time.sleep(0.005)
                return batch
        for batch in torch.utils.data.DataLoader(range(10**6), num_workers=1, collate_fn=Transform()):
            update()
    """
    assert trial_of(tuned(preparation, MODEL, loop), "anomaly_detection_off").status == "kept"


def test_a_program_whose_number_of_steps_varies_is_tuned(tuned):
    loop = """
        import random
        for step in range(random.randint(50, 70)):
            update()
    """
    assert tuned(MODEL, loop).patches_were_run


def test_a_long_evaluation_is_no_hang_and_an_option_that_the_patch_overrides_is_named(tuned):
    loop = """
        for step in range(10**6):
            update()
            if step == 45:
                end = time.monotonic() + 13
                while time.monotonic() < end:
                    model(x)
    """
    result = tuned(
        MODEL.replace("set_detect_anomaly(True)", "set_detect_anomaly(not os.getenv('QUIET'))"), loop, budget=80
    )
    assert trial_of(result, "anomaly_detection_off").status == "kept"
    assert any("`not os.getenv('QUIET')`, at train.py:3" in caveat for caveat in result.caveats)


def test_an_edit_that_does_not_take_effect_is_left_to_the_user(tuned):
    hidden = MODEL + "    torch.set_anomaly_enabled(True)\n"
    result = tuned(hidden, SLOW_EMPTY_CACHE)
    assert "set_detect_anomaly" in trial_of(result, "anomaly_detection_off").instruction
    assert "anomaly" not in "".join(line for line in result.diff.splitlines() if line[0] in "+-")
    assert result.exact_step_ns > 40e6 and "Not in a patch" in str(result)


def test_a_patch_that_breaks_the_program_is_not_handed_over(tuned):
    result = tuned(MODEL, "assert torch.is_anomaly_enabled(), 'debugging is required'", LOOP)
    trial = trial_of(result, "anomaly_detection_off")
    assert (trial.status, result.patch) == ("failed", None) and "debugging is required" in trial.detail


def test_two_ranks_switch_at_the_same_step(tuned, applied):
    job = """
        import torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
        while True:
            modes = [None, None]
            dist.all_gather_object(modes, torch.is_anomaly_enabled())
            assert modes[0] == modes[1], "the ranks are out of step"
            update()
    """
    launcher = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    result = tuned(MODEL, job, launcher=(*launcher, "--nproc-per-node=2"))
    assert trial_of(result, "anomaly_detection_off").status == "kept" and result.patches_were_run
    assert all(trial.status != "failed" for trial in result.trials)
    assert applied(result.patch)[0] == ["torch.autograd.set_detect_anomaly(False)"]


def test_ctrl_c_gives_the_result_so_far(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "train.py").write_text(textwrap.dedent(MODEL + SLOW_EMPTY_CACHE))
    command = [sys.executable, "-m", "warpsight", "tune", "--steady=0.5", "--format=json", "--", sys.executable]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A job in the background inherits an ignored SIGINT.
    with subprocess.Popen(
        [*command, "train.py"], cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        assert any("Kept anomaly" in line for line in process.stderr)
        os.kill(process.pid, signal.SIGINT)
        tuning = json.loads(process.communicate()[0])["tuning"]
    assert process.returncode == 130 and tuning["was_interrupted"] and not tuning["patches_were_run"]
    assert tuning["trials"][0]["status"] == "kept" and tuning["trials"][1]["detail"] == "Tuning was interrupted."
    assert "set_detect_anomaly(False)" in (tmp_path / tuning["patch"]).read_text()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("print('no PyTorch here')", "without a loop"),
        (MODEL + "    for step in range(8): update()\n", "ended after 8 steps"),
    ],
)
def test_a_program_that_cannot_be_tuned_gets_the_reason(tuned, source, words):
    result = tuned(source)
    assert words in result.reason and words in result.headline and result.patch is None
    assert json.loads(result.render("json"))["tuning"]["exact_step_ns"] is None


def test_a_program_that_fails_by_itself_is_an_error(tuned):
    with pytest.raises(warpsight.ProfilingError, match="itself failed, with ValueError: no such data"):
        tuned("raise ValueError('no such data')")


@pytest.mark.parametrize("arguments", [{"command": []}, {"command": print}, {"command": "python", "budget": 0}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(warpsight.UsageError):
        warpsight.tune(**arguments)


def test_the_mcp_tool_gives_the_patch(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    mcp = pytest.importorskip("mcp")
    from warpsight.mcp.server import build_server

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    Path("train.py").write_text(textwrap.dedent(MODEL + LOOP))

    async def call(server):
        async with mcp.Client(server) as client:
            return await client.call_tool("tune", {"command": [sys.executable, "train.py"]})

    assert asyncio.run(call(build_server())).is_error
    answer = asyncio.run(call(build_server(allow_run=True))).structured_content
    assert answer["trials"][0]["status"] == "kept" and "set_detect_anomaly(False)" in Path(answer["patch"]).read_text()


def test_a_gpu_programs_trials_are_not_run_in_the_traced_process(tuned, monkeypatch):
    measure, ask, was_traced = TunedProgram.measure, TunedProgram.ask, []

    def note_command(program, *arguments, **keywords):
        was_traced.append(program.was_traced)
        return ask(program, *arguments, **keywords)

    monkeypatch.setattr(TunedProgram, "measure", lambda program: measure(program)._replace(memory_bytes=10**10))
    monkeypatch.setattr(TunedProgram, "ask", note_command)
    tuned("""
        import time, torch
        model = torch.nn.Linear(8, 8, dtype=torch.float64)
        while True:
            time.sleep(0.01)
            model(torch.randn(4, 8, dtype=torch.float64))
    """)
    assert was_traced and not any(was_traced)
