"""Builders for the readers' tests. They are fixtures because test modules cannot import one another."""

import io
import struct
from functools import cache

import pytest
import zstandard
from support import DATA, MemoryStorage

from warpsight.readers.binary.wire import length_field, varint, varint_field
from warpsight.readers.detect import read_storage


@cache
def _sample(name):
    path = DATA / "readers" / name
    content = (path if path.exists() else path.with_name(name + ".zst")).read_bytes()
    if content.startswith(b"\x28\xb5\x2f\xfd"):
        content = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(content)).read()
    return content if "ncu-rep" in name else content.decode()


@pytest.fixture(scope="session")
def sample():
    """A fixture's text, or a report's unpacked bytes."""
    return _sample


@pytest.fixture(scope="session")
def read():
    """The profile of some text or bytes."""

    def run(content, **options):
        return read_storage(
            MemoryStorage("input", content.encode() if isinstance(content, str) else content), **options
        )

    return run


@pytest.fixture(scope="session")
def values():
    """Each launch's name and its values by metric."""
    return lambda profile: [
        (launch.name, {name: launch.metrics.get(name).value for name in launch.metrics.names()})
        for launch in profile.launches
    ]


class Builder:
    """Writes small reports. A message is a list of (field, value): a number, text, bytes or another message."""

    NAMES = ("gpu__time_duration.sum", "launch__grid_size")

    def encode(self, fields):
        pieces = []
        for number, value in fields:
            if isinstance(value, float):
                pieces.append(varint(number << 3 | 1) + struct.pack("<d", value))
            elif isinstance(value, int):
                pieces.append(varint_field(number, value))
            else:
                content = self.encode(value) if isinstance(value, list) else value
                pieces.append(length_field(number, content.encode() if isinstance(content, str) else content))
        return b"".join(pieces)

    def frame(self, fields):
        content = fields if isinstance(fields, bytes) else self.encode(fields)
        return struct.pack("<I", len(content)) + content

    def metric(self, name_id, value):
        return [(1, name_id), (2, [(3 if isinstance(value, float) else 5, value)])]

    def kernel(self, name="kernel", duration=1000.0, more=()):
        shape = [(1, 4), (2, 1), (3, 1)]
        metrics = [(13, self.metric(0, duration)), (13, self.metric(1, 4))]
        return [(1, 7), (5, name), (6, name), (10, shape), (11, shape), *metrics, *more]

    def block(self, *, sources=(), kernels=(), ranges=(), graphs=(), names=(), header=()):
        payload = b"".join(map(self.frame, (*sources, *kernels, *ranges, *graphs)))
        counts = [(1, len(sources)), (2, len(kernels)), (7, len(ranges)), (9, len(graphs))]
        strings = [(4, [(1, name) for name in names])] if names else []
        return self.frame([*counts, *strings, (5, len(payload)), *header]) + payload

    def report(self, *blocks):
        return b"NVR\0" + self.frame([(1, 7)]) + b"".join(blocks)

    def three_kernels(self):
        first = self.block(kernels=[self.kernel("a")], names=self.NAMES)
        return self.report(first, *(self.block(kernels=[self.kernel(name)]) for name in "bc"))


@pytest.fixture(scope="session")
def build():
    return Builder()
