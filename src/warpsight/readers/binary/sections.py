"""Decoding section definitions and NVIDIA's rule results."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from warpsight.model import MetricStore, RuleResult, Section, SectionItem
from warpsight.readers.binary.schema import message, text

_LEVELS = {2: "warning", 3: "error", 4: "optimization"}
_SPEEDUP_TYPES = {1: "local", 2: "global"}
# Rule text links with `@url:label:target@`, `@section:target:label@` and `@metric:target:label@`.
_LINK = re.compile(r"@url:([^:@]*):[^@]*@|@(?:section|metric|source):[^:@]*:([^@]*)@")


def decode_sections(stored: Iterable[bytes], metrics: MetricStore) -> tuple[Section, ...]:
    """The sections in ncu's order, each with the rows that this launch has a metric for."""
    parsed = sorted(map(message("Section").FromString, stored), key=lambda section: section.order)
    return tuple(Section(text(one.identifier), text(one.name), _items(one, metrics)) for one in parsed)


def _items(section: Any, metrics: MetricStore) -> tuple[SectionItem, ...]:
    rows = [
        *_rows(section.header.rows, ""),
        *(row for body in section.bodies for row in _body_rows(body)),
        *_rows(section.metrics.rows, "Other metrics"),
    ]
    names = metrics.names()
    found: dict[tuple[str, str], SectionItem] = {}
    for row in rows:
        if row.metric not in names:
            continue
        if row.metric.startswith(("breakdown:", "group:")):
            expanded = [SectionItem(name, name, row.group) for name in _members(row.metric, metrics) if name in names]
        else:
            expanded = [row]
        for item in expanded:
            found.setdefault((item.group, item.metric), item)
    return tuple(found.values())


def _members(name: str, metrics: MetricStore) -> list[str]:
    listed = metrics.get(name)
    return str(listed.value).split(",") if listed else []


def _body_rows(body: Any) -> Iterator[SectionItem]:
    for item in body.items:
        for table in (item.table, item.bars, item.lines):
            yield from _rows(table.rows, text(table.label) or "Details")
        yield from _body_rows(item.container)
        for base in item.suffixes.bases.rows:
            for suffix in item.suffixes.suffixes.rows:
                label = f"{text(base.label)}, {text(suffix.label)}"
                yield SectionItem(label, text(base.name + suffix.name), text(item.suffixes.label) or "Details")
        for group in item.timeline.groups:
            for line in group.lines:
                yield from _rows(line.rows, text(group.label))


def _rows(rows: Any, group: str) -> Iterator[SectionItem]:
    """A row has one name per family of chips; only the one that applies was collected."""
    for row in rows:
        for variant in (row, *row.options):
            yield SectionItem(text(variant.label or row.label or variant.name), text(variant.name), group)


def decode_rules(stored: Iterable[bytes]) -> tuple[RuleResult, ...]:
    """One result per message. An estimate belongs to the message that it is stored with, or after."""
    results: list[RuleResult] = []
    for rule in map(message("Rule").FromString, stored):
        first = len(results)
        for item in rule.body.items:
            if item.HasField("message"):
                said = item.message
                words = _LINK.sub(lambda link: link[1] or link[2] or "", text(said.text))
                level = _LEVELS.get(said.level, "info")
                title = text(said.title or rule.name)
                results.append(RuleResult(text(rule.identifier), text(rule.section), level, words, title))
            if item.HasField("speedup") and len(results) > first and math.isfinite(item.speedup.value):
                kind = _SPEEDUP_TYPES.get(item.speedup.type)
                results[-1] = results[-1]._replace(speedup=item.speedup.value, speedup_type=kind)
    return tuple(results)
