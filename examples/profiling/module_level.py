"""ncu_run in a script with no `__main__` guard:  python module_level.py"""

import torch
import triton
import triton.language as tl

from warpsight import NcuOptions, ncu_run


@triton.jit
def gather(source, target, STRIDE: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(target + at, tl.load(source + at * STRIDE))


source = torch.randn(1 << 24, device="cuda")


def copy_every(stride):
    target = source.new_empty(len(source) // stride)
    gather[(len(target) // 1024,)](source, target, stride)


for stride in (1, 8):
    launch = ncu_run(copy_every, stride, ncu_options=NcuOptions(preset="diagnose"))[0]
    print(f"{launch.name}, stride {stride}: {launch.diagnose().headline}")
