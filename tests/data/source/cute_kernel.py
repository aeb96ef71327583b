"""A CuTe DSL kernel for the source tests. Run as a script, it compiles without a GPU."""

import cutlass
import cutlass.cute as cute
from cutlass.cute.runtime import make_fake_compact_tensor


@cute.jit
def twice(value):
    return value + value * value  # helper


@cute.kernel
def scale(source: cute.Tensor, target: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    value = source[thread]  # load
    value += cute.arch.shuffle_sync_bfly(value, 1)  # shuffle
    target[thread] = twice(value)  # store


@cute.jit
def launch(source: cute.Tensor, target: cute.Tensor):
    scale(source, target).launch(grid=(1, 1, 1), block=(128, 1, 1))


if __name__ == "__main__":
    cute.compile(launch, *(make_fake_compact_tensor(cutlass.Float32, (128,)) for _ in range(2)))
