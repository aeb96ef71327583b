"""What a claim points at: the metrics that prove it and the lines where it happens."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.model.metric import Value


class Evidence(NamedTuple):
    """A metric that a calculation read, with the value that it saw."""

    metric: str
    value: Value
    unit: str


class Location(NamedTuple):
    """A line of the kernel's source."""

    file: str
    line: int
    share: float | None = None
    """This line's part of whatever is being located, 0 to 1."""
    text: str | None = None
    """The line itself, where the report embeds the source."""
