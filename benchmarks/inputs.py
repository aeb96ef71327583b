"""Large reports for the benchmark, made by repeating the launches of a real one."""

from __future__ import annotations

from itertools import cycle
from pathlib import Path

import zstandard

from warpsight.readers.binary.container import MAGIC, blocks, file_header
from warpsight.readers.opening import open_storage


def grow(source: Path, target: Path, *, launches: int | None = None, size: int | None = None) -> Path:
    """Write `source`, unpacked, cut or repeated to this many launches or bytes."""
    storage = open_storage(str(source))
    written = 0
    repeatable = []
    with target.open("wb") as file:

        def is_full() -> bool:
            return written >= launches if launches else size is not None and file.tell() >= size

        file.write(storage.read(0, sum(file_header(storage))))
        for block in blocks(storage):
            header = block.header
            raw = storage.read(block.span.offset - len(MAGIC), len(MAGIC) + block.span.size + header.payload_size)
            if header.kernels and is_full():
                continue
            file.write(raw)
            written += header.kernels
            # A block that adds metric names cannot be repeated.
            if header.kernels and not header.strings.items:
                repeatable.append(raw)
        for raw in cycle(repeatable if launches or size else ()):
            if is_full():
                break
            file.write(raw)
            written += 1
    return target


def pack(source: Path) -> Path:
    target = source.with_suffix(".ncu-repz")
    with source.open("rb") as plain, target.open("wb") as packed:
        zstandard.ZstdCompressor(level=3).copy_stream(plain, packed)
    return target
