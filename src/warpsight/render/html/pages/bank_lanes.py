"""The pages of the bank simulator: which lanes queue at which bank, for a tile's accesses or for raw patterns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from warpsight.banks import Simulation, WarpCost
from warpsight.banks.model import BANKS, WORD_BYTES, Phase
from warpsight.banks.operations import operation
from warpsight.banks.patterns import Patterns
from warpsight.render import document as d
from warpsight.render.formats import document
from warpsight.render.html import widgets as w
from warpsight.render.html.budget import Budget
from warpsight.render.html.packing import pack
from warpsight.render.html.parts.blocks import STYLE, cards_of, text_of, widgets_of
from warpsight.wording import plural, ranges

_MOST_PATTERNS = 24
_KEY = w.legend(("", "served at once"), ("hot", "waits for its bank"))


def page(result: Simulation | Patterns, budget: Budget) -> w.Page:
    title, facts, body = _tile(result) if isinstance(result, Simulation) else _patterns(result)
    return w.Page("Bank conflicts", [w.View("banks", title, facts, [w.Tab("banks", "Banks", pack(body))])])


def _tile(result: Simulation) -> tuple[str, list[w.Text], list[w.Widget]]:
    """The words are the terminal's. Without accesses, its document has no pictures of its own."""
    verdict = next(block for block in document(result, STYLE) if isinstance(block, d.Paragraph))
    costs = next(block for block in document(result, STYLE) if isinstance(block, d.Table))
    rest = document(replace(result, accesses=(), notes=()), STYLE)
    fixes = rest[next(at for at, block in enumerate(rest) if isinstance(block, d.Table)) + 1 :]
    body = [w.paragraph(text_of(verdict.text), "lead"), w.card("", widgets_of([costs])), w.grid(cards_of(fixes))]
    for one in sorted(result.accesses, key=lambda one: one.ideal - one.wavefronts):
        title: w.Text = [f"{one.op} ", w.span(one.access, "code")]
        body.append(w.card(title, _lanes(one.worst, one.banks_per_lane), aside=f"lanes by bank, {one.worst_label}"))
    return result.tile, [f"{result.tile_bytes:,} bytes"], [*body, *map(w.note, result.notes)]


def _patterns(result: Patterns) -> tuple[str, list[w.Text], list[w.Widget]]:
    heading, *table = document(result, STYLE._replace(verbose=True))
    assert isinstance(heading, d.Heading)
    worst = sorted(enumerate(result.patterns), key=lambda numbered: numbered[1].ideal - numbered[1].wavefronts)
    options = [
        (f"#{at} {one.op}", _lanes(one, max(operation(one.op).bytes // WORD_BYTES, 1)))
        for at, one in worst[:_MOST_PATTERNS]
    ]
    aside = f"the {_MOST_PATTERNS} with the most excess" if len(worst) > _MOST_PATTERNS else ""
    body = [
        w.paragraph(text_of(heading.text), "lead"),
        w.card("Lanes by bank", [w.choice("Pattern", options)], aside=aside),
        w.card("", widgets_of(table)),
    ]
    return "Address patterns", [], body


def _lanes(cost: WarpCost, width: int) -> list[w.Widget]:
    """A picture for each phase, opening on the worst. `width` is the number of banks that a lane takes."""
    if not cost.phases:
        return [w.note("No lane is active.")]
    options = [
        (f"Lanes {ranges(phase.lanes, 3)}: {plural(phase.wavefronts, 'wavefront')}", [_picture(phase, width)])
        for phase in cost.phases
    ]
    worst = max(range(len(options)), key=lambda at: cost.phases[at].wavefronts)
    said = "Each number is a lane, and each row a wavefront."
    if any(len(turn) > 1 for phase in cost.phases for queue in phase.queues for turn in queue.turns):
        said += " + marks a word that other lanes share at no cost."
    said += " Only lanes of one phase can collide." * (len(options) > 1)
    said += " This instruction is not modelled, so the picture is only a guide." * (not cost.modelled)
    return [_KEY, w.choice("Phase", options, worst), w.note(said)]


def _picture(phase: Phase, width: int) -> w.Widget:
    queues = {queue.bank: queue.turns for queue in phase.queues}
    banks = range(0, BANKS, width)
    rows = [
        (
            f"wavefront {row + 1}" if row == 0 else str(row + 1),
            [_turn(queues.get(bank, ()), row, bank) for bank in banks],
        )
        for row in range(max(map(len, queues.values()), default=0))
    ]
    names = [f"{bank}–{bank + width - 1}" if width > 1 else str(bank) for bank in banks]
    return w.node(kind="banks", label="Lanes by bank and wavefront", banks=names, rows=rows)


def _turn(turns: Sequence[Sequence[int]], row: int, bank: int) -> dict[str, Any] | None:
    if row >= len(turns):
        return None
    lanes = turns[row]
    hint = f"{'Lanes' if len(lanes) > 1 else 'Lane'} {ranges(lanes)}: bank {bank}, wavefront {row + 1}"
    return w.span(f"{lanes[0]}{'+' * (len(lanes) > 1)}", "queued" if row else "first", hint=hint)
