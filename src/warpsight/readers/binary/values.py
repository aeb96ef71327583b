"""Decoding one stored metric."""

from __future__ import annotations

import math
from typing import Any

from warpsight.model import Instances, Value
from warpsight.readers.binary.schema import message, text


def scalar(raw: bytes) -> Value:
    """The metric's own value; None where ncu stored none, or NaN."""
    value = _value(message("Scalar").FromString(raw).value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def instances(raw: bytes) -> Instances | None:
    """The metric's instance list, or None when it has none."""
    merged = message("ElementsColumn").FromString(raw).items
    ids, values = _column(merged.id), _column(merged.value)
    if ids is None or values is None or len(ids) not in (0, len(values)):
        # Elements of mixed types cannot be gathered by column.
        elements = message("Elements").FromString(raw).items
        ids, values = [_value(item.id) for item in elements], [_value(item.value) for item in elements]
    return Instances(ids, values) if values else None


def _value(stored: Any) -> Value:
    for _, value in stored.ListFields():
        return text(value) if isinstance(value, bytes) else value
    return None


def _column(stored: Any) -> list[Any] | None:
    fields = stored.ListFields()
    if len(fields) != 1:
        return None if fields else []
    descriptor, values = fields[0]
    return [text(value) for value in values] if descriptor.name == "text" else values[:]
