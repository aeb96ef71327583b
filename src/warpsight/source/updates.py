"""Completing a module that ncu stored in several records.

When more of a module's kernels are loaded, ncu writes a record with the same reference, their addresses and no cubin.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache, partial

from google.protobuf.message import DecodeError

from warpsight.errors import ReadError
from warpsight.model import Module, ModuleContent
from warpsight.readers.binary.container import BrokenContainer, Span, blocks
from warpsight.readers.binary.result import _module_content
from warpsight.readers.binary.storage import Storage
from warpsight.readers.binary.wire import read_varint


def whole(module: Module) -> Module:
    """The module with all that its other records hold."""
    key = module.key
    if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], Storage) and isinstance(key[1], Span)):
        return module
    storage, span = key
    family = _families(storage).get(span, ())
    return Module((storage, family[0]), partial(_merge, storage, family)) if len(family) > 1 else module


def _merge(storage: Storage, family: list[Span]) -> ModuleContent:
    try:
        records = [_module_content(storage.read(*span)) for span in family]
    except DecodeError as error:
        raise ReadError("its record is damaged") from error
    return next((record for record in records if record.cubin), records[0])._replace(
        files={path: text for record in records for path, text in record.files.items()},
        functions={name: address for record in records for name, address in record.functions.items()},
    )


@lru_cache(maxsize=4)
def _families(storage: Storage) -> dict[Span, list[Span]]:
    families: dict[tuple[int, int], list[Span]] = defaultdict(list)
    process = 0
    with suppress(BrokenContainer, ReadError, ValueError):
        for block in blocks(storage):
            process = block.header.process.pid or process
            for kind, span in block.messages:
                if kind == "source":
                    families[process, read_varint(storage.read(span.offset, 11), 1)[0]].append(span)
    return {span: family for family in families.values() for span in family}
