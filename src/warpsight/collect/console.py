"""Progress and the program's output, for the person who is waiting."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from typing import TextIO

_LOG_EVERY_S = 15.0


class Console:
    """On a terminal, progress is one line that is rewritten. Elsewhere it is a new line now and then."""

    def __init__(self, quiet: bool = False, *, keep_stdout: bool = False) -> None:
        """With `keep_stdout` the program's stdout goes to stderr, which leaves stdout to the result."""
        self._quiet = quiet
        self._keep_stdout = keep_stdout
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._shown = ""
        self._logged = time.monotonic()
        self._lock = threading.Lock()

    def say(self, message: str) -> None:
        self._write(sys.stderr, f"warpsight: {_printable(message)}\n")

    def echo(self, text: str, is_stderr: bool) -> None:
        self._write(sys.stderr if is_stderr or self._keep_stdout else sys.stdout, text)

    def progress(self, text: str) -> None:
        if self._live:
            line = _printable(text)[: max(shutil.get_terminal_size().columns - 1, 20)]
            if line != self._shown:
                self._write(sys.stderr, line, line)
        elif time.monotonic() - self._logged > _LOG_EVERY_S:
            self._logged = time.monotonic()
            self.say(text)

    def clear(self) -> None:
        self._write(sys.stderr, "")

    def _write(self, stream: TextIO, text: str, shown: str = "") -> None:
        if self._quiet:
            return
        # A closed or narrow stream must not stop the run.
        with self._lock, suppress(OSError, ValueError):
            if self._shown:
                sys.stderr.write("\r" + " " * len(self._shown) + "\r")
                sys.stderr.flush()
            self._shown = shown
            stream.write(text)
            stream.flush()


def shown_path(path: str) -> str:
    """`path` from the working folder if it lies there, else as it is."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
