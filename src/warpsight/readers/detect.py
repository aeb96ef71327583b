"""Turning paths into profiles: each input is recognised by its content, never by its extension."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from warpsight.errors import ReadError
from warpsight.model import Profile
from warpsight.readers.binary.container import MAGIC
from warpsight.readers.binary.index import read_binary
from warpsight.readers.binary.storage import Storage
from warpsight.readers.opening import open_storage


def read_profiles(paths: Iterable[str], *, decimal: str | None = None) -> Iterator[Profile]:
    """One profile per file. A path may be a file, a folder or `-` for standard input."""
    for path in paths:
        yield read_profile(path, decimal=decimal)


def read_profile(path: str, *, decimal: str | None = None) -> Profile:
    """Read one file. `decimal` is `.` or `,` and settles the numbers of text that is ambiguous."""
    return read_storage(open_storage(path), decimal=decimal)


def read_storage(storage: Storage, *, decimal: str | None = None) -> Profile:
    if storage.read(0, len(MAGIC)) == MAGIC:
        return read_binary(storage)
    raise ReadError(f"{storage.name} is not ncu output.")
