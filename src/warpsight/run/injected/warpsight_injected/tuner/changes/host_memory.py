"""Having glibc keep the host memory that a step frees, so that the next step does not fault it in again.

glibc gives large blocks back to the system as soon as they are freed. A step that downloads or builds large arrays then
pays for every page of them anew. The heap cannot be put back as it was, so this is tried in a new run.
"""

from __future__ import annotations

import platform
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack

from ..messages import RESTART, ChangeOffer
from .change import Change, ChangeFinder

_LINES = """import ctypes
ctypes.CDLL(None).mallopt(-4, 0)  # M_MMAP_MAX: take large blocks from the heap too
ctypes.CDLL(None).mallopt(-1, 1 << 30)  # M_TRIM_THRESHOLD: keep up to 1 GiB that is free at its end"""
_VARIABLES = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=1073741824"
# These are judgements. A trial in a new run cannot show a smaller gain, and other system calls take time too.
_LEAST_SYSTEM_SHARE, _FEWEST_FAULTS = 0.1, 500


class HostMemoryFinder(ChangeFinder):
    _faults_pages = False
    """Whether the watched step spent much of its time in the system's kernel, with many page faults."""

    def watch(self, undo: ExitStack) -> None:
        start, start_s = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()

        def end_step() -> None:
            end, step_s = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter() - start_s
            is_in_system = end.ru_stime - start.ru_stime > _LEAST_SYSTEM_SHARE * step_s
            self._faults_pages = is_in_system and end.ru_minflt - start.ru_minflt > _FEWEST_FAULTS

        undo.callback(end_step)

    def changes(self) -> Iterator[Change]:
        if not self._faults_pages or platform.libc_ver()[0] != "glibc" or self.step.find_in_source(r"\bmallopt\("):
            return
        offer = ChangeOffer(
            key="keep_host_memory",
            change="keep_host_memory",
            title="reuse of freed host memory",
            causes=("host_work", "host_copy"),
            instruction=f"Start the program with `{_VARIABLES}`.",
            recipes=(self.step.setting_recipe(_LINES),),
            cost=RESTART,
            remark="It needs glibc, and the process then holds more of the host's memory. Watch that in a long job.",
        )
        yield Change(offer)
