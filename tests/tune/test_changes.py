"""Each kind of change that works on a CPU: it is found, switched, checked, and in effect once it is patched in."""

import platform
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer
from warpsight.run.tune.program import StartVariant
from warpsight.run.tune.timing import switches

# Before Python 3.11, the place of a call on its line is not known.
CAST = ".float()" if sys.version_info >= (3, 11) else ""


def test_settings_of_a_convolutional_network_in_a_class(paused):
    program = paused("""
        from torch import nn, optim, randn
        from torch.distributions import Normal
        from torch.utils.checkpoint import checkpoint

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Tanh(), nn.Dropout(0.1))
                self.head = nn.Conv2d(16, 4, 3)

            def forward(self, x):
                return self.head(checkpoint(self.body, x, use_reentrant=False))

        class Job:
            def run(self):
                self.net = Net()
                optimizer = optim.AdamW(self.net.parameters(), lr=1e-4, foreach=True)
                while True:
                    mean = self.net(randn(8, 3, 16, 16))
                    Normal(mean, 1.0).log_prob(randn(1)).mean().neg().backward()
                    optimizer.step()
                    optimizer.zero_grad()

        job = Job()
        job.run()
    """)
    assert program.patch("argument_validation_off", "channels_last", "fused_optimizer", "bf16") == [
        "import torch",
        "optimizer = optim.AdamW(self.net.parameters(), lr=1e-4, foreach=None, fused=True)",
        "torch.distributions.Distribution.set_default_validate_args(False)",
        "self.net.to(memory_format=torch.channels_last)",
        'with torch.autocast("cpu", dtype=torch.bfloat16):',
        "mean = self.net(randn(8, 3, 16, 16))" + CAST,
    ]
    assert "checkpointing_off" in program.offers and "inference_mode" not in program.offers


def test_a_compiled_model_is_compiled_again_for_channels_last(paused):
    program = paused("""
        import torch
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.stem = torch.nn.Conv2d(3, 4, 3)
            def forward(self, images):
                return self.stem(images).relu()
        net = Net()
        net.compile(backend="eager")
        while True:
            net(torch.randn(8, 3, 8, 8)).sum().backward()
    """)
    active = switches([program.offers["channels_last"]])
    (reply,) = program.program.ask("time", 600, active=active, lead_in=1, steps=1)
    assert reply["compilations"] > 0


def test_checkpointing_in_the_users_own_module(paused):
    Path("network.py").write_text(
        textwrap.dedent("""
            import torch
            from torch.utils.checkpoint import checkpoint as ckpt
            class Net(torch.nn.Module):
                def __init__(self):
                    super().__init__()
                    self.body = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(0.5))
                def forward(self, x):
                    return ckpt(self.body, x, use_reentrant=False).sum()
        """)
    )
    program = paused("""
        import torch
        from network import Net
        net = Net()
        optimizer = torch.optim.SGD(net.parameters(), 1e-6, momentum=0.9)
        while True:
            net(torch.randn(64, 8)).backward()
            optimizer.step()
            optimizer.zero_grad()
    """)
    assert program.patch("checkpointing_off") == ["return self.body(x).sum()"]


def test_models_that_feed_each_other_get_autocast_together_and_a_wrong_fused_update_differs(paused):
    program = paused("""
        import torch
        fused_adam = torch._fused_adam_
        torch._fused_adam_ = lambda *arguments, lr, **keywords: fused_adam(*arguments, lr=1.1 * lr, **keywords)
        body, head = torch.nn.Linear(32, 32), torch.nn.Linear(32, 32)
        optimizers = [torch.optim.Adam(layer.parameters(), 1e-5) for layer in (body, head)]
        while True:
            features = body(torch.randn(64, 32))
            head(features).square().mean().backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
    """)
    assert program.offers["fused_optimizer"].title == "fused Adam at train.py:5 (2 of 2)"
    assert "compile" not in program.offers
    assert program.check("fused_optimizer").status == "differ"
    assert program.patch("bf16").count('with torch.autocast("cpu", dtype=torch.bfloat16):') == 2


@pytest.mark.skipif(not CAST, reason="needs Python 3.11")
def test_an_output_under_autocast_is_float32_again_for_the_code_after_it(paused):
    program = paused("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 32)).requires_grad_(False)
        while True:
            scores = torch.tanh(model(torch.randn(64, 32))).numpy()
    """)
    assert program.patch("bf16")[1] == "scores = torch.tanh(model(torch.randn(64, 32)).float()).numpy()"


def test_models_keep_their_keys_whichever_of_them_begins_the_step(paused):
    program = paused("""
        import os, torch
        def network(layers, width=8):
            return torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(layers)), torch.nn.Linear(8, width))
        encoder, teacher, student = network(3), network(2), network(2, width=16)
        models = [student, teacher, encoder] if os.environ.get("REVERSED") else [encoder, teacher, student]
        optimizer = torch.optim.SGD(encoder.parameters())  # it ends the step, so the first in the list begins it
        while True:
            for index in range(3):
                models[index](torch.randn(4, 8))
            optimizer.step()
    """)
    titles = {offer.key: offer.title for offer in program.measured.offers if offer.change == "compile"}
    program.program.use_variant(StartVariant({}, {"REVERSED": "1"}))
    again = {offer.key: offer.title for offer in program.program.measure().offers if offer.change == "compile"}
    assert len(titles) == 3 and again == titles


def test_inference_mode(paused):
    program = paused("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).eval()
        while True:
            total = model(torch.randn(64, 8)).sum().item()
    """)
    assert program.patch("inference_mode")[0] == "with torch.inference_mode():"


def test_what_a_later_phase_would_trip_over_is_not_tried(paused):
    offers = paused("""
        import torch
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3))
        while True:
            features = model(torch.randn(1, 3, 8, 8))
        torch.nn.Linear(6, 1)(features).sum().backward()
        from safetensors.torch import save_file
    """).offers
    assert "safetensors" in offers["channels_last"].obstacle and "backward" in offers["inference_mode"].obstacle


def test_a_line_goes_before_the_loop_and_never_into_the_step(paused):
    program = paused("""
        import torch
        class Task:
            def __init__(self):
                self.net = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3))
            def training_step(self):
                return self.net(torch.randn(8, 3, 8, 8))
        def make_step():
            head = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 3))
            def step(features):
                head(features).sum().backward()
            return step
        task, step = Task(), make_step()
        while True:
            step(task.training_step())
    """)
    offers = [offer for offer in program.measured.offers if offer.change == "channels_last"]
    (patched,) = program.sources.patched(offers).values()
    assert b"\ntask.net.to(memory_format=torch.channels_last)\nwhile True" in patched
    assert b"    head.to(memory_format=torch.channels_last)\n    def step" in patched


LLAMA = """
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig
    config = LlamaConfig(vocab_size=300, hidden_size=32, intermediate_size=32, num_hidden_layers=2,
                         num_attention_heads=2, attention_dropout=0.1, pad_token_id=0)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    ids = torch.randint(3, 300, (2, 12))
"""


def test_training_with_transformers(paused):
    pytest.importorskip("transformers")
    loop = """
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    while True:
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    """
    program = paused(LLAMA + loop)
    assert "fallback_random" in program.offers["compile_blocks"].instruction
    assert "in model.model.layers" in program.offers["compile_blocks"].instruction
    added = program.patch("sdpa", "checkpointing_off")
    assert added == ['model = AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")']


@pytest.mark.parametrize("name", ["gradient_checkpointing", "activation_checkpointing"])
def test_checkpointing_is_switched_off_at_a_trainers_argument(paused, name):
    pytest.importorskip("transformers")
    loop = f"""
    def train({name}):
        if {name}:
            getattr(model, "gradient_checkpointing_enable")()
        while True:
            model(input_ids=ids, labels=ids).loss.backward()
    train({name}=True)
    """
    assert paused(LLAMA + loop).patch("checkpointing_off") == [f"train({name}=False)"]


@pytest.mark.skipif(not CAST, reason="needs Python 3.11")
def test_the_logits_under_autocast_are_float32_again(paused):
    pytest.importorskip("transformers")
    loop = """
    model.eval().requires_grad_(False)
    while True:
        scores = model(input_ids=ids).logits.numpy()
    """
    assert paused(LLAMA + loop).patch("bf16")[1] == "scores = model(input_ids=ids).logits.float().numpy()"


def test_generation_is_compared_on_the_same_tokens(paused):
    pytest.importorskip("transformers")
    loop = """
    model.eval().bfloat16()
    while True:
        model.generate(ids, max_new_tokens=6, do_sample=True, use_cache=False)
    """
    program = paused(LLAMA + loop)
    assert "values" in program.check("kv_cache").detail
    assert program.patch("static_cache") == [
        'model.generate(ids, max_new_tokens=6, do_sample=True, use_cache=True, cache_implementation="static")'
    ]


def test_a_call_whose_cache_has_a_history_is_replayed(paused):
    pytest.importorskip("transformers")
    loop = """
    model.eval()
    while True:
        cache = model(ids).past_key_values
        for _ in range(1000):
            cache = model(ids[:, :1], past_key_values=cache).past_key_values
    """
    assert paused(LLAMA + loop).check("sdpa").status == "agree"


@pytest.mark.parametrize(("widths", "is_offered"), [([8, 16, 32, 64], False), ([4, 8, 8, 8, 8, 8, 8], True)])
def test_blocks_are_compiled_by_themselves_only_if_most_are_alike(paused, widths, is_offered):
    source = f"""
    import torch
    from torch import nn
    widths = {widths}
    model = nn.Sequential(*(nn.Sequential(nn.Linear(*sizes), nn.ReLU()) for sizes in zip(widths, widths[1:])))
    while True:
        model(torch.randn(4, widths[0]))
    """
    offers = paused(source).offers
    assert "compile" in offers and ("compile_blocks" in offers) == is_offered


needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler on a CPU")


@needs_compiler
def test_the_members_of_an_ensemble_are_compiled_together(paused):
    program = paused("""
        import torch
        folds = [torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()).requires_grad_(False) for _ in range(3)]
        while True:
            scores = [folds[index](torch.randn(4, 8)) for index in range(3)]
    """)
    titles = [offer.title for offer in program.measured.offers if offer.change == "compile"]
    assert titles == ["torch.compile of folds[0] and 2 models like it"]
    assert program.patch("compile") == [f"folds[{index}].compile()" for index in range(3)]


@needs_compiler
def test_a_model_with_a_boolean_index_is_compiled_as_one_graph(paused):
    program = paused("""
        import torch
        class Positives(torch.nn.Linear):
            def forward(self, rows):
                return super().forward(rows[rows[:, 0] > 0]).sum(0)
        model = Positives(8, 8)
        while True:
            with torch.no_grad():
                model(torch.randn(64, 8))
    """)
    assert program.offers["compile"].superseded_by == program.offers["compile_one_graph"].key
    added = program.patch("compile_one_graph")
    assert added == ["torch._dynamo.config.capture_dynamic_output_shape_ops = True", "model.compile()"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_host_memory_is_reused_where_a_step_faults_it_in_again(tuned, applied):
    result = tuned("""
        import torch
        model = torch.nn.Linear(8, 8)
        while True:
            with torch.inference_mode():
                model(torch.ones(1 << 24)[:8])
    """)
    assert [trial.change for trial in result.trials if trial.status == "kept"] == ["keep_host_memory"]
    assert result.patches_were_run and applied(result.patch)[0][0] == "import ctypes"


@needs_compiler
def test_a_compiled_model_keeps_its_dropout_masks_and_the_keys_of_its_checkpoint(paused):
    program = paused("""
        import torch
        class Net(torch.nn.Linear):
            def forward(self, x):
                return torch.nn.functional.dropout(super().forward(x).sin(), 0.5)
        def train(net):
            optimizer = torch.optim.SGD(net.parameters(), 1e-4)
            while True:
                net(torch.randn(64, 8)).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
                assert list(net.state_dict()) == ["weight", "bias"]
        train(Net(8, 8))
    """)
    assert program.patch("compile") == ['net.compile(options={"fallback_random": True})']


TRITON = """
    import torch, triton
    import triton.language as tl

    @triton.jit
    def row_sums(X, OUT, n, BLOCK: tl.constexpr):
        row, total = tl.program_id(0), 0.0
        for start in range(0, n, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            total += tl.sum(tl.load(X + row * n + columns, mask=columns < n, other=0.0), 0)
        tl.store(OUT + row, total)

    def sum_rows(x, BLOCK=16):
        out = torch.empty(len(x))
        row_sums[(len(x),)](x, out, x.shape[1], BLOCK)
        return out

    x = torch.rand(2, 250)
    while True:
        sum_rows(x)
"""


def test_a_block_size_of_a_triton_kernel_is_searched(tuned, applied, monkeypatch):
    """In Triton's interpreter each trip of a loop is slow, so a larger block is faster."""
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    result = tuned(TRITON)
    trial = next(trial for trial in result.trials if trial.change == "triton_settings")
    assert trial.status == "kept" and trial.outputs.status == "agree"
    assert applied(result.patch)[0][0] in [f"row_sums[(len(x),)](x, out, x.shape[1], {size})" for size in (64, 128)]


def test_a_block_size_that_gives_other_results_is_passed_over(paused, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    program = paused(TRITON.replace("tl.store(OUT + row, total)", "tl.store(OUT + row, total, mask=BLOCK < 32)"))
    (reply,) = program.program.ask("search", 600, key=program.offers["triton_settings"].key)
    assert ChangeOffer(*reply["offer"]).choice == {}
