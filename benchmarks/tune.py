"""What `tune` gains on some programs, by their own clocks, beside switching every change on unmeasured.

    python benchmarks/tune.py FOLDER [--budget SECONDS] [--runs N] [--no-checklist] 'SCRIPT [ARGUMENT ...]' ...

A script is given --forever while it is tuned. Without that, it prints the time of its steps, in ms or us, and ends.
Each run works in a copy of the script's folder, under FOLDER, and saves its result there. A run that has a result is
not repeated, so the work can be spread over several calls. The table is that of docs/methods/tuning.md.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import warpsight
from warpsight.run.auto.program_runner import ProgramRunner
from warpsight.run.console import Console
from warpsight.run.tune.patches import UserSources
from warpsight.run.tune.program import TunedProgram

LONGEST_RUN_S = 600
MS_PER_UNIT = {"ms": 1, "us": 1e-3}


def own_clock_ms(command: Sequence[str]) -> float | None:
    """The step's time as the script prints it, with no warpsight in its process. None if the script fails."""
    run = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_RUN_S, check=False)
    printed = re.findall(r"([\d.]+) (ms|us)\b", run.stdout)
    if run.returncode or not printed:
        return None
    after_warm_up = printed[len(printed) // 2 :]
    return statistics.mean(float(number) * MS_PER_UNIT[unit] for number, unit in after_warm_up)


def checklist_diff(endless: Sequence[str]) -> bytes:
    """The diff of every change that applies, untried. Of rivals it has the last, which promises most."""
    runner = ProgramRunner(endless, Console(quiet=True), warpsight.NcuOptions(quiet=True))
    with tempfile.TemporaryDirectory() as scratch, closing(TunedProgram(runner, scratch, LONGEST_RUN_S, 1)) as program:
        measured = program.measure()
    possible = [offer for offer in measured.offers if not offer.obstacle and not offer.needs_search]
    offers = {offer.rivals or offer.key: offer for offer in possible}
    sources = UserSources(measured.files, os.getcwd())
    return sources.diff({}, sources.patched(list(offers.values())))


def run_one(command: Sequence[str], budget_s: float, *, with_checklist: bool) -> dict[str, Any]:
    """Tune the script of the working folder, and time it by itself with each patch."""
    endless = [*command, "--forever"]
    result: dict[str, Any] = {"base_ms": own_clock_ms(command)}
    if with_checklist and (diff := checklist_diff(endless)):
        subprocess.run(["git", "apply"], input=diff, check=True)
        result["checklist_ms"] = own_clock_ms(command)
        subprocess.run(["git", "apply", "--reverse"], input=diff, check=True)
    tuning = warpsight.tune(endless, budget=budget_s)
    print(tuning, file=sys.stderr)
    result["tuning"] = json.loads(tuning.render("json"))["tuning"]
    step_ms = result["base_ms"]
    for name, patch in (("exact_ms", tuning.patch), ("best_ms", tuning.numerics_patch)):
        if patch:
            subprocess.run(["git", "apply", patch], check=True)
            step_ms = own_clock_ms(command)
        result[name] = step_ms
    return result


def speedup(result: dict[str, Any], name: str) -> float:
    """A copy that fails has gained nothing."""
    return float(result["base_ms"] / result[name]) if result.get(name) else 1.0


def table_row(name: str, result: dict[str, Any]) -> str:
    """One program's speedups, and how far the time that `tune` reported is from the program's own."""
    cells = [name, f"{result['base_ms']:.3g} ms"]
    for time_name in ("exact_ms", "best_ms", "checklist_ms"):
        if time_name not in result:
            cells.append("")
        else:
            cells.append(f"{speedup(result, time_name):.2f}×" if result[time_name] else "fails")
    reported_ns, own_ms = result["tuning"]["best_step_ns"], result["best_ms"]
    cells.append(f"{reported_ns / 1e6 / own_ms - 1:+.0%}" if reported_ns and own_ms else "")
    cells.append(", ".join(trial["change"] for trial in result["tuning"]["trials"] if trial["status"] == "kept"))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scripts", nargs="+")
    parser.add_argument("--budget", type=float, default=300)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--no-checklist", action="store_true")
    args = parser.parse_args()
    parent, results = args.folder.resolve(), []
    scripts = [(Path(path).resolve(), arguments) for path, *arguments in map(shlex.split, args.scripts)]

    print("| Program | Step | Same numerics | Both patches | Everything on | Reported time is off by | Kept |")
    print("|---|--:|--:|--:|--:|--:|---|", flush=True)
    for script, arguments in scripts:
        for number in range(args.runs):
            saved = parent / f"{script.stem}-{number}.json"
            if not saved.exists():
                copy = saved.with_suffix("")
                shutil.copytree(script.parent, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
                copy.chmod(0o755)
                os.chdir(copy)
                command = [sys.executable, script.name, *arguments]
                saved.write_text(json.dumps(run_one(command, args.budget, with_checklist=not args.no_checklist)))
            results.append(json.loads(saved.read_text()))
            print(table_row(script.stem, results[-1]), flush=True)
    names = ("exact_ms", "best_ms", "checklist_ms")
    means = [statistics.geometric_mean(speedup(result, name) for result in results) for name in names]
    print(f"| Geometric mean | | {' | '.join(f'{mean:.2f}×' for mean in means)} | | |")


if __name__ == "__main__":
    main()
