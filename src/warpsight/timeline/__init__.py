"""What each SM and warp scheduler did over time.

NumPy is imported with the first name that needs it, so `balance` stays cheap enough for every diagnosis.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warpsight.timeline.bins import Bins
    from warpsight.timeline.samples import Timeline, read_timeline

__all__ = ["Bins", "Timeline", "read_timeline"]

_HOMES = {"Bins": "bins", "Timeline": "samples", "read_timeline": "samples"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
