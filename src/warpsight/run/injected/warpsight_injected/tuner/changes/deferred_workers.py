"""Holding back a DataLoader's own workers while a twin, which is an iterator with other settings, gives its batches.

Otherwise each epoch would start two sets of workers, and the trial would charge the change for both.
"""

from __future__ import annotations

import copy
import importlib
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ..replacing import replace

_MODULE = "torch.utils.data.dataloader"


def defer_workers(undo: ExitStack, has_twin: Callable[[Any], bool]) -> None:
    """Until `undo` is closed, a loader for which `has_twin` is true begins each epoch without starting its workers."""
    loader_class = importlib.import_module(_MODULE).DataLoader
    get_iterator = loader_class._get_iterator
    loader_of: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def begin_epoch(loader: Any) -> Any:
        if not loader.num_workers or loader.persistent_workers or not has_twin(loader):
            return get_iterator(loader)
        iterator = _iterator_without_workers(loader)
        loader_of[iterator] = loader
        return iterator

    def start_all_workers() -> None:
        for iterator, loader in list(loader_of.items()):
            _start_workers(iterator, loader)

    undo.callback(start_all_workers)
    replace(undo, loader_class, "_get_iterator", begin_epoch)


def _iterator_without_workers(loader: Any) -> Any:
    """An iterator that can only count the epoch's batches. It has none queued, and no workers to shut down."""
    module = importlib.import_module(_MODULE)
    iterator = object.__new__(module._MultiProcessingDataLoaderIter)
    module._BaseDataLoaderIter.__init__(iterator, loader)
    iterator._send_idx = iterator._rcvd_idx = 0
    iterator._shutdown = True
    return iterator


def _start_workers(iterator: Any, loader: Any) -> None:
    """Start the workers of an iterator that has none yet, on the batches that are left of its epoch."""
    sampler, given_batches = iterator._index_sampler, iterator._num_yielded
    # A sampler may be its own iterator, which iter() would rewind.
    remaining_indices = iter(iterator._sampler_iter.__next__, object())
    resumed_loader = copy.copy(loader)
    vars(resumed_loader)["batch_sampler" if iterator._auto_collation else "sampler"] = remaining_indices
    type(iterator).__init__(iterator, resumed_loader)
    iterator._index_sampler, iterator._num_yielded = sampler, given_batches
