"""The size of the tensors that Triton kernels are given. Triton calls the hooks of a kernel before each launch."""

import pytest

from warpsight.run.injected.warpsight_injected.agent.triton_arguments import TritonArguments

torch = pytest.importorskip("torch")
jit = pytest.importorskip("triton.runtime.jit")


def add(first, second):
    pass


def bytes_seen(*launches):
    kernel = jit.JITFunction(add)
    watcher = TritonArguments(torch)
    (hook,) = kernel.pre_run_hooks
    for arguments in launches:
        hook(*arguments, num_warps=4)
    watcher.stop()
    assert not kernel.pre_run_hooks
    return watcher.bytes["add"]


def test_each_storage_counts_once_and_whole_and_the_largest_launch_counts():
    small, large = torch.zeros(10), torch.zeros(100)
    assert bytes_seen((large[:1], large[1:2])) == 400
    assert bytes_seen((small, (large, 7)), (small, small)) == 440


def test_an_address_makes_the_size_unknown_for_all_launches():
    tensor = torch.zeros(10)
    assert bytes_seen((tensor, 0x7F00_0000_0000), (tensor, tensor)) is None


def test_a_kernel_of_inductors_is_left_alone():
    stripped = jit.JITFunction(add)
    stripped.fn = None
    watcher = TritonArguments(torch)
    assert not stripped.pre_run_hooks
    watcher.stop()
