"""The arguments that say what to read, and the reports that stay loaded between calls."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from warpsight.api.report import Report, load
from warpsight.errors import ReadError

Path = Annotated[str, Field(description="An ncu report, CSV, console log, or a folder of them.")]
Launches = Annotated[int | list[int] | None, Field(description="0-based positions in the file, as `list` gives them.")]
Launch = Annotated[int | None, Field(description="0-based position in the file; the longest launch by default.")]
Kernel = Annotated[str | None, Field(description="An exact kernel name, or regex:PATTERN.")]
Nvtx = Annotated[str | None, Field(description="Only launches inside this NVTX range.")]
Decimal = Annotated[str | None, Field(pattern="^[.,]$", description="The decimal mark, if an error asks for it.")]
Offset = Annotated[int, Field(ge=0, description="Rows to skip, as `left_out` says.")]
Detail = Annotated[bool, Field(description="Up to four times as much.")]


def read(
    path: str,
    launch: int | list[int] | None = None,
    kernel: str | None = None,
    nvtx: str | None = None,
    decimal: str | None = None,
) -> Report:
    """The chosen launches. A file is read again once it changes; a folder always is."""
    # Standard input carries the protocol, and a pipe or a device would never end.
    full = os.path.abspath(os.path.expanduser(path))
    if not path or not (os.path.isfile(full) or os.path.isdir(full)):
        raise ReadError(f"{path!r} is not a file or a folder. Relative paths start from {os.getcwd()}.")
    if os.path.isdir(full):
        report = load(full, decimal=decimal)
    else:
        state = os.stat(full)
        report = _loaded(full, (state.st_ino, state.st_size, state.st_mtime_ns), decimal)
    return report.select(() if launch is None else launch, kernel=kernel or None, nvtx=nvtx or None)


@lru_cache(maxsize=4)
def _loaded(path: str, state: tuple[int, int, int], decimal: str | None) -> Report:
    return load(path, decimal=decimal)
