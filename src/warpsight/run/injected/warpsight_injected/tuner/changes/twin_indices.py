"""The samples of a twin, which is an iterator with other settings that gives the batches of a DataLoader's own.

A twin loads no further ahead than its epoch has batches. Otherwise each epoch's end would wait for workers that are
busy with batches that nobody wants, and the trial would charge the change for that.
"""

from __future__ import annotations

import math
from itertools import chain, islice, repeat
from typing import Any


class TwinIndices:
    """The indices of an iterator's sampler, repeated as needed, since some of a twin's batches are dropped."""

    def __init__(self, iterator: Any) -> None:
        # The samples that the program has just read would still be in the system's cache.
        self._indices = islice(chain.from_iterable(repeat(iterator._index_sampler)), iterator._num_yielded, None)
        self.epoch_batches = _epoch_batches(iterator)
        self.most_drawn = self.epoch_batches - iterator._num_yielded
        self._drawn = 0

    def __iter__(self) -> TwinIndices:
        return self

    def __next__(self) -> Any:
        if self._drawn >= self.most_drawn:
            raise StopIteration
        self._drawn += 1
        return next(self._indices)


def take_batch(twin: Any, iterator: Any, *, is_dropped: bool) -> Any:
    """The twin's next batch. Unless it `is_dropped`, it counts as the next of the iterator's epoch."""
    indices = twin._index_sampler
    if isinstance(indices, TwinIndices):
        wanted = indices.epoch_batches - iterator._num_yielded
        indices.most_drawn = twin._num_yielded + wanted + (1 if is_dropped else 0)
    return next(twin)


def is_used_up(twin: Any, iterator: Any) -> bool:
    """Whether the iterator has given all the batches that its epoch was to have when the twin was made."""
    indices = twin._index_sampler
    return isinstance(indices, TwinIndices) and iterator._num_yielded >= indices.epoch_batches


def _epoch_batches(iterator: Any) -> float:
    """The length of the epoch. Infinite if that is unknown or has been passed, or if the workers outlast the epoch."""
    if iterator._persistent_workers:
        return math.inf
    try:
        length = len(iterator._index_sampler)
    except (TypeError, NotImplementedError):
        return math.inf
    return length if length > iterator._num_yielded else math.inf
