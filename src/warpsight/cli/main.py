"""The entry point: picks the command, and turns errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from warpsight.cli.commands import COMMANDS
from warpsight.cli.output import tell
from warpsight.errors import ProfilingError, UsageError, WarpsightError
from warpsight.version import __version__

BAD_INPUT = 2
PROFILING_FAILED = 3
INTERRUPTED = 130


def run() -> None:
    # Start-up makes many objects and no garbage, and the last collection on the way out frees nothing of use.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", encoding=None if stream.isatty() else "utf-8")
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python must not flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        return _dispatch(list(arguments))
    except WarpsightError as error:
        tell(f"error: {error}")
        return PROFILING_FAILED if isinstance(error, ProfilingError) else BAD_INPUT
    except SystemExit as stop:  # argparse, after --help or bad usage
        return int(stop.code or 0)
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_overview(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else BAD_INPUT
    if arguments[0] == "--version":
        print(f"warpsight {__version__}")
        return 0
    name = arguments.pop(0) if arguments[0] in COMMANDS else _implied_command(arguments[0])
    command = import_module(f"warpsight.cli.commands.{name}")
    parser = argparse.ArgumentParser(
        prog=f"warpsight {name}",
        description=command.__doc__,
        epilog="examples:\n" + "\n".join(f"  {example}" for example in command.EXAMPLES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.configure(parser)
    # What follows `--` is another program's command line, and reaches the command untouched as `args.program`.
    split = arguments.index("--") if "--" in arguments and getattr(command, "TAKES_PROGRAM", False) else len(arguments)
    args = parser.parse_intermixed_args(arguments[:split])
    args.program = arguments[split + 1 :]
    status: int = command.run(args)
    return status


def _implied_command(first: str) -> str:
    """`warpsight FILE` means `warpsight analyze FILE`, unless FILE is more likely a mistyped command."""
    if first.isalpha() and not os.path.exists(first):
        from difflib import get_close_matches

        hint = next(
            (f"Did you mean {near}?" for near in get_close_matches(first, COMMANDS, 1)), "See warpsight --help."
        )
        raise UsageError(f"{first} is neither a command nor a file. {hint}")
    return "analyze"


def _overview() -> str:
    commands = "\n".join(f"  {name:<9}{question}" for name, question in COMMANDS.items())
    return (
        "usage: warpsight FILE             (the same as: warpsight analyze FILE)\n"
        "       warpsight COMMAND --help\n\n"
        "Why a GPU kernel is slow, on which line, and what the fix is worth.\n"
        "FILE is any Nsight Compute output: a report, CSV or console text.\n\n"
        f"commands:\n{commands}\n\n"
        "exit status: 0 done, 1 a gate failed, 2 bad usage or input, 3 profiling failed"
    )
