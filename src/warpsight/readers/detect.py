"""Turning paths into profiles: each input is recognised by its content, never by its extension."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

from warpsight.errors import ReadError
from warpsight.model import Profile
from warpsight.readers.binary.container import MAGIC
from warpsight.readers.binary.index import read_binary
from warpsight.readers.binary.storage import ZSTD_MAGIC, FileStorage, MemoryStorage, PackedStorage, Storage


def read_profiles(paths: Iterable[str], *, decimal: str | None = None) -> Iterator[Profile]:
    """One profile per file. A path may be a file, a folder or `-` for standard input."""
    for path in paths:
        yield read_profile(path, decimal=decimal)


def read_profile(path: str, *, decimal: str | None = None) -> Profile:
    """Read one file. `decimal` is `.` or `,` and settles the numbers of text that is ambiguous."""
    storage = open_storage(path)
    if storage.read(0, len(MAGIC)) == MAGIC:
        return read_binary(storage)
    raise ReadError(f"{storage.name} is not ncu output.")


def open_storage(path: str) -> Storage:
    """The bytes at `path`, unpacked if they are zstd."""
    storage: Storage
    try:
        storage = MemoryStorage("<stdin>", sys.stdin.buffer.read()) if path == "-" else FileStorage(os.fspath(path))
    except OSError as error:
        raise ReadError(f"Cannot read {path}: {error.strerror}.") from error
    return PackedStorage(storage) if storage.read(0, len(ZSTD_MAGIC)) == ZSTD_MAGIC else storage
