"""Near matches for a mistyped or half-remembered name."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

_SHORTLIST = 40
_CLOSE = 0.72


def near_matches(wanted: str, known: Iterable[str], most: int = 3, close: float = _CLOSE) -> list[str]:
    """The names most like `wanted`, best first: misspellings of it, or names that contain it.

    `close` is the least likeness that counts, 0 to 1.
    """
    from difflib import SequenceMatcher

    asked = wanted.lower()[:200]
    pieces = {asked[at : at + 3] for at in range(max(len(asked) - 2, 1))}

    def overlap(name: str) -> tuple[int, bool, int]:
        lowered = name.lower()
        return sum(piece in lowered for piece in pieces), ".min" not in name and ".max" not in name, -len(name)

    def likeness(name: str) -> float:
        lowered = name.lower()
        # Without a suffix of its own, the name is held against the counter alone.
        compared = lowered if "." in asked else lowered.partition(".")[0]
        score = SequenceMatcher(None, asked, compared, autojunk=False).ratio()
        return max(score, _CLOSE + score / 10) if len(asked) > 2 and asked in lowered else score

    # difflib is slow on thousands of long names, so shared trigrams pick the few that are worth its time.
    shortlist = heapq.nlargest(_SHORTLIST, sorted(set(known) - {wanted}, key=str.swapcase), key=overlap)
    scored = sorted(((likeness(name), name) for name in shortlist), key=lambda pair: -pair[0])
    # A name twice as far off as the best one would only distract from it.
    kept = [name for score, name in scored if score >= max(close, 2 * scored[0][0] - 1)]
    distinct: dict[str, str] = {}
    for name in kept:
        distinct.setdefault((name if "." in asked else name.partition(".")[0]).lower(), name)
    return list(distinct.values())[:most]
