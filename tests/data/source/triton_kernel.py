"""A Triton kernel for the source tests. Run as a script, it compiles without a GPU into the file that is named."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def centred(x):
    return x - tl.max(x, axis=0)  # helper


@triton.jit
def softmax(source, target):
    columns = tl.arange(0, 256)
    x = tl.load(source + columns)  # load
    x = tl.exp(centred(x))  # call
    total = tl.sum(x, axis=0)  # sum
    tl.store(target + columns, x / total)  # store


if __name__ == "__main__":
    kernel = triton.compiler.ASTSource(softmax, {"source": "*fp32", "target": "*fp32"})
    Path(sys.argv[1]).write_bytes(triton.compile(kernel, target=GPUTarget("cuda", 90, 32)).asm["cubin"])
