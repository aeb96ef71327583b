"""What the layouts gather: launches whose values are still text, as the number convention is not yet known."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from warpsight.model import Device, Dim3, Process, RuleResult
from warpsight.readers.text.lines import Text
from warpsight.wording import ranges

RULE_LEVELS = {"OK": "info", "INF": "info", "WRN": "warning", "ERR": "error", "OPT": "optimization"}


class Row(NamedTuple):
    """One printed value."""

    label: str
    """A display label or a metric's name."""
    unit: str | None
    """None where the input has lost its units."""
    text: str
    section: str = ""
    group: str = ""


@dataclass(eq=False)
class Draft:
    """One launch as it was printed."""

    position: int
    """Of its first line."""
    layout: str
    printed_name: str = ""
    name: str = ""
    mangled: str = ""
    grid: Dim3 | None = None
    block: Dim3 | None = None
    context: int | None = None
    stream: int | None = None
    nvtx: tuple[str, ...] = ()
    invocations: int | None = None
    """Given only by a summary."""
    process: Process = field(default_factory=Process)
    device: Device = field(default_factory=Device)
    rows: list[Row] = field(default_factory=list)
    rules: list[RuleResult] = field(default_factory=list)
    by_address: dict[str, dict[int, str]] = field(default_factory=dict)
    """The columns of the source page, by metric name."""
    files: set[str] = field(default_factory=set)
    """The source files whose tables have been read."""


@dataclass
class Harvest:
    """Everything that the layouts find in one text."""

    text: Text
    drafts: list[Draft] = field(default_factory=list)
    session_pages: list[dict[str, dict[str, str]]] = field(default_factory=list)
    """The attributes of each session page, by column: `Value`, `Device 0`."""
    tables: int = 0
    damaged_lines: list[int] = field(default_factory=list)
    """Positions of rows that could not be read."""
    warnings: list[str] = field(default_factory=list)
    explanation: str | None = None
    """Why something that is ncu's gave no launch; it completes "the file ..."."""

    def warn_cut(self, position: int) -> None:
        self.warnings.append(f"{self.text.name} is cut short at line {position + 1}. Whatever followed is lost.")


def line_numbers(positions: Iterable[int]) -> str:
    """`line 3`, `lines 3-5, 9`."""
    numbers = {position + 1 for position in positions}
    return f"line{'s' * (len(numbers) > 1)} {ranges(numbers, 4)}"
