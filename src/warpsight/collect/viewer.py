"""Opening reports in NVIDIA's own GUI."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable

from warpsight.collect.locate import find_ncu
from warpsight.errors import ProfilingError


def open_in_gui(paths: Iterable[str]) -> None:
    """Start `ncu-ui` and return at once. It is looked for beside ncu, then on PATH."""
    program = shutil.which("ncu-ui", path=os.path.dirname(find_ncu().path)) or shutil.which("ncu-ui")
    if program is None:
        raise ProfilingError("ncu-ui was not found beside ncu or on PATH. `warpsight FILE -o page.html` needs no GUI.")
    try:
        subprocess.Popen([program, *map(os.path.abspath, paths)], stdin=subprocess.DEVNULL)
    except OSError as error:
        raise ProfilingError(f"Cannot start {program}: {error.strerror}.") from error
