"""Having glibc keep the host memory that a step frees, so that the next step does not fault it in again.

glibc gives large blocks back to the system as soon as they are freed. A step that downloads or builds large arrays then
pays for every page of them anew. The heap cannot be put back as it was, so this is tried in a new run.
"""

from __future__ import annotations

import platform
from collections.abc import Iterator

from ..messages import RESTART, ChangeOffer
from .change import Change, ChangeFinder

_LINES = """import ctypes
ctypes.CDLL(None).mallopt(-4, 0)  # M_MMAP_MAX: take large blocks from the heap too
ctypes.CDLL(None).mallopt(-1, 1 << 30)  # M_TRIM_THRESHOLD: keep up to 1 GiB that is free at its end"""
_VARIABLES = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=1073741824"
# These are judgements. A trial in a new run cannot show a smaller gain, and other system calls take time too.
# With transparent huge pages, a few faults can fill tens of megabytes.
_LEAST_SYSTEM_SHARE, _FEWEST_FAULTS = 0.1, 20


class HostMemoryFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        load = self.step.page_faults
        if load.system_share < _LEAST_SYSTEM_SHARE or load.faults_per_step < _FEWEST_FAULTS:
            return
        if platform.libc_ver()[0] != "glibc" or self.step.find_in_source(r"\bmallopt\("):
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
