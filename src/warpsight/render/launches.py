"""How tables identify a launch."""

from __future__ import annotations

import os
from collections.abc import Sequence

from warpsight.model import Device, LaunchRecord, Value
from warpsight.model.labels import full_name, short_names
from warpsight.render.document import Fields, Span
from warpsight.wording import duration

LAUNCH_COLUMNS: dict[str, type] = {
    "file": str,
    "index": int,
    "name": str,
    "demangled": str,
    "kind": str,
    "device": str,
    "compute_capability": str,
    "nvtx": str,
    **{f"{shape}_{axis}": int for shape in ("grid", "block") for axis in "xyz"},
    "invocations": int,
    "duration_ns": float,
}
"""The columns that lead each CSV, DataFrame and Parquet table, with their types. Any value may be missing."""


def launch_columns(launch: LaunchRecord, device: Device, duration_ns: float | None) -> dict[str, Value]:
    """One launch's values for LAUNCH_COLUMNS."""
    values: tuple[Value, ...] = (
        *(launch.file, launch.index, launch.name, full_name(launch), launch.kind),
        *(device.name, capability(device), "/".join(launch.nvtx) or None),
        *(launch.grid or (None, None, None)),
        *(launch.block or (None, None, None)),
        *(launch.invocations, duration_ns),
    )
    return dict(zip(LAUNCH_COLUMNS, values, strict=True))


def capability(device: Device) -> str | None:
    """The compute capability as it is written: `9.0`."""
    return ".".join(map(str, device.compute_capability)) if device.compute_capability else None


def launch_tags(launches: Sequence[LaunchRecord], mark: str = "#") -> list[str]:
    """`#3` for each launch, led by its file's name where there are several files."""
    files = list(dict.fromkeys(launch.file for launch in launches))
    stems = [os.path.splitext(os.path.basename(file))[0][-9:] for file in files]
    if len(set(stems)) < len(stems):
        stems = [f"file{number}" for number in range(1, len(files) + 1)]
    prefixes = dict(zip(files, stems if len(files) > 1 else [""], strict=False))
    mark = "#" if len(files) > 1 else mark
    return [f"{prefixes[launch.file]}{mark}{launch.index}" for launch in launches]


def device_text(device: Device) -> str:
    """`NVIDIA H200, compute capability 9.0`, or as much of it as is known."""
    return ", ".join(
        filter(None, [device.name, device.compute_capability and f"compute capability {capability(device)}"])
    )


def launch_legend(launches: Sequence[tuple[LaunchRecord, float | None]], tags: Sequence[str], width: int) -> Fields:
    """Which kernel each tag stands for, with its duration."""
    names = short_names((launch for launch, _ in launches), width - 14 - max(map(len, tags), default=0))
    return Fields(
        [
            (tag, [Span(names[full_name(launch)], "strong"), "" if ns is None else f"  {duration(ns)}"])
            for tag, (launch, ns) in zip(tags, launches, strict=True)
        ]
    )
