"""A metric's value as a table cell."""

from __future__ import annotations

from warpsight.model import Value
from warpsight.render.document import Inline, Span
from warpsight.wording import UNKNOWN, quantity

_SCALED = ("ns", "%", "byte", "byte/s", "hz")


def reading(value: Value, unit: str, metric: str = "", *, terse: bool = False) -> Inline:
    """Scaled for reading. `terse` leaves out a unit that is a word, for where the label implies it."""
    if value is None:
        return Span(UNKNOWN, "dim")
    if unit == "byte/block":
        unit = "byte"
    elif metric.endswith("_per_issue_active.ratio"):  # ncu's unit for these, "inst", would mislead
        unit = "cycle/inst"
    return quantity(value, unit if unit in _SCALED or not terse else "")


def cell_width(cell: Inline) -> int:
    parts = cell if isinstance(cell, list) else [cell]
    return sum(len(part.text if isinstance(part, Span) else part) for part in parts)
