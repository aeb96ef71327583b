"""Giving a DataLoader workers, pinned memory or a deeper queue.

`persistent_workers` is never set: workers that persist would not see what the program changes in its data set between
epochs. A stream gets at most one worker, since each would read all of it unless the user has divided it among them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from ..batches import DatasetChanges, intercept_batches
from ..constructions import MadeLoader
from ..messages import ChangeOffer, SourceEdit, argument_edit
from ..observation import ObservedStep
from .change import Change, ChangeFinder
from .loader_twins import LoaderTwin, StreamTwin

_OTHER_DRAWS = "Workers draw their own random numbers, so the same seed gives other augmentations than before."
# The numbers below are judgements.
_FEWEST_WORKERS, _MOST_WORKERS = 2, 8
_DEEP_PREFETCH = 8


class LoaderSettingsFinder(ChangeFinder):
    def __init__(self, step: ObservedStep) -> None:
        super().__init__(step)
        self._iterators: dict[int, Any] = {}
        """By the identity of each data set that the step draws from, the iterator through which it does."""
        self._dataset_changes: dict[int, DatasetChanges] = {}
        """The same, for each of those data sets that has no workers."""

    def watch(self, undo: ExitStack) -> None:
        def note_batch(iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
            key = id(iterator._dataset)
            is_first = key not in self._iterators
            self._iterators[key] = iterator
            if not is_first or iterator._num_workers:
                return next_batch(iterator)
            self._dataset_changes[key] = DatasetChanges()
            return self._dataset_changes[key].watch_batch(iterator, next_batch)

        intercept_batches(undo, note_batch)

    def changes(self) -> Iterator[Change]:
        for number, (key, iterator) in enumerate(self._iterators.items()):
            made = self.step.hooks.constructions.loaders.get(key)
            if made is None:
                continue
            change_class = StreamTwin if made.is_stream else LoaderTwin
            dataset_changes = self._dataset_changes.get(key)
            for name, settings in self._better_settings(made):
                offer = _offer(name, number, made, settings)
                if "num_workers" in settings:
                    offer = offer._replace(obstacle=self._obstacle_to_workers(key, settings["num_workers"]))
                yield change_class(self.step, offer, iterator, made.arguments, settings, dataset_changes)
        self._iterators.clear()

    def _obstacle_to_workers(self, key: int, workers: int) -> str | None:
        """Why one data set's loader cannot have workers. An edit gives them to every loader that its line makes."""
        loaders = self.step.hooks.constructions.loaders
        site = loaders[key].site
        for other_key, other in loaders.items():
            if other_key != key and (site is None or other.site != site):
                continue
            if other.is_stream and workers > 1:
                return "The same line makes the loader of an IterableDataset, which each worker would read all of."
            dataset_changes = self._dataset_changes.get(other_key)
            if dataset_changes and dataset_changes.obstacle:
                return dataset_changes.obstacle
        return None

    def _better_settings(self, made: MadeLoader) -> Iterator[tuple[str, dict[str, Any]]]:
        workers = made.arguments["num_workers"]
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        wanted = 1 if made.is_stream else max(_FEWEST_WORKERS, min(cores - 1, max(_MOST_WORKERS, 2 * workers)))
        pinning = {"pin_memory": True} if self.torch.cuda.is_initialized() and not made.arguments["pin_memory"] else {}
        if wanted > workers:
            yield "loader_workers", {"num_workers": wanted, **pinning}
            if made.is_stream:  # one worker's usual queue is too short to last while it reads the next shard
                yield "loader_prefetch", {"num_workers": wanted, **pinning, "prefetch_factor": _DEEP_PREFETCH}
        if workers and pinning:
            yield "loader_pinning", pinning
        if workers and made.arguments["prefetch_factor"] < _DEEP_PREFETCH:
            yield "loader_prefetch", {"prefetch_factor": _DEEP_PREFETCH}


def _offer(name: str, number: int, made: MadeLoader, settings: Mapping[str, Any]) -> ChangeOffer:
    arguments = ", ".join(f"{setting}={value}" for setting, value in settings.items())
    if made.site:
        edits = [
            argument_edit(made.site, "Loader|__init__", key, str(value), was_given=key in made.given)
            for key, value in settings.items()
        ]
    else:  # transformers' Trainer makes the loader from its arguments
        edits = [
            SourceEdit("set_argument", None, "TrainingArguments|SFTConfig", f"dataloader_{key}", str(value))
            for key, value in settings.items()
        ]
    return ChangeOffer(
        key=f"{name}:{number}",
        change=name,
        title=f"{arguments} for the DataLoader",
        causes=("host_work", "host_copy"),
        instruction=f"Pass `{arguments}` to the DataLoader.",
        recipes=(tuple(edits),),
        where=made.site,
        rivals=f"loader:{number}",
        remark=_OTHER_DRAWS if "num_workers" in settings else None,
        cycle=max(settings.get("num_workers", made.arguments["num_workers"]), 1),
    )
