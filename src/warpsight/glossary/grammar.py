"""Taking a metric's name apart."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from warpsight.glossary.vocabulary import ENDS, PHRASES, PREFIXES, ROLLUPS, SUFFIXES, UNITS
from warpsight.metrics.names import SAMPLED_AS, STALL_REASONS

_NAME = re.compile(
    r"(?:(?P<prefix>[a-z]+):)?(?P<series>(?:\w+\.)?Triage\w*\.)?"
    r"(?:(?P<unit>[a-z0-9]+)__|(?=memory_l[12]_|(?:thread_)?inst_executed|memory_(?:access|type)|derived_temp))"
    r"(?P<counter>\w+)(?P<endings>(?:\.\w*)*)"
)
_REASONS = {**{reason: reason for reason in STALL_REASONS}, **{sampled: one for one, sampled in SAMPLED_AS.items()}}
_STALL = re.compile(rf"issue_stalled_({'|'.join(sorted(_REASONS, key=len, reverse=True))})(?:_|$)")
_LONGEST_PHRASE = 4


class Part(NamedTuple):
    """A piece of a name. `role` is `prefix`, `unit`, `counter`, `roll-up` or `suffix`."""

    text: str
    role: str
    meaning: str | None
    """None for plain words, and for those that are not known."""


class Parsed(NamedTuple):
    counter: str
    """With its unit, and without prefix, roll-up and suffix."""
    parts: tuple[Part, ...]
    stall_reason: str | None


def parse(name: str) -> Parsed | None:
    """None when `name` does not have the shape of a metric's name."""
    found = _NAME.fullmatch(name)
    if not found:
        return None
    prefix, series, unit, counter = found.group("prefix", "series", "unit", "counter")
    parts = []
    if prefix:
        parts.append(Part(prefix + ":", "prefix", PREFIXES.get(prefix)))
    if series:
        parts.append(Part(series, "prefix", PREFIXES["pmsampling"]))
    if unit:
        parts.append(
            Part(unit, "unit", "the memory system" if prefix == "group" and unit == "memory" else UNITS.get(unit))
        )
    stall = _STALL.search(counter)
    if stall:
        reason = Part(stall[1], "counter", f"the stall reason: see warpsight explain {_REASONS[stall[1]]}")
        parts += [*_phrases(counter[: stall.start(1)]), reason, *_phrases(counter[stall.end(1) :])]
    else:
        parts += _phrases(counter)
    for position, ending in enumerate(found["endings"].split(".")[1:]):
        parts.append(
            Part("." + ending, *(("suffix", SUFFIXES.get(ending)) if position else ("roll-up", ROLLUPS.get(ending))))
        )
    return Parsed(f"{unit}__{counter}" if unit else counter, tuple(parts), _REASONS[stall[1]] if stall else None)


def _phrases(counter: str) -> Iterator[Part]:
    """Known phrases, longest first, and between them the runs of other words."""
    words = [word for word in counter.split("_") if word]
    other: list[str] = []
    at = 0
    while at < len(words):
        candidates = ("_".join(words[at : at + length]) for length in range(_LONGEST_PHRASE, 0, -1))
        phrase = next((one for one in candidates if _meaning(one)), None)
        if phrase is None:
            other.append(words[at])
            at += 1
            continue
        if other:
            yield Part("_".join(other), "counter", None)
        yield Part(phrase, "counter", _meaning(phrase))
        other, at = [], at + phrase.count("_") + 1
    if other:
        yield Part("_".join(other), "counter", None)


def _meaning(phrase: str) -> str | None:
    source, _, target = phrase.partition("2")
    if source in ENDS and target in ENDS:
        return f"from {ENDS[source]} to {ENDS[target]}"
    return PHRASES.get(phrase)
