"""One phase of a warp's access as a grid: a column for each bank, a row for each wavefront, lanes in the cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from warpsight.render.document import Inline, Span, Style
from warpsight.wording import ranges

if TYPE_CHECKING:
    from warpsight.banks.model import Phase

_BANKS = 32
_MOST_ROWS = 8
_MARGIN = 12
Queues = Mapping[int, Sequence[Sequence[int]]]


def picture(phase: Phase, banks_per_lane: int, style: Style) -> list[Inline]:
    """Banks that do not fit the width continue below. A stretch that no lane uses is only named."""
    queues = {queue.bank: queue.turns for queue in phase.queues}
    banks = range(0, _BANKS, banks_per_lane)
    cell = 7 if banks_per_lane > 2 else 4
    across = len(banks)
    while across > 4 and _MARGIN + across * cell > style.width:
        across //= 2
    lines: list[Inline] = []
    idle: list[int] = []
    for first in range(0, len(banks), across):
        stretch = banks[first : first + across]
        if any(bank in queues for bank in stretch):
            lines += _grid(stretch, queues, cell, style)
        else:
            idle += range(stretch.start, stretch.stop)
    if idle:
        lines.append(Span(f"Banks {ranges(idle)} are idle.", "dim"))
    if any(len(turn) > 1 for turns in queues.values() for turn in turns):
        lines.append(Span("+ marks a word that other lanes share at no cost.", "dim"))
    return lines


def _grid(banks: range, queues: Queues, cell: int, style: Style) -> list[Inline]:
    titles = (f"{bank}-{bank + 3}" if banks.step > 2 else str(bank) for bank in banks)
    lines: list[Inline] = [Span("bank".ljust(_MARGIN) + "".join(f"{title} ".rjust(cell) for title in titles), "dim")]
    depth = max(len(queues.get(bank, ())) for bank in banks)
    rows: list[int | None] = list(range(depth))
    if depth > _MOST_ROWS and not style.verbose:
        rows[4:-1] = [None]
    for row in rows:
        label = "" if row is None else f"wavefront {row + 1}" if row == 0 else f"{row + 1:>11}"
        cells = (_cell(queues.get(bank, ()), row, cell) for bank in banks)
        lines.append([Span(label.ljust(_MARGIN), "dim"), *cells])
    return lines


def _cell(turns: Sequence[Sequence[int]], row: int | None, width: int) -> Span:
    if row is None:
        return Span(("⋮ " if len(turns) > 4 else "").rjust(width), "bad")
    if row >= len(turns):
        return Span("· ".rjust(width), "dim")
    lanes = turns[row]
    return Span(f"{lanes[0]}{'+' if len(lanes) > 1 else ' '}".rjust(width), "bad" if len(turns) > 1 else "good")
