"""Documents as GitHub-flavoured Markdown, ready for a pull request."""

from __future__ import annotations

import re

from warpsight.render.document import Block, Code, Document, Fields, Heading, Inline, Paragraph, Span, Table, spans

_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=https):|(?<=http):|(?<=www)\.")
# A word joiner after `@` keeps a name from mentioning someone.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u2060"})


def to_markdown(document: Document) -> str:
    text, in_list = "", False
    for block in document:
        if written := _block(block):
            # Bullets that follow one another make one tight list.
            is_list = isinstance(block, Fields) or (isinstance(block, Paragraph) and block.marker == "-")
            text += ("\n" if in_list and is_list else "\n\n") + written
        in_list = bool(written) and is_list
    return text.lstrip("\n") + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{'#' * (block.level + 1)} {_inline(block.text)}"
    if isinstance(block, Paragraph):
        return f"{block.marker} {_inline(block.text)}".strip()
    if isinstance(block, Fields):
        labels = (
            "- " + _span(Span(spans(label)[0].text + ":", "strong")) if label else "  -" for label, _ in block.rows
        )
        return "\n".join(f"{label} {_inline(value)}" for label, (_, value) in zip(labels, block.rows, strict=True))
    if isinstance(block, Table):
        rows = [
            [_inline(column.title) for column in block.columns],
            ["--:" if column.right else "---" for column in block.columns],
            *([_inline(cell, in_table=True) for cell in row] for row in block.rows),
        ]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if isinstance(block, Code):
        text = "\n".join("".join(span.text for span in spans(line)).rstrip() for line in block.lines)
        fence = _fence(text, 3)
        return f"{fence}text\n{text}\n{fence}"
    return ""


def _inline(inline: Inline, in_table: bool = False) -> str:
    return "".join(_span(span, in_table) for span in spans(inline))


def _span(span: Span, in_table: bool = False) -> str:
    core = span.text.strip()
    if not core:
        return span.text
    if span.tone == "code":
        fence = _fence(core, 1)
        padding = " " if "`" in core else ""
        marked = fence + padding + (core.replace("|", "\\|") if in_table else core) + padding + fence
    else:
        marked = _MARKUP.sub(r"\\\g<0>", core).translate(_ENTITIES)
        marked = f"**{marked}**" if span.tone in ("strong", "bad") else marked
    return span.text.replace(core, marked, 1)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
