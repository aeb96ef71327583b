"""The launches in a report, with grid, block and duration, and the device and
versions that it was recorded with. -v adds the kernels' full names."""

from __future__ import annotations

import argparse

from warpsight.api.report import records_of
from warpsight.cli.inputs import add_input, read_input
from warpsight.cli.output import add_output, emit, progress
from warpsight.panels.listing import listing

EXAMPLES = (
    "warpsight list report.ncu-rep",
    "warpsight list report.ncu-rep --per-kernel",
    "warpsight list report.ncu-rep --kernel regex:gemm --format csv",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument("--per-kernel", action="store_true", help="add up each kernel's launches, most time first")
    add_output(parser, ("text", "markdown", "json", "csv", "html"))


def run(args: argparse.Namespace) -> int:
    result = listing(progress(records_of(read_input(args)), "Reading launches"))
    emit(result.per_kernel() if args.per_kernel else result, args)
    return 0
