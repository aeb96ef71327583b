"""Choosing metrics by name, glob or regular expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from fnmatch import translate

from warpsight.errors import UsageError
from warpsight.metrics.names import KEY_METRICS
from warpsight.metrics.resolve import resolve
from warpsight.model import LaunchRecord, Metric
from warpsight.model.selection import name_matcher

EVERYTHING = "*"
# A comma separates patterns, except inside the braces or brackets of a regular expression.
_PATTERN = re.compile(r"(?:\{[^{}]*\}|\[[^\[\]]*\]|[^,])+")


def split_patterns(arguments: Iterable[str]) -> tuple[str, ...]:
    """The distinct patterns of comma-separated lists, in order."""
    lists = list(arguments)
    found = dict.fromkeys(filter(None, (one.strip() for listed in lists for one in _PATTERN.findall(listed))))
    if lists and not found:
        raise UsageError("The list of metrics is empty. Give names, globs such as 'dram__*', or regex:PATTERN.")
    return tuple(found)


class Pattern:
    """One thing that was asked for: a name, a counter without its roll-up, a glob, or `regex:...`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._matches: Callable[[str], object] | None = None
        if text.startswith("regex:"):
            self._matches = name_matcher(text)
        elif any(mark in text for mark in "*?["):
            self._matches = re.compile(translate(text)).match

    @property
    def is_name(self) -> bool:
        return self._matches is None

    def read(self, launch: LaunchRecord) -> dict[str, Metric]:
        """What the launch gives for it, by the name asked for or, where that stands for several, by their own."""
        if self._matches is not None:
            recorded = _recorded(launch, sorted(filter(self._matches, launch.metrics.names())))
            if recorded or self.text == EVERYTHING:
                return recorded
            return {name: one for name in filter(self._matches, KEY_METRICS) if (one := resolve(launch, name))}
        metric = resolve(launch, self.text)
        if metric is None:
            # As in ncu, a counter without a roll-up stands for all of its forms.
            forms = (name for name in launch.metrics.names() if name.startswith(self.text + "."))
            return {} if "." in self.text else _recorded(launch, sorted(forms))
        if self.text.startswith(("breakdown:", "group:")):
            return _recorded(launch, str(metric.value).split(","))
        return {self.text: metric}


def _recorded(launch: LaunchRecord, names: Iterable[str]) -> dict[str, Metric]:
    return {name: metric for name in names if (metric := launch.metrics.get(name))}
