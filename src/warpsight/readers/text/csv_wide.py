"""CSV with one row a launch (the raw page, the GUI's tables) or one column a launch (the GUI's, transposed)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from warpsight.readers.text import labels, numbers, units
from warpsight.readers.text.drafts import Harvest, Row
from warpsight.readers.text.identity import NAME_COLUMNS, draft_of, is_identity
from warpsight.readers.text.tables import Record, Table, key_of

_WITH_UNIT = re.compile(r"(.*) \[([^\[\]]*)\]")


class _Column(NamedTuple):
    label: str
    unit: str | None
    identity: str | None
    is_metric: bool


def is_header(keys: Sequence[str], separator: str) -> bool:
    if not any(key in NAME_COLUMNS for key in keys):
        return False
    # In a transposed table, "Function Name" is followed by kernels, whose names may look like those of metrics.
    return any(_column(key).is_metric and (keys[0] not in NAME_COLUMNS or " " in key or "." in key) for key in keys)


def is_transposed_header(keys: Sequence[str], separator: str) -> bool:
    filled = [key for key in keys[1:] if key]
    return keys[0] == "id" and bool(filled) and all(numbers.integer(key) is not None for key in filled)


def read(table: Table, harvest: Harvest) -> None:
    columns = [_column(title) for title in table.header]
    width = max(at for at, title in enumerate(table.header) if title) + 1
    is_gui = any(column.unit is not None for column in columns)
    if is_gui:
        columns = [column._replace(unit=column.unit or "") for column in columns]
    named = [at for at, column in enumerate(columns) if column.identity in NAME_COLUMNS]
    for record in table.records():
        cells = record.cells
        if len(cells) <= min(named) + 1:
            if table.text.is_last(record.position) and (record.is_cut or len(cells) > 2):
                harvest.warn_cut(record.position)
        elif not any(cells[at] for at in named if at < len(cells)):
            if not is_gui and _is_units_row(cells):
                printed = cells + [""] * (len(columns) - len(cells))
                columns = [column._replace(unit=unit) for column, unit in zip(columns, printed, strict=False)]
        elif (whole := _whole_cells(record, width, table, harvest)) is not None:
            _add(columns, whole, record.position, "csv-gui" if is_gui else "csv-raw", harvest)


def read_transposed(table: Table, harvest: Harvest) -> None:
    width = max(at for at, title in enumerate(table.header) if title) + 1
    columns, rows = [], []
    for record in table.records():
        column = _column(record.cells[0]) if record.cells else None
        is_ours = column is not None and (column.is_metric or column.identity is not None)
        if (record.is_cut or (is_ours and len(record.cells) < width)) and table.text.is_last(record.position):
            harvest.warn_cut(record.position)
        elif is_ours and (record.is_cut or any(record.cells[width:])):
            harvest.damaged_lines.append(record.position)
        elif is_ours and column:
            columns.append(column._replace(unit=column.unit or ""))
            rows.append(record.cells + [""] * (width - len(record.cells)))
            if record.position == len(table.text.lines) - 1 and table.text.lines[-1][-1:].isdigit():
                harvest.warnings.append(f"{table.text.name} has no final line end, so its last value may be cut short.")
    if any(column.identity in NAME_COLUMNS or labels.is_metric_name(column.label) for column in columns):
        for launch in range(1, width):
            _add(columns, [row[launch] for row in rows], table.position, "csv-gui", harvest)


def _column(title: str) -> _Column:
    found = _WITH_UNIT.fullmatch(title)
    label, unit = (found[1], found[2]) if found else (title, None)
    if is_identity(key_of(label)):
        return _Column(label, unit, key_of(label), False)
    if label.isupper() and labels.is_metric_name(label):
        label = label.lower()
    return _Column(label, unit, None, labels.metric_name(label) is not None)


def _is_units_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(map(units.is_unit, filled)) > len(filled) / 2


def _whole_cells(record: Record, width: int, table: Table, harvest: Harvest) -> list[str] | None:
    """The cells that can be trusted to stand under their titles; None when there are none."""
    cells = record.cells
    if len(cells) >= width and not any(cells[width:]) and not record.is_cut:
        return cells
    is_row = numbers.integer(cells[0]) is not None or len(cells) > width / 2
    if is_row and len(cells) < width and table.text.is_last(record.position):
        harvest.warn_cut(record.position)
        return cells if record.is_cut else cells[:-1]
    if is_row and ('"' in table.text.lines[record.position] or not table.is_quoted):
        harvest.damaged_lines.append(record.position)
    return None


def _add(columns: list[_Column], cells: list[str], position: int, layout: str, harvest: Harvest) -> None:
    pairs = list(zip(columns, cells, strict=False))
    identity = {column.identity: cell for column, cell in pairs if column.identity}
    if numbers.integer(identity.get("id", "0")) is None:
        harvest.damaged_lines.append(position)
        return
    draft = draft_of(identity, position, layout)
    draft.rows += [Row(column.label, column.unit, cell) for column, cell in pairs if column.is_metric]
    harvest.drafts.append(draft)
