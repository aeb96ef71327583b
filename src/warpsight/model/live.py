"""What warpsight measured and read inside a running program, and saved with its trace.

It is stored in the trace's JSON under `warpsight.live`, so that the file gives the same verdict later. Every field is
optional: None means that it was not read, never that it is off.
"""

from __future__ import annotations

from msgspec import Struct

LIVE_VERSION = 1
SHARED_GPU_LOAD = 0.2
"""From this load by other processes on, a GPU counts as shared. A judgement, meant to pass over a desktop's drawing."""


class UserStatement(Struct, frozen=True):
    """A statement of the user's code."""

    file: str
    line: int
    function: str = ""


class MeasuredStep(Struct, frozen=True):
    """The steady steps as a clock timed them, before any profiler had run in the process."""

    boundary: str
    """What ends a step: `optimizer`, `generate`, `backward`, `module` or `loader`."""
    mean_ns: float
    """The time of all clocked steps, up to the end of their GPU work, divided by their number."""
    count: int
    median_ns: float | None = None
    """The median time between two boundaries on the host."""
    has_settled: bool = True
    """False if the step's time was still drifting when it had to be clocked."""
    stall_period: int = 1
    """After how many steps their stalls repeat, if they do. `count` is then a multiple of it."""


class LoaderUse(Struct, frozen=True):
    """A DataLoader that the clocked steps drew from."""

    wait_ns: float
    """The mean time of a step that was spent waiting for its batches, on the host."""
    num_workers: int | None = None
    pin_memory: bool | None = None
    persistent_workers: bool | None = None
    prefetch_factor: int | None = None
    is_stream: bool | None = None
    """Whether its data set is an IterableDataset."""
    where: UserStatement | None = None
    """The user's statement that created it."""


class PaddingShare(Struct, frozen=True):
    """How much of the batches' attention masks is padding, as shares of all their positions, from 0 to 1."""

    share: float
    """All positions that are masked out."""
    beyond_longest: float
    """The positions after each batch's longest sequence, which padding to the longest would remove."""
    length: int
    """The padded length of a sequence."""


class GpuMemory(Struct, frozen=True):
    """Sizes in bytes, after the clocked steps."""

    total: int
    free: int
    """Not in use by any process."""
    peak_allocated: int
    """The most that PyTorch's tensors held at once."""
    reserved: int
    """What PyTorch's allocator holds, in use or not."""


class LiveRun(Struct, frozen=True):
    """The facts of one process."""

    version: int = LIVE_VERSION
    step: MeasuredStep | None = None
    ns_per_kernel: float | None = None
    """Where CUPTI traced: the mean time from one kernel's start to the next, while it recorded nothing else."""
    frameworks: tuple[str, ...] = ()
    """What drives or runs the step: `trainer`, `lightning`, `generate`, `transformers`, `jax`, `cupy`, `numba`."""
    anomaly_detection: bool | None = None
    cuda_launch_blocking: bool | None = None
    cudnn_benchmark: bool | None = None
    matmul_precision: str | None = None
    gradient_checkpointing: bool | None = None
    kv_cache: bool | None = None
    """Whether generation with transformers, by `generate` or token by token, uses a cache. None where there is none."""
    static_cache: bool | None = None
    shapes_vary: bool | None = None
    """Whether the outermost module's inputs changed shape between the steps that were watched."""
    compilations: int | None = None
    """How many frames torch.compile compiled during the clocked steps."""
    loaders: tuple[LoaderUse, ...] = ()
    padding: PaddingShare | None = None
    memory: GpuMemory | None = None
    other_gpu_load: float | None = None
    """The share of the time in which other processes kept its GPU busy, just before the program started."""
    set_at: dict[str, UserStatement] = {}
    """By the name of a field above, the line of the user's files that makes that setting, where only one does."""
    argument_bytes: dict[str, int | None] = {}
    """By a kernel's name, the most that the buffers among the arguments of one of its launches held."""
    has_statements: bool = False
    """Whether the trace's Python frames include a span for each statement, inside the span of its function.

    Such a span is named like a function's, `file(line): function`, with the statement's line.
    """
    stacks_are_sampled: bool = False
    """Whether the Python frames come from samples of the stack, so that their edges are exact to about 1 ms."""
