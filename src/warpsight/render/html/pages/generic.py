"""The page of any result, from its view's document."""

from __future__ import annotations

from warpsight.model import Result
from warpsight.render import document as d
from warpsight.render.formats import document
from warpsight.render.html import widgets as w
from warpsight.render.html.budget import Budget
from warpsight.render.html.parts.blocks import STYLE, cards_of, plain_text

_FRAME_PX, _ROW_PX, _TALLEST_PX = 110, 34, 720


def page(result: Result, budget: Budget) -> w.Page:
    """A file has room for everything; a notebook gets what fits a screen."""
    blocks = document(result, STYLE._replace(verbose=not budget.in_notebook))
    headings = [block for block in blocks if isinstance(block, d.Heading) and block.level == 1]
    title = ""
    if len(headings) == 1 and blocks[0] is headings[0]:
        title, blocks = plain_text(headings[0].text), blocks[1:]
    height = min(_FRAME_PX + _ROW_PX * (bool(title) + sum(map(_rows, blocks))), _TALLEST_PX)
    view = w.View("result", title, (), [w.Tab("result", "Result", cards_of(blocks))])
    return w.Page(title or result.view.replace("_", " ").capitalize(), [view], height=height)


def _rows(block: d.Block) -> int:
    if isinstance(block, (d.Table, d.Fields)):
        return len(block.rows) + 1
    return len(block.lines) if isinstance(block, d.Code) else not isinstance(block, d.Gap)
