"""The inputs of `compare` and `check`: several files, or several launches of one."""

from __future__ import annotations

import argparse

from warpsight.api.report import records_of
from warpsight.cli.inputs import read_files
from warpsight.comparison.baseline import is_baseline, read_baseline
from warpsight.model import LaunchRecord
from warpsight.model.selection import select


def add_match(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--match", choices=("name", "order"), default="name", help="how kernels are paired across files (default: name)"
    )


def read_side(path: str, args: argparse.Namespace) -> list[LaunchRecord]:
    """The chosen launches of one file, in the order that `--launch` gave them."""
    launches = read_baseline(path) if is_baseline(path) else records_of(read_files([path], args))
    chosen = select(launches, args.launch, args.kernel, args.nvtx)
    return [launch for index in args.launch for launch in chosen if launch.index == index] or chosen
