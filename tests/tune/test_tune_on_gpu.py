"""The changes that need a GPU."""

import pytest

pytestmark = pytest.mark.gpu

TRAINING = """
    import os
    import torch
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 64, 3), torch.nn.BatchNorm2d(64), torch.nn.GELU(), torch.nn.Conv2d(64, 64, 3),
        torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(1024, 10),
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    images = torch.randn(32, 3, 64, 64)
    while True:
        loss = model(images.to("cuda")).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
"""


def test_settings_are_checked_and_take_effect_in_a_patch(paused):
    added = paused(TRAINING).patch("pinned_uploads", "channels_last", "fused_optimizer", "tf32")
    assert 'loss = model(images.pin_memory().to("cuda", non_blocking=True)).square().mean()' in added


def test_an_upload_inside_the_model_is_not_pinned(paused):
    masking = """
    def mask(_module, _inputs, output):
        return output * torch.ones(10).to("cuda")
    model[-1].register_forward_hook(mask)
    while True:"""
    added = paused(TRAINING.replace("\n    while True:", masking)).patch("pinned_uploads")
    assert added == [
        'return output * torch.ones(10).to("cuda", non_blocking=True)',
        'loss = model(images.pin_memory().to("cuda", non_blocking=True)).square().mean()',
    ]


def test_a_check_leaves_the_outputs_of_a_cuda_graph_usable(paused):
    program = paused(TRAINING)
    assert not program.offers["cuda_graphs"].obstacle
    assert program.patch("cuda_graphs") == ['model.compile(mode="reduce-overhead")']


def test_a_program_that_keeps_its_outputs_gets_no_cuda_graph(paused):
    keeping = TRAINING.replace("while True:", "kept = []\n    while True:")
    keeping = keeping.replace("loss.item()", "kept = [*kept[-9:], model(images.cuda()).detach()]")
    assert "keeps" in paused(keeping).offers["cuda_graphs"].obstacle


def test_convolutions_under_autocast_get_no_tf32(paused):
    convolutions = TRAINING.replace(", torch.nn.Linear(1024, 10)", "")
    autocast = convolutions.replace("    while True:", '    torch.autocast("cuda").__enter__()\n    while True:')
    assert "tf32" not in paused(autocast.replace("loss.item()", "torch.clear_autocast_cache()")).offers


def test_a_loaders_workers_come_with_pinned_memory(paused):
    loader = "torch.utils.data.DataLoader(torch.randn(3200, 3, 64, 64), batch_size=32)"
    loop = f"    loader = {loader}\n    for images in (batch for _ in range(10**6) for batch in loader):"
    added = paused(TRAINING.replace("    while True:", loop)).patch("loader_workers")
    assert "num_workers=" in added[0] and "pin_memory=True" in added[0]


def test_blocking_launches_are_tried_in_a_new_run(tuned):
    blocking = TRAINING.replace("import torch\n", 'os.environ["CUDA_LAUNCH_BLOCKING"] = "1"\n    import torch\n')
    result = tuned(blocking, budget=400)
    trials = {trial.change: trial for trial in result.trials}
    assert trials["launch_blocking_off"].status == "kept" and trials["launch_blocking_off"].peak_bytes
    assert trials["cudnn_benchmark_on"].status in ("kept", "no_gain", "slower")
    assert result.patches_were_run and result.verdict.step_is_measured


def test_channels_last_is_tried_in_a_model_that_replays_a_cuda_graph(paused):
    compiling = '    model.compile(mode="reduce-overhead")\n    while True:'
    assert paused(TRAINING.replace("    while True:", compiling)).check("channels_last").status == "agree"
