"""How steps are found."""

import pytest

import warpsight
from warpsight.program.steps import LaunchOrder
from warpsight.readers.traces import read_trace


def work(program, time=300):
    for name in ("load", "layer", "layer", "layer", "store"):
        program.launch(name, time)


def test_work_belongs_to_the_step_that_launched_it(program):
    for _ in program.steps():
        work(program)
    result = program.diagnose()
    assert (result.steps, result.step_source, result.top) == (5, "ProfilerStep", None)
    assert result.step_ns == result.traced_step_ns == 5 * 301_000
    assert result.gpu_busy_ns == 5 * 300_000


def test_the_wait_that_closes_a_measurement_is_no_finding(program):
    for number in program.steps(1):
        work(program, 50)
        program.sync() if number == 0 else None
    assert [one.cause for one in program.diagnose().findings if one.worthwhile] == []


def test_ranges_named_as_steps_win_over_those_around_and_inside_them(program):
    for _ in program.steps(2, "warmup"):
        work(program, 900)
    for _ in program.steps(3, "epoch {}"):
        for _ in program.steps(4, "iteration {}"):
            for _ in program.steps(2, "phase"):
                work(program)
    result = program.diagnose()
    assert (result.steps, result.step_source, result.gpu_busy_ns) == (12, "range", 3_000_000)


def test_what_lies_between_two_ranges_is_part_of_the_step(program):
    for _ in range(6):
        with program.span("forward"):
            work(program, 10)
        program.compute(4000)
    result = program.diagnose()
    assert result.top.cause == "host_work"
    assert result.traced_step_ns == pytest.approx(4_025_000, rel=0.01)


def test_repetition_is_found_in_a_trace_that_begins_and_ends_mid_step(program):
    program.launch("layer", 300), program.launch("store", 300)
    for _ in range(7):
        program.compute(100)
        work(program)
    program.launch("load", 300)
    result = program.diagnose()
    assert (result.step_source, result.gpu_busy_ns) == ("repetition", 1_500_000)
    assert result.steps in (6, 7)


def test_a_last_step_that_lacks_a_few_launches_is_left_out(program):
    for number in program.steps(5):
        work(program)
        number == 4 or program.launch("optimizer", 300)
    assert program.diagnose().steps == 4


def test_a_pause_tells_a_step_from_its_equal_layers(program):
    for _ in range(6):
        program.compute(9000)
        for _ in range(8):
            program.launch("layer", 100)
    result = program.diagnose()
    assert (result.gpu_busy_ns, result.top.cause) == (800_000, "host_work")


def test_a_function_that_is_called_again_and_again_is_a_step(program):
    for _ in range(4):
        with program.span("train.py(7): update", "python_function"):
            for _ in range(6):
                with program.span("train.py(3): layer", "python_function"):
                    program.launch("layer", 100)
    result = program.diagnose()
    assert (result.steps, result.gpu_busy_ns) == (4, 600_000)


def test_the_layers_of_one_call_are_not_steps(program):
    with program.span("nn.Module: Model_0", "python_function"):
        for _ in range(6):
            work(program)
    result = program.diagnose()
    assert (result.steps, result.step_source) == (1, "trace")


@pytest.mark.parametrize("compiles", [True, False])
def test_warm_up_and_compilation_stay_out(program, compiles):
    for number in program.steps(6):
        if number == (2 if compiles else 0):
            with program.span("_compile.compile_inner (dynamo_timed)" if compiles else "setup"):
                program.compute(80_000)
        work(program)
    result = program.diagnose()
    assert (result.steps, result.top, result.caveats) == (5, None, ())


def test_a_lone_step_that_compiles_is_not_blamed_on_the_host(program):
    for _ in program.steps(1):
        with program.span("_compile.compile_inner (dynamo_timed)"):
            program.compute(3e6)
            work(program)
    result = program.diagnose()
    assert [finding.cause for finding in result.findings] == ["start_up"]
    assert "compiles" in result.caveats[0]


def test_a_lone_step_ends_with_its_last_event(program):
    for _ in program.steps(1):
        work(program)
        program.compute(13e6)
    assert program.diagnose().traced_step_ns < 2e6


def test_a_cut_file_gives_its_whole_steps(program):
    for _ in program.steps(6):
        work(program)
    program.events.sort(key=lambda event: event["cat"] == "kernel")
    path = program.save()
    text = path.read_text()
    path.write_text(text[: [at for at in range(len(text)) if text.startswith('"store"', at)][3] - 10])
    result = warpsight.load(path).diagnose()
    assert (result.steps, result.gpu_busy_ns) == (3, 1_500_000)
    assert result.losses


def test_the_user_can_name_the_step(program, cli):
    for _ in program.steps(3):
        for _ in program.steps(2, "token {}"):
            work(program)
    assert cli(program.save(), "--step", "token", "--format", "json").json["program"]["steps"] == 6
    refused = cli(program.save(), "--step", "tokn")
    assert refused.status != 0
    assert "token" in refused.err


def test_without_the_hosts_calls_idle_time_has_no_cause(program):
    for _ in range(5):
        program.compute(2000)
        work(program, 20)
    program.events = [event for event in program.events if event["cat"] == "kernel"]
    result = program.diagnose()
    assert (result.findings, result.gpu_busy_ns) == ((), 100_000)
    assert result.step_ns == pytest.approx(result.traced_step_ns, rel=0.01)
    assert "No problem" not in result.headline


def test_kernels_alone_do_not_show_a_program_healthy(program):
    for _ in range(5):
        work(program)
    program.events = [event for event in program.events if event["cat"] == "kernel"]
    assert "No problem" not in program.diagnose().headline


def test_a_short_load_of_code_in_every_step_does_not_hide_the_host(program):
    for _ in program.steps():
        program.call("LibraryLoadData")
        program.compute(9000)
        work(program)
    assert program.diagnose().top.cause == "host_work"


def test_no_gpu_work_is_no_verdict(program, cli):
    for _ in program.steps():
        program.compute(10)
    outcome = cli(program.save(), "--format", "json").json
    assert (outcome["program"]["step_ns"], outcome["program"]["kernel_count"]) == (None, 0)
    assert "ProfilerActivity.CUDA" in outcome["warnings"][0]


def test_the_samples_include_slow_leading_steps_that_the_verdict_leaves_out(program):
    for number in program.steps(8):
        program.launch("k", 3000 if number < 3 else 1000)
        program.sync()
    result = program.diagnose()
    assert result.steps == 5
    assert [(sample.busy_ns, sample.is_warm_up) for sample in result.step_samples] == [(3e6, True)] * 3 + [
        (1e6, False)
    ] * 5


def test_the_cause_of_an_occasional_stall_is_priced_on_the_slowest_step(program):
    for number in program.steps(12):
        program.compute(40_000 if number % 4 == 3 else 0)
        program.launch("k", 1000)
        program.sync()
    assert program.diagnose().slow_step_savings_ns["host_work"] == pytest.approx(40e6, rel=0.05)


def small_copy(program):
    program.run(program.call("MemcpyAsync"), "Memcpy DtoD (Device -> Device)", 4, cat="gpu_memcpy", bytes=256)


def replay_graph(program):
    correlation = program.call("GraphLaunch")
    for number in range(30):
        program.run(correlation, f"node_{number % 3}", 250)


def distinct_kernels(program):
    for name in ("embed", "attend", "project", "sample"):
        program.launch(name, 2000)


RUNS = {
    "copies": small_copy,
    "fills": lambda program: program.launch("fill", 2),
    "copies and fills": lambda program: (small_copy(program), program.launch("fill", 2)),
}


@pytest.mark.parametrize("run_is_first", [True, False])
@pytest.mark.parametrize("main_work", [replay_graph, distinct_kernels])
@pytest.mark.parametrize("run", RUNS)
def test_a_run_of_equal_launches_beside_the_real_work_is_not_the_steps(program, run, main_work, run_is_first):
    if not run_is_first:
        main_work(program)
    for _ in range(14):
        RUNS[run](program)
    if run_is_first:
        main_work(program)
    program.sync()
    result = program.diagnose()
    assert (result.steps, result.step_source) == (1, "trace")
    assert result.gpu_busy_ns >= 7_500_000


@pytest.mark.parametrize("count", [2, 3, 6])
def test_steps_that_each_begin_with_a_run_of_copies(program, count):
    for _ in range(count):
        for _ in range(14):
            small_copy(program)
        replay_graph(program)
        program.sync()
    result = program.diagnose()
    assert (result.steps, result.gpu_busy_ns) == (count, 7_556_000)


def test_uploading_the_weights_is_not_the_steps(program):
    for _ in range(200):
        program.run(program.call("MemcpyAsync"), "Memcpy HtoD (Pinned -> Device)", 20, cat="gpu_memcpy", bytes=1 << 20)
    for _ in range(6):
        work(program)
        program.sync()
    result = program.diagnose()
    assert (result.steps, result.gpu_busy_ns) == (6, 1_500_000)


def test_a_loop_between_its_start_up_and_a_last_check_is_the_steps(program):
    program.launch("seed", 9000)
    for _ in range(20):
        work(program, 100)
    program.launch("check", 300)
    result = program.diagnose()
    assert (result.step_source, result.gpu_busy_ns) == ("repetition", 500_000)


def test_a_loop_of_copies_alone_is_the_steps(program):
    for _ in range(8):
        small_copy(program)
        program.sync()
    assert program.diagnose().steps == 8


def training_step(program, experts):
    program.launch("embed", 100)
    for _ in range(experts):
        program.launch("gather", 100)
        program.launch("expert", 100)
    program.launch("loss", 100)
    with program.span("Optimizer.step#SGD.step"):
        for _ in range(30):
            program.launch("update", 100)


def test_the_parameters_of_an_optimizer_are_not_steps(program):
    training_step(program, 2)
    assert program.diagnose().step_source == "trace"


def test_the_optimizer_marks_steps_whose_launches_vary(program):
    for experts in (20, 14, 17, 22, 12):
        training_step(program, experts)
    result = program.diagnose()
    assert (result.steps, result.steps_text) == (5, "5 steps found from calls of “Optimizer.step#SGD.step”")
    assert [sample.busy_ns // 100_000 for sample in result.step_samples] == [72, 60, 66, 76, 56]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_step_is_a_whole_rollout_with_its_updates(program, count):
    for _ in range(count):
        for _ in range(16):
            with program.span("nn.Module: Agent_0", "python_function"):
                work(program, 20)
            program.sync()
        for _ in range(2):
            training_step(program, 0)
    result = program.diagnose()
    assert (result.steps, result.gpu_busy_ns) == (count, 8_000_000)


def test_a_function_of_a_thread_that_launches_nothing_is_no_step(program):
    for _ in range(5):
        start = program.now
        with program.span("train.py(7): update", "python_function"):
            work(program)
        program.sync()
        wait = {"ph": "X", "cat": "python_function", "name": "queue.py(1): get", "pid": 9, "tid": 2}
        program.events.append(wait | {"ts": start, "dur": program.now - start})
    assert "update" in program.diagnose().steps_text


@pytest.mark.parametrize(
    ("compiling", "measured"), [((0, 1), 6), ((3,), 7), ((0, 3, 6), 7), ((0, 1, 2, 3, 4, 5), 7), (range(8), 8)]
)
def test_compiling_is_measured_if_it_goes_on(program, compiling, measured):
    for number in program.steps(8):
        if number in compiling:
            with program.span("_compile.compile_inner (dynamo_timed)"):
                program.compute(80_000)
        work(program)
    assert program.diagnose().steps == measured


def test_slow_leading_steps_are_measured_once_a_live_run_has_settled(program):
    for number in program.steps(8):
        program.compute(9000 * (number < 3))
        work(program)
        program.sync()
    live = {"step": {"boundary": "optimizer", "mean_ns": 4e6, "count": 50}}
    assert warpsight.load(program.save(warpsight={"live": live})).diagnose().steps == 7


def test_a_launch_that_waits_for_its_kernel_is_not_taken_for_a_slow_call(program):
    for _ in range(10):
        start = program.now
        program.launch("k", 300)
        program.now = program.streams[7] + 2
        program.events[-2]["dur"] = program.now - start
    assert LaunchOrder(read_trace(program.save())).launch_call_ns == 8000


@pytest.mark.parametrize(("load", "is_told"), [(0.97, True), (0.03, False), (None, False)])
def test_a_gpu_that_other_processes_kept_busy_is_a_caveat(program, load, is_told):
    for _ in program.steps(4):
        work(program)
    diagnosis = warpsight.load(program.save(warpsight={"live": {"other_gpu_load": load}})).diagnose()
    assert any("Other processes kept the GPU 97% busy" in caveat for caveat in diagnosis.caveats) == is_told
