"""Trying other settings of a DataLoader in the running program, and checking its batches.

A running iterator cannot be changed. So while the change is on, its batches come from a twin with the new settings,
over the same data set and sampler.
"""

from __future__ import annotations

import importlib
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ..batches import DatasetChanges, SamplerChanges, intercept_batches
from ..messages import ChangeOffer
from ..observation import ObservedStep
from ..recording import OutputRecording
from ..replacing import replace
from ..state import RandomState
from .change import Change
from .deferred_workers import defer_workers
from .twin_indices import TwinIndices, is_used_up, take_batch

# The numbers below are judgements.
_WATCHED_STEPS = 3
"""For this many steps before a check, the data set and the sampler are watched for changes by the program."""
_CHECKED_BATCHES_OF_STREAM = 4


class _ReplacedBatches(NamedTuple):
    """How many of the batches that an iterator's workers hold ready a twin has stood in for."""

    sampler_iterator: Any
    batches: int

    def count_in_epoch_of(self, iterator: Any) -> int:
        """0 once the iterator has begun another epoch, as one with persistent workers does."""
        return self.batches if self.sampler_iterator is iterator._sampler_iter else 0


class LoaderTwin(Change):
    """It is checked by loading the same samples with the old settings and with the new."""

    checks_itself = True
    must_repeat = "The data set draws from a random generator of its own, of which each worker would get the same copy."

    def __init__(
        self,
        step: ObservedStep,
        offer: ChangeOffer,
        iterator: Any,
        arguments: dict[str, Any],
        settings: dict[str, Any],
        dataset_changes: DatasetChanges | None,
    ) -> None:
        """`settings` replace some of the loader's `arguments`. `dataset_changes` is None if it has workers."""
        super().__init__(offer)
        self._step = step
        self._dataset, self._sampler = iterator._dataset, iterator._index_sampler
        self._is_batched = iterator._auto_collation
        self._new_arguments, self._arguments = {**arguments, **settings}, arguments
        self._dataset_changes = dataset_changes
        self._draws_further_ahead = "num_workers" in settings or "prefetch_factor" in settings
        self._twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        """A twin for each of the program's iterators, so that each epoch starts its workers, as it would."""
        self._replaced: weakref.WeakKeyDictionary[Any, _ReplacedBatches] = weakref.WeakKeyDictionary()
        self._checked_indices: list[Any] = []

    def switch_on(self, undo: ExitStack, choice: dict[str, int] | None) -> None:
        replace(undo, self, "_arguments", self._new_arguments)
        for iterator, twin in list(self._twins.items()):  # what its workers loaded while it was off must not count
            with suppress(StopIteration):
                for _ in range(twin._send_idx - twin._rcvd_idx):
                    take_batch(twin, iterator, is_dropped=True)
        undo.callback(self._drop_replaced_batches)
        defer_workers(undo, self._has_twin)
        intercept_batches(undo, self._next_batch)

    def _drop_replaced_batches(self) -> None:
        """Drop the queued batches that a twin has stood in for, which would give their iterator a head start."""
        for iterator, replaced in list(self._replaced.items()):
            with suppress(StopIteration):
                for _ in range(replaced.count_in_epoch_of(iterator)):
                    iterator._next_data()
        self._replaced.clear()

    def _next_batch(self, iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
        if not self._is_the_programs(iterator):
            return next_batch(iterator)
        self._pass_over_batch(iterator)
        # A sampler may go on past its length.
        if iterator not in self._twins or is_used_up(self._twins[iterator], iterator):
            self._twins[iterator] = self._make_twin(iterator)
        try:
            return take_batch(self._twins[iterator], iterator, is_dropped=False)
        except StopIteration:  # a stream has ended, and an iterator whose workers persist will read it again
            del self._twins[iterator]
            raise

    def _pass_over_batch(self, iterator: Any) -> None:
        """Use up one of the iterator's batches, the queued ones first, so that its epoch ends when it would."""
        queued = iterator._send_idx - iterator._rcvd_idx if iterator._num_workers else 0
        replaced = self._replaced[iterator].count_in_epoch_of(iterator) if iterator in self._replaced else 0
        if replaced < queued:
            self._replaced[iterator] = _ReplacedBatches(iterator._sampler_iter, replaced + 1)
        else:
            iterator._next_index()

    def _is_the_programs(self, iterator: Any) -> bool:
        return iterator not in self._step.hooks.constructions.own_iterators and self._covers(iterator._dataset)

    def _has_twin(self, loader: Any) -> bool:
        return not self._step.hooks.constructions.is_paused and self._covers(loader.dataset)

    def _covers(self, dataset: Any) -> bool:
        return dataset is self._dataset or self._step.hooks.constructions.are_loaded_alike(dataset, self._dataset)

    def _make_twin(self, iterator: Any) -> Any:
        sampling = _sampling(TwinIndices(iterator), is_batched=iterator._auto_collation)
        return self._load(iterator._dataset, collate_fn=iterator._collate_fn, **sampling)

    def _load(self, dataset: Any, **further_arguments: Any) -> Any:
        """An iterator with the settings that are on."""
        with ExitStack() as undo:
            replace(undo, self._step.hooks.constructions, "is_paused", True)
            loader = self._step.torch.utils.data.DataLoader(dataset, **{**self._arguments, **further_arguments})
            iterator = loader._get_iterator()
        self._step.hooks.constructions.own_iterators.add(iterator)
        return iterator

    def prepare_check(self) -> Iterator[None]:
        # Each worker gives two batches, which shows state that the workers would each have a copy of.
        self._checked_indices = list(islice(self._sampler, 2 * self._new_arguments["num_workers"]))
        if not self._draws_further_ahead:
            return
        watchers: list[DatasetChanges | SamplerChanges] = [SamplerChanges()]
        if self._dataset_changes:
            watchers.insert(0, self._dataset_changes)
        with ExitStack() as undo:
            for watcher in watchers:
                intercept_batches(undo, partial(self._watch_batch, watcher))
            for _ in range(_WATCHED_STEPS):
                yield
        self.difference = next((watcher.obstacle for watcher in watchers if watcher.obstacle), None)

    def _watch_batch(
        self, watcher: DatasetChanges | SamplerChanges, iterator: Any, next_batch: Callable[[Any], Any]
    ) -> Any:
        if self._is_the_programs(iterator):
            return watcher.watch_batch(iterator, next_batch)
        return next_batch(iterator)

    def record(self, recording: OutputRecording) -> None:
        random_state = RandomState(self._step.torch)
        for number, batch in enumerate(self._seeded_batches()):
            _record_batch(self._step.torch, recording, f"batch {number}", batch)
        random_state.restore()

    def _seeded_batches(self) -> Any:
        sampling = _sampling(self._checked_indices, is_batched=self._is_batched)
        return self._load(SeededDataset(self._dataset), **sampling)


class StreamTwin(LoaderTwin):
    """The same for an IterableDataset. Its twin reads it from the start, and ends the epoch when it has read all."""

    must_repeat = "The stream gives other samples each time that it is read, which a worker's copy of it might not."

    def _make_twin(self, iterator: Any) -> Any:
        batching = _batching(iterator._index_sampler, is_batched=iterator._auto_collation)
        return self._load(iterator._dataset, collate_fn=iterator._collate_fn, **batching)

    def _seeded_batches(self) -> Any:
        _seed_generators(0)
        # With a generator of its own, the loader draws nothing from those that the stream uses.
        batches = self._load(
            self._dataset,
            **_batching(self._sampler, is_batched=self._is_batched),
            generator=self._step.torch.Generator(),
            worker_init_fn=partial(_start_seeded_worker, self._arguments["worker_init_fn"]),
        )
        return islice(batches, _CHECKED_BATCHES_OF_STREAM)


class SeededDataset:
    """A data set whose random augmentation depends on the sample alone, and not on the process that loads it."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: Any) -> Any:
        _seed_generators(random.Random(repr(index)).getrandbits(32))
        return self._dataset[index]


def _sampling(indices: Any, *, is_batched: bool) -> dict[str, Any]:
    """The arguments of a loader over these samples or batches of samples."""
    return {"batch_sampler": indices} if is_batched else {"sampler": indices, "batch_size": None}


def _batching(sampler: Any, *, is_batched: bool) -> dict[str, Any]:
    """The arguments of a stream's loader that batches as this sampler does."""
    if is_batched:
        return {"batch_size": sampler.batch_size, "drop_last": sampler.drop_last}
    return {"batch_size": None}


def _start_seeded_worker(users_start: Callable[[int], object] | None, worker: int) -> None:
    if users_start:
        users_start(worker)
    _seed_generators(worker)


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    sys.modules["torch"].default_generator.manual_seed(seed)
    importlib.import_module("numpy").random.seed(seed)


def _record_batch(torch: Any, recording: OutputRecording, name: str, batch: Any) -> None:
    if torch.is_tensor(batch):
        recording.add(name, "result", batch)
    elif isinstance(batch, (str, int, float)) or type(batch).__module__ == "numpy":
        recording.add_array(name, "result", batch)
    elif hasattr(batch, "items"):
        for key, member in batch.items():
            _record_batch(torch, recording, f"{name}[{key!r}]", member)
    elif isinstance(batch, (list, tuple)):
        for index, member in enumerate(batch):
            _record_batch(torch, recording, f"{name}[{index}]", member)
    elif batch is not None:
        _record_batch(torch, recording, name, vars(batch))
