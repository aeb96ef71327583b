"""How often the planted cause comes first, and how near its saving is, beside NVIDIA's top estimate.

    python benchmarks/accuracy.py [REPORT ...]

Each report holds pairs from examples/pairs: NAME_slow, then NAME_fast.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import warpsight

ROOT = Path(__file__).resolve().parent.parent
REPORTS = [ROOT / "tests" / "data" / f"{name}.ncu-repz" for name in ("pairs", "triton", "holdout")]


class Score(NamedTuple):
    name: str
    planted: str
    found: str | None
    measured: float
    promised: float
    nvidia: float


def scores(path: str | Path) -> Iterator[Score]:
    causes = json.loads((ROOT / "examples" / "pairs" / "causes.json").read_text())
    launches = {(launch.nvtx or [launch.name])[-1]: launch for launch in warpsight.load(path)}
    for name, planted in causes.items():
        slow, fast = launches.get(f"{name}_slow"), launches.get(f"{name}_fast")
        if slow and fast and slow.duration_ns and fast.duration_ns:
            top = next(iter(slow.diagnose().findings), None)
            nvidia = max((rule.speedup or 0 for rule in slow.rules() if rule.speedup_type == "global"), default=0)
            measured = 1 - fast.duration_ns / slow.duration_ns
            yield Score(name, planted, top and top.cause, measured, (top and top.saving) or 0, nvidia / 100)


def main(paths: list[str]) -> None:
    for path in paths or REPORTS:
        found = list(scores(path))
        print(f"\n{Path(path).name}: measured, warpsight, NVIDIA")
        for one in found:
            miss = "" if one.found == one.planted else f"  found {one.found}"
            print(f"  {one.name:10} {one.planted:22} {one.measured:4.0%} {one.promised:4.0%} {one.nvidia:4.0%}{miss}")
        ours = [abs(one.promised - one.measured) for one in found]
        theirs = [abs(one.nvidia - one.measured) for one in found]
        print(
            f"  first in {sum(one.found == one.planted for one in found)} of {len(found)}; "
            f"off by {100 * fmean(ours):.1f} points (worst {100 * max(ours):.0f}); NVIDIA by {100 * fmean(theirs):.1f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
