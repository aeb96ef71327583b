"""Analyze the report that ships with warpsight: three ways to transpose a matrix, recorded on an H200."""

from __future__ import annotations

import argparse
from pathlib import Path

import warpsight
from warpsight.cli.output import add_output, emit, tell

EXAMPLES = ("warpsight demo", "warpsight demo -o demo.html", "warpsight demo --path")

REPORT = Path(warpsight.__file__).with_name("data") / "demo.ncu-repz"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--path", action="store_true", help="print the report's path, to try other commands on it")
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    if args.path:
        print(REPORT)
        return 0
    emit(warpsight.load(REPORT).diagnose(), args)
    tell('try other commands on this report, such as: warpsight source "$(warpsight demo --path)"')
    return 0
