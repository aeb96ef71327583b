"""A small JSON file that stands in for a report as the baseline of a gate. docs/compare.md gives the format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from typing import Any

from warpsight.errors import ReadError
from warpsight.metrics import KEY_METRICS, Lookup, unit_of
from warpsight.metrics import names as m
from warpsight.model import Details, Device, DictStore, LaunchRecord, Metric, Session
from warpsight.model.labels import RESOURCES

FORMAT = "warpsight-baseline"
VERSION = 1
_SETTINGS = ("clock_control", "cache_control", "replay_mode")
_MOST_BYTES = 1 << 30


def baseline_data(launches: Sequence[LaunchRecord]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "launches": [_saved(launch) for launch in launches]}


def _saved(launch: LaunchRecord) -> dict[str, Any]:
    lookup = Lookup(launch)
    return {
        **{key: getattr(launch, key) for key in ("index", "name", "demangled", "nvtx", "grid", "block")},
        "device": launch.device.name,
        **{setting: getattr(launch.session, setting) for setting in _SETTINGS},
        "duration_ns": lookup.peek(m.DURATION),
        "metrics": {name: lookup.peek(name) for name in (m.SM_CLOCK, m.DRAM_CLOCK, *KEY_METRICS, *RESOURCES)},
    }


def is_baseline(path: str) -> bool:
    """Whether a file starts as a JSON object with a key of ours. No output of ncu does."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return start.startswith(b"{") and any(key in start for key in (b'"schema"', b'"launches"', FORMAT.encode()))


def read_baseline(path: str) -> list[LaunchRecord]:
    """The launches of a saved baseline, or of the JSON that `analyze` writes."""
    if os.path.getsize(path) > _MOST_BYTES:
        raise ReadError(f"{path} is over the limit of {_MOST_BYTES >> 30} GiB for a baseline.")
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
        if stored.get("version", VERSION) > VERSION:
            raise ReadError(f"{path} is a baseline of version {stored['version']}. Upgrade warpsight to read it.")
        launches = [_restored(one, path) for one in stored["launches"]]
    except (ValueError, RecursionError) as error:
        raise ReadError(f"{path} is not a sound baseline: {error}.") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise ReadError(f"{path} is not a baseline. Write one with `warpsight check REPORT --save FILE`.") from error
    if not launches:
        raise ReadError(f"The baseline {path} holds no launches.")
    return launches


def _restored(saved: dict[str, Any], path: str) -> LaunchRecord:
    values = {**saved.get("metrics", {}), m.DURATION: saved["duration_ns"]}
    numbers = {name: float(value) for name, value in values.items() if value is not None}
    grid, block = (
        (int(s[0]), int(s[1]), int(s[2])) if (s := saved.get(key)) and len(s) == 3 else None
        for key in ("grid", "block")
    )
    return LaunchRecord(
        index=int(saved["index"]),
        name=str(saved["name"]),
        metrics=DictStore({name: Metric(name, n, unit_of(name)) for name, n in numbers.items() if math.isfinite(n)}),
        demangled=str(saved.get("demangled") or ""),
        grid=grid,
        block=block,
        nvtx=tuple(map(str, saved.get("nvtx") or ())),
        file=path,
        session=Session(**{setting: saved[setting] for setting in _SETTINGS if setting in saved}),
        details=Details(Device(saved.get("device") and str(saved["device"]))),
    )
