"""Running a program to its end, or ending it together with everything that it started."""

from __future__ import annotations

import codecs
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from warpsight.errors import ProfilingError

FAMILY = "WARPSIGHT_RUN"
"""Set for the profiled processes, to a value that tells this run's from every other's."""
GRACE_S = 10.0
"""How long ncu has to close its report, and the program to exit, before they are killed."""
_POLL_S = 0.05
_DRAIN_S = 1.0

TIMEOUT, INTERRUPT = "timeout", "interrupt"
Sink = Callable[[str], None]


class Ending(NamedTuple):
    status: int
    stopped: str | None
    """Why it was ended from outside: TIMEOUT or INTERRUPT."""


def run_process(
    command: Sequence[str],
    environment: Mapping[str, str],
    sinks: tuple[Sink, Sink],
    watch: Callable[[], str | None],
    *,
    stdin: bool = False,
) -> Ending:
    """Run `command`, feeding its stdout and stderr to `sinks`, until it ends or `watch` gives a reason to stop."""
    token = uuid.uuid4().hex
    with stop_signals():
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **environment, FAMILY: token},
                stdin=None if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise ProfilingError(f"Cannot start {command[0]}: {error.strerror}.") from error
        pipes = zip((process.stdout, process.stderr), sinks, strict=True)
        pumps = [threading.Thread(target=_pump, args=pair, daemon=True) for pair in pipes]
        stopped = None
        try:
            for pump in pumps:
                pump.start()
            while process.poll() is None and not (stopped := watch()):
                time.sleep(_POLL_S)
        except KeyboardInterrupt:
            stopped = INTERRUPT
        finally:
            if stopped or process.poll() != 0:
                _end(process, token)
    deadline = time.monotonic() + _DRAIN_S  # a daemon that the program left behind may hold the pipes open
    for pump in filter(threading.Thread.is_alive, pumps):
        pump.join(max(0.0, deadline - time.monotonic()))
    return Ending(process.wait(), stopped)


@contextmanager
def stop_signals() -> Iterator[None]:
    """Treat a termination or a closed terminal like Ctrl-C, so that no child outlives this process."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if in_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _pump(pipe: IO[bytes], sink: Sink) -> None:
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    with pipe:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            sink(decode(chunk))


def _end(process: subprocess.Popen[bytes], token: str) -> None:
    """Ask, wait, then kill. A second Ctrl-C cuts the wait short."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
        return
    family = _family(process.pid, token, set())
    _send(family, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_S
    with suppress(KeyboardInterrupt):
        while family and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            process.poll()
            family = _family(process.pid, token, family)
    _send(family, signal.SIGKILL)
    process.kill()


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _family(leader: int, token: str, known: set[int]) -> set[int]:
    """The living processes of a run; without /proc, its process group, as a negative number.

    Launchers such as torchrun give each worker a session of its own, and a worker may outlive its parent. The token
    in the environment finds those, and descent finds the ones that were given another environment.
    """
    if not os.path.exists("/proc/self/stat"):
        try:
            os.kill(-leader, 0)
        except OSError:
            return set()
        return {-leader}
    parents, family = {}, set()
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError, ValueError):
            state, parent, _, session = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:4]
            if state != b"Z":
                parents[pid] = int(parent)
                if pid in known or int(session) == leader or token.encode() in _read(f"/proc/{pid}/environ"):
                    family.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
