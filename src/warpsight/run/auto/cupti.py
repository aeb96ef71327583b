"""The tracer for programs that do not use PyTorch: building `tracer.c`, and making a trace of its log."""

from __future__ import annotations

import ctypes
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from glob import escape, glob
from typing import Any, NamedTuple

from warpsight.model.trace import LossKind
from warpsight.run import driver
from warpsight.run.auto.launch_log import LaunchLog
from warpsight.run.c_compiler import shared_library

_SOURCES = tuple(os.path.join(os.path.dirname(__file__), name) for name in ("tracer.c", "arguments.c"))
_INSTALL_FOLDERS = (
    "/usr/local/cuda*/extras/CUPTI/lib64",
    "/usr/local/cuda*/lib64",
    "/opt/cuda/extras/CUPTI/lib64",
    "/usr/lib/*-linux-gnu",
    "/opt/nvidia/nsight-compute/*/host/target-linux-*",
    "/opt/nvidia/nsight-systems*/*/target-linux-*",
)
# By CUpti_ActivityMemcpyKind and CUpti_ActivityMemoryKind.
_DIRECTIONS = ("?", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_MEMORIES = ("Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static")


class _LoggedActivity(NamedTuple):
    """A line of `tracer.c`'s log that has a start and an end, in ns."""

    kind: str
    """`kernel`, `copy`, `memset` or `call`."""
    name: int
    """The number of a kernel's or a call's name, or the direction of a copy."""
    start: int
    end: int
    correlation: int
    details: Sequence[int]
    """The remaining fields, in the order in which `write_record` gives them."""


def injection() -> dict[str, str]:
    """The variables that make the driver load the tracer. Empty without CUPTI or a C compiler."""
    cupti = find_cupti() if sys.platform == "linux" else None
    library = shared_library(_SOURCES) if cupti else None
    if not (cupti and library):
        return {}
    return {"CUDA_INJECTION64_PATH": library, "WARPSIGHT_CUPTI": cupti}


def find_cupti() -> str | None:
    """The path in `WARPSIGHT_CUPTI`, else of the newest CUPTI that the driver supports, from pip, CUDA or Nsight."""
    if os.environ.get("WARPSIGHT_CUPTI"):
        return os.environ["WARPSIGHT_CUPTI"]
    driver_version = ctypes.c_int()
    if cuda := driver.library():
        cuda.cuDriverGetVersion(ctypes.pointer(driver_version))
    homes = [escape(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX") if name in os.environ]
    folders = [
        *(os.path.join(escape(entry), "nvidia", "*", "lib") for entry in sys.path),
        *(os.path.join(home, inside) for home in homes for inside in ("extras/CUPTI/lib64", "lib")),
        *_INSTALL_FOLDERS,
    ]
    by_version: dict[tuple[int, int], str] = {}
    for folder in folders:
        for path in glob(os.path.join(folder, "libcupti.so.*")):
            version = re.search(r"\.so\.(\d\d)(?:\.(\d))?$", path)
            if version and int(version[1]) <= driver_version.value // 1000:
                by_version.setdefault((int(version[1]), int(version[2] or 0)), path)
    return by_version[max(by_version)] if by_version else None


def trace_events(log: LaunchLog, first: int, end: int) -> Iterator[dict[str, Any]]:
    """All that happened from launch `first` to before launch `end`, as PyTorch's profiler would have written it."""
    since_ns = log.starts[first] if first else 1
    until_ns = max(log.starts[first:end]) if end < len(log.ids) or log.clock_start_ns else sys.maxsize
    calls: dict[int, _LoggedActivity] = {}
    gpu_work = []
    for activity in _activities(log.path):
        if activity.kind == "call":
            # A call of the runtime shares its correlation with the driver's calls inside it, and starts before them.
            outermost = calls.setdefault(activity.correlation, activity)
            if (activity.start, activity.end) < (outermost.start, outermost.end):
                calls[activity.correlation] = activity
        elif since_ns <= activity.start <= until_ns:
            gpu_work.append(activity)
    for activity in gpu_work:
        yield _gpu_event(activity, log.names)
    correlations = [activity.correlation for activity in gpu_work]
    lowest, highest = min(correlations), max(correlations) + 1  # the call that follows may wait for the last work
    for call in calls.values():
        if lowest <= call.correlation <= highest and 0 < call.start <= call.end:
            name = re.sub(r"_v\d+$", "", log.names[call.name])
            category = "cuda_runtime" if name.startswith("cuda") else "cuda_driver"
            thread = call.details[0]
            yield trace_event(
                category, name, log.process, thread, call.start, call.end, {"correlation": call.correlation}
            )


def trace_event(
    category: str, name: str, pid: int, tid: int, start_ns: int, end_ns: int, args: Mapping[str, Any]
) -> dict[str, Any]:
    """A span in the Chrome trace format, with its times still in ns."""
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start_ns,
        "dur": end_ns - start_ns,
        "args": args,
    }


def write_trace(
    path: str,
    events: Iterable[dict[str, Any]],
    devices: Sequence[Any],
    *,
    warnings: Sequence[str] = (),
    has_dropped_records: bool = False,
    live: Mapping[str, Any] | None = None,
) -> None:
    """Save events of `trace_event` in the format of PyTorch's profiler. `live` holds the fields of a `LiveRun`."""
    events = list(events)
    base_ns = min(event["ts"] for event in events)
    trace = {
        "schemaVersion": 1,
        "deviceProperties": devices,
        "baseTimeNanoseconds": base_ns,
        "warpsight": {
            "warnings": warnings,
            "losses": [LossKind.DROPPED.value] if has_dropped_records else [],
            "live": live,
        },
        "traceEvents": [
            {**event, "ts": (event["ts"] - base_ns) / 1000, "dur": event["dur"] / 1000} for event in events
        ],
    }
    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(trace))


def _activities(path: str) -> Iterator[_LoggedActivity]:
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file:
            # The last line of a killed program may be cut short.
            if line.startswith(("kernel", "copy", "memset", "call")) and line.endswith("\n"):
                kind, *fields = line.split("\t")
                name, start, end, correlation, *details = map(int, fields)
                yield _LoggedActivity(kind, name, start, end, correlation, details)


def _gpu_event(activity: _LoggedActivity, names: Mapping[int, str]) -> dict[str, Any]:
    device, stream, *details = activity.details
    args: dict[str, Any] = {"device": device, "stream": stream, "correlation": activity.correlation}
    if activity.kind == "kernel":
        category, name = "kernel", names[activity.name]
        args |= {
            "grid": details[:3],
            "block": details[3:6],
            "registers per thread": details[6],
            "shared memory": details[7],
        }
    else:
        args["bytes"], source, target = details
        category, name = "gpu_memset", "Memset (Device)"
        if activity.kind == "copy":
            category = "gpu_memcpy"
            name = f"Memcpy {_DIRECTIONS[activity.name]} ({_MEMORIES[source]} -> {_MEMORIES[target]})"
    return trace_event(category, name, device, stream, activity.start, activity.end, args)
