"""Seeing each batch that a DataLoader gives, and what changes in its data set and sampler meanwhile."""

from __future__ import annotations

import importlib
import inspect
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..agent.frames import USER, owner_of
from .replacing import replace
from .state import filled_cells

_MODULE = "torch.utils.data.dataloader"
_ITERATORS = ("_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter")
_READING_METHODS = ("__getitem__", "__iter__")
# Judgements, which bound a look at a data set's state to some tens of milliseconds.
_DEEPEST_MEMBER, _MOST_ITEMS, _LARGEST_SUMMED_BYTES = 4, 8, 1 << 24


def intercept_batches(undo: ExitStack, interceptor: Callable[[Any, Callable[[Any], Any]], Any]) -> None:
    """Have `interceptor(iterator, next_batch)` give each batch of every DataLoader, until `undo` is closed."""

    def intercepting(next_batch: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda iterator: interceptor(iterator, next_batch)

    for name in _ITERATORS:
        iterator_class = getattr(importlib.import_module(_MODULE), name)
        replace(undo, iterator_class, "_next_data", intercepting(iterator_class._next_data))


class DatasetChanges:
    """What changes in the data set and the `collate_fn` of a loader with no workers.

    A worker would have its own copy of both, made at the start of an epoch.
    """

    def __init__(self) -> None:
        self.obstacle: str | None = None
        """A sentence on why workers would give other batches or lose something, once that has been seen."""
        self._timers: set[str] = set()
        """The paths of the floating-point numbers that loading changes. They are taken for statistics."""
        self._after_latest_batch: weakref.WeakKeyDictionary[Any, dict[str, object]] = weakref.WeakKeyDictionary()
        """For the iterator of each epoch, the summary after the latest batch that was watched."""

    def watch_batch(self, iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
        """Load a batch, and compare the data set with what it was before, and earlier in the epoch."""
        before = _workers_state(iterator)
        for path in _changed_paths(self._after_latest_batch.get(iterator, before), before):
            if path not in self._timers and not self.obstacle:
                self.obstacle = f"The program changes `{path}` during an epoch, which workers would not see."
        batch = next_batch(iterator)
        after = self._after_latest_batch[iterator] = _workers_state(iterator)
        for path in _changed_paths(before, after):
            if isinstance(after[path], _FloatSummary):
                self._timers.add(path)
            elif not self.obstacle:
                self.obstacle = f"Loading changes `{path}`, which workers would lose every epoch."
        return batch


class SamplerChanges:
    """What changes in a loader's sampler over consecutive batches.

    Workers and a deeper queue make the loader draw from the sampler further ahead of the step.
    """

    def __init__(self) -> None:
        self.obstacle: str | None = None
        """A sentence on why drawing further ahead would change the program, once that has been seen."""
        self._after_latest_batch: weakref.WeakKeyDictionary[Any, dict[str, object]] = weakref.WeakKeyDictionary()
        self._changed_by_drawing: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
        """For the iterator of each epoch, the paths that a draw has changed. One change is the epoch's shuffle."""

    def watch_batch(self, iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
        """Load a batch, and compare the sampler with what it was before, and after the previous batch."""
        before = _sampler_state(iterator)
        for path in _changed_paths(self._after_latest_batch.get(iterator, before), before):
            if not self.obstacle:
                self.obstacle = f"The program changes `{path}` during an epoch, which would take effect later."
        batch = next_batch(iterator)
        after = self._after_latest_batch[iterator] = _sampler_state(iterator)
        if iterator._num_workers:  # its place in the epoch is already ahead of the step
            return batch
        changed_earlier = self._changed_by_drawing.setdefault(iterator, set())
        for path in _changed_paths(before, after):
            if path in changed_earlier and not isinstance(after[path], _FloatSummary) and not self.obstacle:
                self.obstacle = (
                    f"Each batch changes `{path}`. With workers it would run ahead of the step, "
                    "so a checkpoint that holds it would skip samples."
                )
            changed_earlier.add(path)
        return batch


class _FloatSummary(str):
    """A floating-point number as text, in which NaN equals itself."""


def _changed_paths(earlier: dict[str, object], later: dict[str, object]) -> list[str]:
    return [path for path, summary in later.items() if earlier.get(path) != summary]


def _workers_state(iterator: Any) -> dict[str, object]:
    return {**state_summary(iterator._dataset), **state_summary(iterator._collate_fn, "collate_fn")}


def _sampler_state(iterator: Any) -> dict[str, object]:
    sampler = iterator._index_sampler
    # PyTorch's own samplers read their settings once an epoch. Its BatchSampler may hold one of the user's.
    while type(sampler).__module__.startswith("torch.utils.data"):
        sampler = getattr(sampler, "sampler", None)
    return state_summary(sampler, "sampler")


def state_summary(owner: Any, name: str = "dataset") -> dict[str, object]:
    """Sizes and checksums of what an object holds, by their paths. A cache or a counter shows as a change in them."""
    return dict(_summarize(owner, name, _DEEPEST_MEMBER))


def _summarize(value: Any, path: str, depth: int) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if value is None or kind in (int, bool, str):
        yield path, value
    elif isinstance(value, float):
        yield path, _FloatSummary(value)
    elif kind.__name__ == "ndarray":
        is_summed = value.nbytes <= _LARGEST_SUMMED_BYTES and not value.dtype.hasobject
        yield path, zlib.crc32(value.tobytes()) if is_summed else None
    elif hasattr(kind, "data_ptr"):
        yield path, (id(value), None if value.is_inference() else value._version)
    elif hasattr(kind, "cache_info"):  # functools.lru_cache
        yield path, value.cache_info().misses
    elif isinstance(value, (deque, dict, list, set, tuple)):
        items = value.values() if isinstance(value, dict) else value
        yield path, hash(tuple(map(id, items)))
        for number, item in enumerate(islice(items, _MOST_ITEMS if depth else 0)):
            yield from _summarize(item, f"{path}[{number}]", depth - 1)
    elif depth and not isinstance(value, (type, ModuleType)):
        for name, member in _members(value):
            yield from _summarize(member, f"{path}.{name}", depth - 1)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    """An object's attributes with those of its class, or what a function or method of the user's names."""
    if isinstance(value, FunctionType):
        function = inspect.unwrap(value)  # a decorator may have wrapped it, or the tuner's own hook
        if isinstance(function, FunctionType) and owner_of(function.__code__.co_filename) == USER:
            global_names = [name for name in function.__code__.co_names if name in function.__globals__]
            yield from ((name, function.__globals__[name]) for name in global_names)
            yield from ((name, cell.cell_contents) for name, cell in filled_cells(function))
    elif isinstance(value, MethodType):
        # Its object may be a whole trainer, most of which changes in every step.
        names = getattr(getattr(inspect.unwrap(value), "__code__", None), "co_names", ())
        yield from ((name, member) for name, member in _members(value.__self__) if name in names)
    elif isinstance(value, partial):
        yield from (("func", value.func), ("args", value.args), *value.keywords.items())
    elif type(value).__dictoffset__:
        members = {**vars(type(value)), **object.__getattribute__(value, "__dict__")}
        yield from ((name, member) for name, member in members.items() if name in _READING_METHODS or name[:2] != "__")
