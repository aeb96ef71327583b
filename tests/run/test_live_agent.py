"""The live agent inside real PyTorch programs, on the CPU."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

from warpsight.model.trace import HostKind
from warpsight.readers.traces import read_trace
from warpsight.run.auto.program_runner import ProgramRunner
from warpsight.run.auto.tracing import trace_inside
from warpsight.run.console import Console
from warpsight.run.options import NcuOptions

pytest.importorskip("torch")

MODEL = """
import itertools, time, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x = torch.randn(4, 8)
def update():
    model(x).sum().backward()
    optimizer.step()
"""


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """Traces a program's source as `run --auto` does, and returns the trace of each process."""
    monkeypatch.chdir(tmp_path)

    def trace(source, launcher=(sys.executable,), steady_s=1.0):
        Path("train.py").write_text(source)
        runner = ProgramRunner([*launcher, "train.py"], Console(quiet=True), NcuOptions(timeout=120))
        os.mkdir("traces")
        outcome = trace_inside(runner, os.path.abspath("traces"), steady_s, 10, with_torch=True)
        assert outcome.paths and not outcome.failure, outcome.failure
        return [read_trace(path) for path in outcome.paths]

    return trace


def names(trace, kind):
    return [trace.strings[name] for name in trace.host.name[trace.host.kind == kind]]


def step_marks(trace):
    return [name for name in names(trace, HostKind.ANNOTATION) if name.startswith("ProfilerStep")]


def line_of(text):
    return next(number for number, line in enumerate(Path("train.py").read_text().splitlines(), 1) if text in line)


def assert_step_takes(trace, seconds):
    """The steps sleep for this long. A busy machine can only add to that."""
    assert seconds <= trace.live.step.mean_ns / 1e9 < 2 * seconds


def test_a_step_is_clocked_after_its_warm_up_and_traced_with_its_statements(traced):
    loop = """
        torch.autograd.set_detect_anomaly(True)
        start = time.monotonic()
        while True:
            time.sleep(0.05 + max(0, 0.1 * (2 - (time.monotonic() - start))))
            update()
    """
    (trace,) = traced(MODEL + textwrap.dedent(loop))
    live = trace.live
    assert_step_takes(trace, 0.05)
    assert (live.step.boundary, live.anomaly_detection, live.cuda_launch_blocking) == ("optimizer", True, False)
    assert live.set_at["anomaly_detection"].line == line_of("set_detect_anomaly") and live.has_statements
    assert len(step_marks(trace)) >= 4
    addmm = trace.strings_matching("^aten::addmm$")[trace.host.name].nonzero()[0]
    in_script = trace.strings_matching(r"^train\.py")[trace.host.name] & (trace.host.kind == HostKind.FRAME)
    statements = {trace.strings[name] for name in trace.host.name[trace.host.enclosing(addmm, in_script)]}
    assert statements == {f"train.py({line_of('.backward()')}): update"}


def test_a_loader_that_stalls_now_and_then_counts_in_the_mean(traced):
    loop = """
        class Shards(torch.utils.data.Dataset):
            def __len__(self): return 10**6
            def __getitem__(self, index): time.sleep(0.1 if index % 10 < 3 else 0); return x
        batches = iter(torch.utils.data.DataLoader(Shards()))  # the loader itself is gone at once
        for batch in batches:
            time.sleep(0.01); update()
    """
    (trace,) = traced(MODEL + textwrap.dedent(loop), steady_s=3)
    (loader,) = trace.live.loaders
    assert trace.live.step.mean_ns > 35e6 and loader.wait_ns > 25e6 and len(step_marks(trace)) >= 10
    assert (loader.num_workers, loader.pin_memory, loader.where.line) == (0, False, line_of("DataLoader(Shards"))
    assert loader.is_stream is False


def test_steps_that_stall_at_each_short_epoch_are_clocked_over_whole_epochs(traced):
    loop = """
        for step in itertools.count():
            time.sleep(0.02 if step % 30 else 1.2); update()
    """
    (trace,) = traced(MODEL + textwrap.dedent(loop), steady_s=3)
    step = trace.live.step
    assert (step.stall_period, step.count % 30, step.has_settled) == (30, 0, True)
    assert_step_takes(trace, (29 * 0.02 + 1.2) / 30)


@pytest.mark.parametrize(
    ("slow_iteration", "warm_up_s"),
    [(None, 0), (0, 2), (1, 2), (1, 11)],
    ids=["no warm-up", "slow first step", "slow second step", "a pause that outlasts the agent's patience"],
)
def test_a_rollout_and_its_updates_are_one_step(traced, slow_iteration, warm_up_s):
    loop = f"""
        class Policy(torch.nn.Module):
            def forward(self, x): time.sleep(0.01); return x
        policy = Policy()
        for iteration in itertools.count():
            for number in range(8): policy(torch.ones(1 + number % 2))
            if iteration == {slow_iteration}: time.sleep({warm_up_s})
            for _ in range(2): time.sleep(0.01); update()
    """
    (trace,) = traced(MODEL + textwrap.dedent(loop), steady_s=3)
    assert_step_takes(trace, 0.1)
    assert trace.live.shapes_vary is False


def test_inference_is_told_by_its_outermost_module_whose_inputs_are_read(traced):
    source = """
        import itertools, time, torch
        class Encoder(torch.nn.Module):
            def __init__(self): super().__init__(); self.inner = torch.nn.Linear(1, 1)
            def forward(self, attention_mask): time.sleep(0.04); return self.inner(torch.ones(1))
        model = Encoder()
        for rows in itertools.cycle([1, 2]):
            model(attention_mask=torch.tensor([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0, 0, 0]] * rows))
    """
    (trace,) = traced(textwrap.dedent(source))
    assert_step_takes(trace, 0.04)
    assert trace.live.step.boundary == "module" and trace.live.shapes_vary
    assert (trace.live.padding.share, trace.live.padding.beyond_longest, trace.live.padding.length) == (0.625, 0.5, 8)


def test_a_short_program_is_clocked_in_a_second_run(traced):
    (trace,) = traced(MODEL + "for step in range(30): time.sleep(0.3 if step < 2 else 0.03); update()", steady_s=30)
    assert_step_takes(trace, 0.03)


def test_a_compiled_step_is_neither_broken_nor_compiled_again(traced):
    loop = """
        graphs = []
        def backend(graph, inputs): graphs.append(graph); assert len(graphs) == 1; return graph
        model = torch.compile(model, backend=backend, fullgraph=True)
        while True: time.sleep(0.03); update()
    """
    (trace,) = traced(MODEL + textwrap.dedent(loop))
    assert trace.live.compilations == 0 and any("Torch-Compiled" in name for name in trace.strings)


def test_the_ranks_of_a_job_trace_the_same_steps(traced):
    loop = """
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
        for step in itertools.count():
            with torch.profiler.record_function(f"number {step}"): time.sleep(0.03)
            update()
    """
    launcher = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    traces = traced(MODEL + textwrap.dedent(loop), launcher)
    first_steps = {next(name for name in names(trace, HostKind.ANNOTATION) if "number" in name) for trace in traces}
    assert sorted(trace.rank for trace in traces) == [0, 1] and len(first_steps) == 1


def test_generate_is_one_step_and_its_cache_is_read(traced):
    pytest.importorskip("transformers")
    source = """
        import torch, transformers
        torch.set_num_threads(1)
        sizes = dict(vocab_size=64, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).eval()
        while True:
            model.generate(torch.ones(1, 4, dtype=torch.long), min_new_tokens=5, max_new_tokens=5, use_cache=False)
    """
    (trace,) = traced(textwrap.dedent(source))
    assert (trace.live.step.boundary, trace.live.kv_cache, trace.live.static_cache) == ("generate", False, False)
    assert "generate" in trace.live.frameworks and trace.live.set_at["kv_cache"].line == line_of("use_cache")
    assert names(trace, HostKind.OPERATOR).count("aten::embedding") == 5 * len(step_marks(trace))
