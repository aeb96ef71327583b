"""What an automatic run decides: when a program is steady, and which launches to profile."""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest
from support import DATA, PUBLIC, needs_shared

from warpsight.model.trace import CopyDirection, WorkKind
from warpsight.readers.traces import read_trace
from warpsight.run.auto import cupti
from warpsight.run.auto.launch_log import LaunchLog
from warpsight.run.auto.mangling import mangled_pattern
from warpsight.run.auto.plan import KernelVariant, StepLaunch, make_plan, step_launches
from warpsight.run.auto.stack_samples import read_samples

LAYER = ["norm", "gemm", "attention", "gemm"]
STEP = ["embed", *LAYER * 6, "loss", "update"]


def log_of(names, each_s=1e-3):
    log = LaunchLog("")
    for position, name in enumerate(names):
        log.add(name, int(position * each_s * 1e9))
    return log


def test_steps_are_steady_once_they_have_lasted():
    assert log_of(["init"] * 500 + STEP * 100).steady_now(3) is None
    found = log_of(["init"] * 500 + STEP * 120).steady_now(3)
    assert found.kernels == set(STEP) and found.step_s == pytest.approx(len(STEP) * 1e-3, rel=0.05)


def test_steps_need_not_repeat_exactly():
    pick = random.Random(0).choice
    steps = [[pick(("gemm_a", "gemm_b")), *STEP, *["log"] * (number % 50 == 0)] for number in range(200)]
    assert log_of([name for step in steps for name in step]).steady_now(3)


def test_loading_weights_and_changing_phases_are_not_steps():
    assert log_of(["direct_copy_kernel"] * 100, 0.1).steady_now(3) is None
    assert log_of([f"phase{number // 1000}" for number in range(4000)]).steady_now(3) is None


def test_a_long_pause_does_not_use_up_the_patience():
    log = log_of(STEP)
    log.add("embed", 600 * 10**9)
    assert log.steady_now(3) is None and log.active_s(0) < 1.1


def test_an_ended_program_gives_its_longest_loop():
    assert log_of(["init"] * 20 + STEP * 20 + LAYER * 10).longest_steady().kernels == set(STEP)
    assert log_of(list("abcdefghijklmnop")).longest_steady() is None


def picked(plan, names):
    """The positions that ncu would profile."""
    flags = dict(zip(plan.flags[::2], plan.flags[1::2], strict=True))
    pattern, ordinals = flags["--kernel-id"].removeprefix("::regex:").split(":")
    skip = int(flags["--launch-skip-before-match"])
    return [
        position
        for position, name in enumerate(names[skip:], skip)
        if re.search(pattern, name) and re.search(ordinals, str(names[skip : position + 1].count(name)))
    ][: plan.launches]


def plan_for(step, budget=60):
    """A plan for a program that draws weights and then takes this step, and the launches of the step that it picks."""
    step = [StepLaunch(KernelVariant(name, (registers,)), (grid,), us * 1000) for name, registers, grid, us in step]
    names = ["gemm"] * 5 + [launch.kernel.name for launch in step] * 9
    plan = make_plan(step * 4, 4, [log_of(names)], budget, bool)
    assert min(picked(plan, names)) >= 5
    return plan, sorted((position - 5) % len(step) for position in picked(plan, names))


def test_each_kernel_is_profiled_once_in_its_costliest_shape():
    step = [("gemm", 1, 1, 10), ("tiny", 1, 1, 5), ("gemm", 1, 2, 500), ("norm", 1, 1, 200), ("norm", 1, 1, 200)]
    plan, positions = plan_for(step)
    assert positions == [2, 3] and sum(plan.shares.values()) == pytest.approx(910 / 915)
    assert plan_for(step, budget=2)[1] == [2]


def test_of_problems_that_share_a_grid_the_one_that_takes_most_of_the_step_is_profiled():
    step = [("gemm", 1, 132, 600), *[("gemm", 1, 132, 40)] * 36, ("gemm", 1, 132, 5)]
    (position,) = plan_for(step)[1]
    assert step[position][3] == 40


def test_specialisations_are_told_apart():
    assert plan_for([("matmul", 64, 8, 100), ("matmul", 64, 8, 100), ("matmul", 168, 8, 200)])[1] in ([0, 2], [1, 2])


def test_collectives_are_never_planned():
    assert make_plan([StepLaunch(KernelVariant("nccl", ()), (1,), 10, True)] * 2, 2, [], 60, bool) is None


@pytest.mark.parametrize(
    "name",
    [
        "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
        "void vllm::cross_device_reduce_1stage<half, 8>(vllm::RankData*)",
        "void deep_ep::intranode::dispatch<8, 768>(int4*)",
        "_fused_allgather_matmul",
        "void transformer_engine::userbuffers_fp16_sum_inplace_gpu_rr_rs<8>(int)",
        "kernel_of_any_name",
    ],
)
def test_a_kernel_that_waits_for_peers_is_never_planned(tmp_path, name):
    operator = "symm_mem::my_exchange" if name == "kernel_of_any_name" else "aten::mul"
    events = []
    for number in range(12):
        start, args = 1 + number * 10**6, {"correlation": number + 1, "device": 0, "stream": 7}
        kernel, caller, ns = (name, operator, 900_000) if number % 2 else ("gemm", "aten::mm", 50_000)
        events.append(cupti.trace_event("cpu_op", caller, 1, 1, start, start + 9000, {}))
        events.append(cupti.trace_event("cuda_runtime", "cudaLaunchKernel", 1, 1, start + 1000, start + 5000, args))
        events.append(cupti.trace_event("kernel", kernel, 0, 7, start + 9000, start + 9000 + ns, args))
    cupti.write_trace(str(tmp_path / "trace.json"), events, [])
    plan = make_plan(*step_launches(read_trace(tmp_path / "trace.json")), [], 60, bool)
    assert [kernel.name for kernel in plan.shares] == ["gemm"]


@needs_shared
def test_the_public_b200_trace_is_planned_without_its_all_reduce():
    trace = read_trace(next((PUBLIC / "traces").glob("b200*")))
    launches, steps = step_launches(trace)
    assert any("multimem_all_reduce" in launch.kernel.name for launch in launches)
    assert not any("all_reduce" in kernel.name for kernel in make_plan(launches, steps, [], 600, bool).shares)


def test_a_pattern_matches_one_instantiation():
    names = {
        "void ns::each<4, ns::Add<float> >(int, ns::Add<float>)": "_ZN2ns4eachILi4ENS_3AddIfEEEEviT0_",
        "void ns::each<8, ns::Add<float> >(int, ns::Add<float>)": "_ZN2ns4eachILi8ENS_3AddIfEEEEviT0_",
        "void ns::each<4, ns::Add<Half> >(int, ns::Add<Half>)": "_ZN2ns4eachILi4ENS_3AddI4HalfEEEEviT0_",
        "void (anonymous namespace)::scan<true>(float*)": "_ZN12_GLOBAL__N_14scanILb1EEEvPf",
        "void (anonymous namespace)::scan<false>(float*)": "_ZN12_GLOBAL__N_14scanILb0EEEvPf",
        "each": "each",
    }
    for name, mangled in names.items():
        assert [launch for launch in names.values() if re.search(mangled_pattern(name, names), launch)] == [mangled]


def test_a_log_of_cupti_becomes_a_trace(tmp_path):
    """Recorded on an H200: twelve steps of a memset, three kernels and a copy to the host."""
    log = LaunchLog(str(DATA / "cupti" / "1.log"))
    log.update()
    first, end, kernels, steps, _ = log.longest_steady()
    assert log.is_from_cupti and (len(kernels), steps) == (3, 12)
    cupti.write_trace(str(tmp_path / "trace.json"), cupti.trace_events(log, first, end), [])
    work = read_trace(tmp_path / "trace.json").work
    copies = work.take(work.kind == WorkKind.COPY)
    assert (work.kind == WorkKind.KERNEL).sum() == 36 and (work.call >= 0).all()
    assert {*copies.direction, *copies.bytes, *copies.pageable} == {CopyDirection.DEVICE_TO_HOST, 1 << 20}


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_the_injected_library_builds_and_tells_of_a_missing_cupti(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSIGHT_CUPTI", str(tmp_path / "absent.so"))
    environment = {**cupti.injection(), "WARPSIGHT_TRACE": str(tmp_path)}
    as_the_driver = "import ctypes, os; ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']).InitializeInjection()"
    subprocess.run([sys.executable, "-c", as_the_driver], env={**os.environ, **environment}, check=True)
    log = LaunchLog(str(next(tmp_path.glob("*.log"))))
    log.update()
    assert "absent.so did not start" in log.error


def test_kernels_after_the_switch_are_clocked_and_kept_out_of_the_trace(tmp_path):
    traced = [f"kernel\t{number % 2}\t{(number + 1) * 10**7}" for number in range(400)]
    clocked = [f"kernel\t{number % 2}\t{5 * 10**9 + number // 2 * 6 * 10**6 + number % 2}" for number in range(999)]
    lines = ["name\t0\tfirst", "name\t1\tsecond", *traced, f"clock\t{45 * 10**8}", *clocked]
    (tmp_path / "1.log").write_text("\n".join(lines) + "\n")
    log = LaunchLog(str(tmp_path / "1.log"))
    log.update()
    stretch = log.steady_now(3)
    assert len(log.ids) == 400 and stretch.step_s == pytest.approx(0.02, rel=0.01)
    assert log.ns_per_kernel(stretch, least_s=1) == 3e6 and log.ns_per_kernel(stretch, least_s=9) is None


def test_samples_of_the_stack_become_nested_frames(tmp_path):
    samples = [
        "77\tjax",
        "500\ta.py(9): main\ta.py(2): step",
        "2000\ta.py(9): main\ta.py(3): step",
        "3000\ta.py(10): main",
    ]
    (tmp_path / "1.stacks").write_text("\n".join(samples) + "\n4000\ta.py(")
    events, frameworks = read_samples(str(tmp_path / "1.stacks"), 1, 1000, 5000)
    spans = {event["name"]: (event["ts"], event["ts"] + event["dur"]) for event in events}
    assert frameworks == ["jax"] and spans == {
        "a.py(9): main": (1000, 3000),
        "a.py(2): step": (1001, 1999),
        "a.py(3): step": (2001, 2999),
        "a.py(10): main": (3000, 5000),
    }
