"""From options to ncu's arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warpsight.collect.options import NcuOptions

_NCCL_NAMES = ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", "ncclDevKernel_SendRecv", "ncclKernel_AllGather_RING_LL")
_SHORT = {"--kernel-name": ("-k", "--kernel-id"), "--launch-skip": ("-s",), "--launch-count": ("-c",)}
# These may be given many times, so the user's add to ours.
_REPEATABLE = ("--section", "--nvtx-include")


def ncu_arguments(options: NcuOptions, preset: Sequence[tuple[str, str]]) -> list[str]:
    """Everything between `ncu` and the report's name. `preset` is the flags that choose the metrics."""
    flags: list[tuple[str, str | None]] = [
        *preset,
        ("--clock-control", options.clock_control),
        ("--cache-control", options.cache_control),
        ("--replay-mode", options.replay_mode),
        ("--target-processes", "all"),
        ("--kernel-name", _kernel_filter(options)),
        ("--launch-skip", str(options.skip) if options.skip else None),
        ("--launch-count", str(options.count) if options.count else None),
        # Range replay takes its ranges from the same markers, and refuses this flag.
        ("--profile-from-start", "off" if options.region and "range" not in options.replay_mode else None),
        *(("--nvtx-include", form) for form in _nvtx_forms(options.nvtx)),
    ]
    extra = [word for flag in options.ncu_flags for word in _split_metrics(flag)]
    if (metrics := dict(preset).get("--metrics")) and "--metrics" in extra[:-1]:
        extra[extra.index("--metrics") + 1] += f",{metrics}"
    arguments = [] if options.has_flag("--nvtx") else ["--nvtx"]
    for flag, value in flags:
        if value is not None and (flag in _REPEATABLE or not options.has_flag(flag, *_SHORT.get(flag, ()))):
            arguments += [flag, value]
    return [*arguments, *extra]


def leaves_out_nccl(options: NcuOptions) -> bool:
    """Whether a filter is needed to keep NCCL's kernels out."""
    whole = "range" in options.replay_mode or options.has_flag("--graph-profiling")
    if options.nccl or whole or options.has_flag("--kernel-name", *_SHORT["--kernel-name"]):
        return False
    if not options.kernel:
        return True
    pattern = options.kernel.removeprefix("regex:")
    if pattern == options.kernel or "nccl" in pattern.lower():
        return False
    return any(re.search(pattern, name) for name in _NCCL_NAMES)


def _kernel_filter(options: NcuOptions) -> str | None:
    if not leaves_out_nccl(options):
        return options.kernel
    wanted = f".*(?:{options.kernel.removeprefix('regex:')})" if options.kernel else ".*"
    return f"regex:^(?!nccl){wanted}"


def _nvtx_forms(name: str | None) -> list[str]:
    """ncu reads a bare name as a start/end range and `name/` as a push/pop one. A bare name here means either."""
    if not name:
        return []
    return [name] if re.search(r"[/,]|^\[|\]$", name) else [f"{name}/", name]


def _split_metrics(flag: str) -> list[str]:
    return flag.split("=", 1) if flag.startswith("--metrics=") else [flag]
