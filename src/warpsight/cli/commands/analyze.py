"""Say what bounds each launch, its root causes with their lines, and what each fix is worth."""

from __future__ import annotations

import argparse

from warpsight.api.report import records_of
from warpsight.cli.inputs import add_input, read_input
from warpsight.cli.output import DOCUMENT_FORMATS, add_output, emit, progress
from warpsight.diagnose import Expectation, analyze

EXAMPLES = (
    "warpsight report.ncu-rep",
    "warpsight analyze report.ncu-rep --kernel regex:gemm --format markdown",
    "warpsight analyze report.ncu-rep --launch 0 --expect gemm:4096x4096x4096,fp16",
    "warpsight analyze report.ncu-rep -o report.html",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument(
        "--expect",
        metavar="WHAT",
        help="confirm or refute an expectation: dram:85, flops=2e9,bytes=8e8, gemm:MxNxK,fp16, gemv:MxN, "
        "attention:BxHxSxD,causal or elementwise:N,inputs=2",
    )
    parser.add_argument("--blame", action="store_true", help="disassemble, to name the load that a stall waits for")
    add_output(parser, (*DOCUMENT_FORMATS, "csv"))


def run(args: argparse.Namespace) -> int:
    expect = Expectation.parse(args.expect) if args.expect else None
    report = read_input(args)
    emit(analyze(progress(records_of(report), "Analyzing"), expect, blame=args.blame, warnings=report.warnings), args)
    return 0
