"""Set launches or reports side by side and explain the difference. The first is the baseline."""

from __future__ import annotations

import argparse

from warpsight.cli.inputs import add_input
from warpsight.cli.output import add_output, emit
from warpsight.cli.sides import add_match, read_side
from warpsight.comparison.compare import compare_runs
from warpsight.errors import UsageError

EXAMPLES = (
    "warpsight compare before.ncu-rep after.ncu-rep --format markdown",
    "warpsight compare report.ncu-rep --launch 0 --launch 1",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add_match(parser)
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    runs = [read_side(path, args) for path in args.files]
    if len(runs) == 1:
        runs = [[launch] for launch in runs[0]]
    if len(runs) < 2:
        raise UsageError("Give two files, or two launches of one file: --launch 0 --launch 1.")
    emit(compare_runs(runs, args.match), args)
    return 0
