"""The file around a page: its template, style sheet, scripts and data."""

from __future__ import annotations

import base64
import hashlib
import html
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from warpsight.model import Result
from warpsight.render.document import printable
from warpsight.render.formats import render
from warpsight.render.html import budget
from warpsight.render.html.packing import embedded, harmless
from warpsight.render.html.pages import page_of
from warpsight.render.html.widgets import Page
from warpsight.version import __version__

_SCRIPTS = ("core", "blocks", "table", "charts", "source", "timeline", "app")
_STYLES = ("page", "charts", "source")


def to_page(result: Result) -> str:
    """A whole HTML document."""
    return _file(page_of(result, budget.for_file()), result, in_notebook=False)


def to_notebook(result: Result) -> str:
    """The page in a sandboxed frame, so that its styles and scripts meet neither the notebook nor another result."""
    page = page_of(result, budget.for_notebook())
    style = f"width:100%;height:{page.height}px;border:1px solid #8884;border-radius:8px;resize:vertical"
    title, content = html.escape(harmless(printable(page.title))), html.escape(_file(page, result, in_notebook=True))
    return f'<iframe title="{title}" sandbox="allow-scripts" style="{style}" srcdoc="{content}"></iframe>'


def _file(page: Page, result: Result, in_notebook: bool) -> str:
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return _template().render(
        title=harmless(printable(page.title)),
        version=__version__,
        in_notebook=in_notebook,
        style="\n".join(_asset(f"{name}.css") for name in _STYLES),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=embedded(_data(page)),
        text=harmless(render(result)),
    )


def _data(page: Page) -> dict[str, Any]:
    views = [
        {"id": view.id, "title": view.title, "facts": view.facts, "tabs": [tab._asdict() for tab in view.tabs]}
        for view in page.views
    ]
    return {"views": views, "entries": [entry._asdict() for entry in page.entries]}


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, keep_trailing_newline=True)
    return environment.from_string(_asset("page.html.j2"))


def _asset(name: str) -> str:
    return (files("warpsight.render.html") / "assets" / name).read_text(encoding="utf-8")
