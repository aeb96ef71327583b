"""Advice that works as written: its place, its framework, and one finding for one edit."""

import pytest

import warpsight

UPLOAD, DOWNLOAD = "Memcpy HtoD (Pageable -> Device)", "Memcpy DtoH (Device -> Pageable)"
FRAME = "python_function"


def finding(result, cause):
    return next(finding for finding in result.findings if finding.cause == cause)


def with_live(program, **live):
    return warpsight.load(program.save(warpsight={"live": live})).diagnose()


def small_kernels(program, count=60, **args):
    for _ in range(count):
        program.compute(30)
        with program.span("aten::op", "cpu_op"):
            program.launch("k", 3, **args)


def blocking_copy(program, name, time, size, operator="aten::copy_"):
    with program.span(operator, "cpu_op"):
        program.run(program.call("MemcpyAsync"), name, time, cat="gpu_memcpy", bytes=size)
        program.sync(7)


def test_a_step_with_fixed_shapes_is_offered_a_graph(program):
    for _ in program.steps():
        small_kernels(program)
    assert program.diagnose().top.fix.startswith("Replay the step as a CUDA graph")


def test_nonzero_blocks_a_graph_and_its_gain(program):
    for _ in program.steps():
        small_kernels(program)
        blocking_copy(program, DOWNLOAD, 2, 4, "aten::nonzero")
    launches = finding(program.diagnose(), "launch_bound")
    assert launches.fix.startswith("The step cannot be captured as a CUDA graph: nonzero")
    assert launches.saving < 0.5


def test_growing_shapes_are_named_before_the_graph(program):
    for number in program.steps():
        small_kernels(program, grid=[200 + number, 1, 1])
    advice = finding(program.diagnose(), "launch_bound").fix
    assert advice.index("shapes") < advice.index("CUDA graph")


@pytest.mark.parametrize(
    ("frame", "setting"),
    [
        ("transformers/generation/utils.py(2400): generate", 'cache_implementation="static"'),
        ("transformers/trainer.py(3700): training_step", "torch_compile_mode"),
        ("lightning/pytorch/loops/fit_loop.py(200): run", "trainer.fit"),
    ],
)
def test_advice_is_in_the_frameworks_language(program, frame, setting):
    for _ in program.steps():
        with program.span(frame, FRAME):
            small_kernels(program)
    assert setting in finding(program.diagnose(), "launch_bound").fix


def test_the_live_run_names_the_framework_without_stacks(program):
    for _ in program.steps():
        small_kernels(program)
    assert "cache_implementation" in finding(with_live(program, frameworks=["generate"]), "launch_bound").fix


def test_uploads_and_downloads_are_separate_findings(program):
    for _ in program.steps():
        blocking_copy(program, UPLOAD, 4000, 10**7)
        blocking_copy(program, UPLOAD, 2, 512)
        program.operator("aten::mm", "k", 2000)
        blocking_copy(program, DOWNLOAD, 2000, 5 * 10**6)
    findings = [finding for finding in program.diagnose().findings if finding.worthwhile]
    assert [(finding.title.split()[-1], finding.evidence[0].value) for finding in findings] == [
        ("GPU", 2),
        ("host", 1),
    ]
    assert {finding.basis for finding in findings} == {"counted"}


def test_a_download_and_the_work_on_it_are_one_finding(program):
    for _ in program.steps():
        program.operator("aten::mm", "k", 2000)
        blocking_copy(program, DOWNLOAD, 2000, 5 * 10**6)
        program.compute(6000)
    (only,) = program.diagnose().findings
    assert (only.cause, only.saving) == ("host_work", pytest.approx(0.8, abs=0.02))


def test_copies_that_fill_the_step_are_a_finding(program):
    for _ in program.steps():
        program.run(
            program.call("MemcpyAsync"), "Memcpy HtoD (Pinned -> Device)", 9000, cat="gpu_memcpy", bytes=4 * 10**8
        )
        program.launch("k", 200)
    top = program.diagnose().top
    assert (top.cause, top.saving) == ("exposed_copy", pytest.approx(0.5, abs=0.03))
    assert "Keep the data on the GPU" in top.fix


@pytest.mark.parametrize(
    "generated",
    [
        f"/cache/ab/c{'a' * 51}.py(80): call",
        "/tmp/torch_geometric.nn.conv.gcn_conv_GCNConv_propagate_x1.py(9): propagate",
        "warpsight_injected/agent/hooks.py(5): hook",
    ],
)
def test_where_is_the_statement_and_the_librarys_line(program, generated):
    frames = ["train.py(10): main", "train.py(17): main", generated]
    frames += ["transformers/masks.py(100): build", "transformers/masks.py(131): build"]
    for _ in program.steps():
        program.operator("aten::mm", "k", 1000)
        spans = [program.span(frame, FRAME) for frame in frames]
        for span in spans:
            span.__enter__()
        blocking_copy(program, DOWNLOAD, 2, 4, "aten::_local_scalar_dense")
        for span in reversed(spans):
            span.__exit__(None, None, None)
        small_kernels(program, 20)
    result = with_live(program, has_statements=True)
    place = finding(result, "host_sync").where[0]
    assert (place.file, place.line, place.library) == ("train.py", 17, frames[-1])


@pytest.mark.parametrize("uploads", [False, True])
def test_where_reads_and_uploads_both_wait_the_advice_has_both_edits(program, uploads):
    for _ in program.steps():
        program.operator("aten::mm", "k", 1000)
        blocking_copy(program, DOWNLOAD, 2, 4, "aten::_local_scalar_dense")
        small_kernels(program, 20)
        program.operator("aten::mm", "k", 1000)
        if uploads:
            blocking_copy(program, UPLOAD, 2, 64, "aten::copy_")
        small_kernels(program, 20)
    advice = finding(with_live(program, frameworks=["trainer"]), "host_sync").fix
    assert "logging_nan_inf_filter=False" in advice and ('{"non_blocking": True}' in advice) == uploads


def jax_loop(program, pause_us):
    """Each step launches 10 ms of work, and is then silent for `pause_us` in line 21 and 300 µs in line 19."""
    for _ in program.steps(6):
        program.launch("loop_add_fusion", 10_000)
        with program.span("train.py(21): main", FRAME):
            program.compute(pause_us)
        with program.span("train.py(19): main", FRAME):
            program.compute(1500)
        program.call("CtxSetCurrent", 1)


def test_jaxs_silent_read_is_a_sync_on_its_line(program):
    jax_loop(program, 10_200)
    result = with_live(program, frameworks=["jax"], stacks_are_sampled=True)
    assert [finding.cause for finding in result.findings] == ["host_sync"]
    assert (result.top.where[0].line, result.top.saving) == (21, pytest.approx(0.14, abs=0.02))
    assert result.replayed_step_ns == pytest.approx(result.traced_step_ns, rel=0.01)
    assert "inferred" in result.caveats[0]


def test_a_silence_that_outlasts_the_gpu_by_far_is_jaxs_host_work(program):
    jax_loop(program, 30_000)
    result = with_live(program, frameworks=["jax"], stacks_are_sampled=True)
    assert (result.top.cause, result.top.where[0].line) == ("host_work", 21)


def test_cupys_read_is_a_sync_in_cupys_words(program):
    for _ in program.steps():
        program.launch("cupy_sum", 300)
        program.run(program.call("MemcpyAsync"), DOWNLOAD, 2, cat="gpu_memcpy", bytes=8)
        program.sync(7)
        program.compute(80)
    assert ".get()" in finding(program.diagnose(), "host_sync").fix


def two_gpus(program, sync_between):
    for _ in program.steps():
        for device in (0, 1):
            program.streams[7 + device] = max(program.streams.values(), default=0)
            for name in ("a", "b", "c"):
                program.launch(name, 1000, stream=7 + device)
                program.events[-1]["args"]["device"] = device
            if sync_between or device:
                program.sync()
    return program.diagnose()


def test_gpus_that_wait_for_each_other_are_not_waiting_for_the_host(program):
    result = two_gpus(program, sync_between=False)
    assert result.top is None
    assert "in turn" in result.headline


def test_gpus_that_a_sync_keeps_apart_are_the_syncs_fault(program):
    assert two_gpus(program, sync_between=True).top.cause == "host_sync"


def test_all_that_a_static_cache_cures_is_one_finding(program):
    for _ in program.steps():
        with program.span("transformers/generation/utils.py(2400): generate", FRAME):
            for _ in range(30):
                for name in ("add", "mul", "tanh"):
                    program.compute(20)
                    program.operator("aten::op", f"void at::native::vectorized_elementwise_kernel<4, {name}>()", 10)
                program.operator("aten::mm", "gemv", 5)
            blocking_copy(program, DOWNLOAD, 2, 4, "aten::_local_scalar_dense")
    result = program.diagnose()
    assert [stage.cause for stage in result.plan] == [finding.cause for finding in result.findings] == ["launch_bound"]
    assert result.step_ns * (1 - result.top.saving) < result.gpu_busy_ns


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        ("torch/serialization.py(900): save", "async_save"),
        ("transformers/trainer.py(9): floating_point_ops", "total_flos"),
    ],
)
def test_well_known_work_of_the_host_gets_its_own_advice(program, frame, words):
    for _ in program.steps():
        program.operator("aten::mm", "k", 2000)
        program.sync()
        with program.span(frame, FRAME):
            program.compute(6000)
    assert words in finding(program.diagnose(), "host_work").fix


def test_a_loaders_finding_points_at_the_line_that_made_it(program):
    for _ in program.steps():
        with program.span("train.py(30): main", FRAME), program.span("enumerate(DataLoader)#_SingleProcess"):
            program.compute(6000)
        program.operator("aten::mm", "k", 2000)
    loader = {"wait_ns": 6e6, "where": {"file": "/home/me/train.py", "line": 12}}
    assert [str(place) for place in with_live(program, loaders=[loader]).top.where] == [
        "train.py:12",
        "train.py:30 (main)",
    ]


@pytest.mark.parametrize("iterator", ["_SingleProcess", "_MultiProcessing"])
@pytest.mark.parametrize(("is_stream", "is_told_to_split"), [(True, True), (None, True), (False, False)])
def test_more_workers_come_with_a_split_of_what_may_be_a_stream(program, iterator, is_stream, is_told_to_split):
    for _ in program.steps():
        with program.span(f"enumerate(DataLoader)#{iterator}"):
            program.compute(6000)
        program.operator("aten::mm", "k", 2000)
    advice = with_live(program, loaders=[{"wait_ns": 6e6, "is_stream": is_stream}]).top.fix
    assert ("get_worker_info()" in advice) == is_told_to_split


@pytest.mark.parametrize("is_sparse", [False, True])
def test_an_update_from_sparse_gradients_is_not_told_to_fuse(program, is_sparse):
    for _ in program.steps():
        program.operator("aten::mm", "gemm", 500)
        with program.span("Optimizer.step#Adagrad.step"):
            with program.span("aten::coalesce" if is_sparse else "aten::view", "cpu_op"):
                program.compute(1)
            for name in ("add", "mul", "sqrt", "div"):
                program.operator("aten::op", f"void at::native::vectorized_elementwise_kernel<4, {name}>()", 400)
    assert ("unfused_optimizer" in [finding.cause for finding in program.diagnose().findings]) != is_sparse
