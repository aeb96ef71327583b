"""Any of ncu's own sections, under ncu's labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpsight.model import Instances, LaunchRecord, Section, Value


class SectionRow(NamedTuple):
    """`group` is the title of its table or chart. A chart's metric comes with its `instances`."""

    group: str
    label: str
    value: Value
    unit: str
    metric: str
    instances: Instances | None = None


class FilledSection(NamedTuple):
    identifier: str
    name: str
    rows: tuple[SectionRow, ...]


def fill(launch: LaunchRecord, section: Section) -> FilledSection:
    rows = []
    for item in section.items:
        if metric := launch.metrics.get(item.metric):
            # Outside these groups the instances are what the section draws; within them they are by instruction.
            charted = item.group not in ("", "Other metrics")
            instances = launch.metrics.instances(item.metric) if charted else None
            rows.append(SectionRow(item.group, item.label, metric.value, metric.unit, item.metric, instances))
    return FilledSection(section.identifier, section.name, tuple(rows))


def find(sections: Sequence[Section], name: str) -> Section | None:
    """The section with this identifier or title, in any case."""
    return next((one for one in sections if name.lower() in (one.identifier.lower(), one.name.lower())), None)
