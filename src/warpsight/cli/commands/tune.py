"""Try fixes inside a running PyTorch program, and write those that gain as a patch.

Each change is switched on and off between steps and timed. It is kept only if
it is faster beyond the noise and the outputs and gradients agree. The patched
copy is then run, and its time is the one reported.

Your files are never changed: the patches go to ncu-reports/tuneN. Ctrl-C gives
the result so far.
"""

from __future__ import annotations

import argparse

from warpsight.api.tuning import DEFAULT_BUDGET_S, tune
from warpsight.cli.main import INTERRUPTED
from warpsight.cli.output import add_output, emit
from warpsight.run.options import AutoOptions
from warpsight.support.errors import UsageError

TAKES_PROGRAM = True
EXAMPLES = (
    "warpsight tune -- python train.py",
    "warpsight tune --budget 600 -o tuning.md -- torchrun --nproc-per-node 2 train.py",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "warpsight tune [options] -- COMMAND [ARGUMENT ...]"
    parser.add_argument("command", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET_S,
        metavar="SECONDS",
        help="time for all but the start-ups before the first trial (default: %(default)g)",
    )
    parser.add_argument(
        "--steady",
        type=float,
        default=AutoOptions.steady,
        metavar="SECONDS",
        help="how long the steps must hold their pace (default: %(default)g)",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show neither progress nor the program's output")
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    # Without the `--`, options of the program could be taken for ours.
    if args.command or not args.program:
        raise UsageError("Put the program after --, as in: warpsight tune -- python train.py")
    result = tune(args.program, budget=args.budget, steady=args.steady, quiet=args.quiet)
    emit(result, args)
    return INTERRUPTED if result.was_interrupted else 0
