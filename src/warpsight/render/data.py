"""Results as strict JSON and as CSV."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

SCHEMA = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def plain(value: Any) -> Any:
    """`value` as dicts, lists and scalars. Dataclass fields with `repr=False` are left out, and NaN becomes None."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    elif hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, Iterable) else str(value)


def to_json(data: Mapping[str, Any]) -> str:
    """One line per item of each top-level list: quick to write, and still fit for grep and diff."""

    def member(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n    " + ",\n    ".join(json.dumps(item, allow_nan=False) for item in value) + "\n  ]"
        return json.dumps(value, allow_nan=False)

    members = (f"  {json.dumps(key)}: {member(value)}" for key, value in {"schema": SCHEMA, **data}.items())
    return "{\n" + ",\n".join(members) + "\n}\n"


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """Unknown values are empty cells. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([_cell(cell) for cell in row] for row in rows)
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return "'" + value
    return None if isinstance(value, float) and not math.isfinite(value) else value
