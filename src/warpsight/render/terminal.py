"""Documents as terminal text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from warpsight.render.document import (
    Block,
    Code,
    Document,
    Fields,
    Heading,
    Inline,
    Paragraph,
    Span,
    Style,
    Table,
    spans,
)

_TONES = {"strong": "1", "dim": "2", "code": "36", "good": "32", "warn": "33", "bad": "1;31"}
_NARROWEST = 12
Line = list[Span]


def to_terminal(document: Document, style: Style) -> str:
    lines: list[str] = []
    for block in document:
        for line in _lines(block, style.width):
            text = "".join(_paint(span) if style.colour else span.text for span in line).rstrip()
            if text or isinstance(block, Code) or (lines and lines[-1]):
                lines.append(text)
    return "\n".join(lines).rstrip("\n") + "\n"


def _paint(span: Span) -> str:
    if not span.tone:
        return span.text
    codes = [
        _TONES.get(tone) or f"{38 if tone.startswith('fg') else 48};5;{int(tone[3:])}" for tone in span.tone.split()
    ]
    return f"\x1b[{';'.join(codes)}m{span.text}\x1b[0m"


def _lines(block: Block, width: int) -> Iterator[Line]:
    if isinstance(block, Heading):
        yield []
        yield from _wrap([Span(span.text, span.tone or "strong") for span in spans(block.text)], width)
    elif isinstance(block, Paragraph):
        yield from _hang(Span(" " * block.indent + (block.marker and block.marker + " ")), block.text, width)
    elif isinstance(block, Fields):
        labels = [spans(label)[0].text for label, _ in block.rows]
        room = max(map(len, labels), default=0) + 2
        for label, (_, value) in zip(labels, block.rows, strict=True):
            yield from _hang(Span(" " * block.indent + label.ljust(room), "dim"), value, width)
    elif isinstance(block, Table):
        yield from _table(block, width)
    elif isinstance(block, Code):
        yield from ([Span(" " * block.indent), *spans(line)] for line in block.lines)
    else:
        yield []


def _hang(lead: Span, text: Inline, width: int) -> Iterator[Line]:
    for number, line in enumerate(_wrap(spans(text), max(width - len(lead.text), _NARROWEST))):
        yield [Span(" " * len(lead.text)) if number else lead, *line]


def _length(line: Line) -> int:
    return sum(len(span.text) for span in line)


def _wrap(text: Line, width: int) -> list[Line]:
    """Break at spaces, and inside a word only when it is longer than a line."""
    if _length(text) <= width:
        return [text]
    lines: list[Line] = [[]]
    used = 0
    for span in text:
        for word in re.findall(r" +|[^ ]+", span.text):
            if word.isspace():
                word = word[: width - used] if used else ""
            elif used + len(word) > width and used and (len(word) <= width or used > width // 2):
                lines.append([])
                used = 0
            while used + len(word) > width:
                lines[-1].append(Span(word[: width - used], span.tone))
                lines.append([])
                word, used = word[width - used :], 0
            line = lines[-1]
            if line and line[-1].tone == span.tone:
                line[-1] = Span(line[-1].text + word, span.tone)
            else:
                line.append(Span(word, span.tone))
            used += len(word)
    return lines


def _table(table: Table, width: int) -> Iterator[Line]:
    rows = [[spans(cell) for cell in row] for row in table.rows]
    if any(column.title for column in table.columns):
        rows.insert(0, [spans(Span(column.title, "dim")) for column in table.columns])
    widths = [max((_length(row[at]) for row in rows), default=0) for at in range(len(table.columns))]
    elastic = [at for at, column in enumerate(table.columns) if column.elastic]
    excess = sum(widths) + 2 * (len(widths) - 1) - width
    while excess > 0 and elastic and widths[widest := max(elastic, key=widths.__getitem__)] > _NARROWEST:
        widths[widest] -= 1
        excess -= 1
    for row in rows:
        cells = [_wrap(cell, room) for cell, room in zip(row, widths, strict=True)]
        for depth in range(max(map(len, cells))):
            line: Line = []
            for cell, room, column in zip(cells, widths, table.columns, strict=True):
                part = cell[depth] if depth < len(cell) else []
                padding = Span(" " * (room - _length(part)))
                line += [padding, *part, Span("  ")] if column.right else [*part, padding, Span("  ")]
            yield line
