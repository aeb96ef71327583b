"""Completing a module that ncu stored in several records.

When more of a module's kernels are loaded, ncu writes a record with the same reference, their addresses and no cubin.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from warpsight.model import Module
from warpsight.readers.binary.container import BrokenContainer, Span, blocks
from warpsight.readers.binary.result import _module_content
from warpsight.readers.binary.storage import Storage
from warpsight.readers.binary.wire import read_varint


def earlier_records(module: Module) -> list[Module]:
    """The records that this one may add to, latest first."""
    key = module.key
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], Storage) and isinstance(key[1], Span)):
        return []
    storage, span = key
    family = next((spans for spans in _families(storage) if span in spans), [span])
    return [_module(storage, one) for one in reversed(family[: family.index(span)])]


def _module(storage: Storage, span: Span) -> Module:
    return Module((storage, span), lambda: _module_content(storage.read(*span)))


@lru_cache(maxsize=4)
def _families(storage: Storage) -> list[list[Span]]:
    families: dict[tuple[int, int], list[Span]] = defaultdict(list)
    process = 0
    with suppress(BrokenContainer, ValueError):
        for block in blocks(storage):
            process = block.header.process.pid or process
            for kind, span in block.messages:
                if kind == "source":
                    families[process, read_varint(storage.read(span.offset, 11), 1)[0]].append(span)
    return list(families.values())
