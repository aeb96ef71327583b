"""Remembering the optimizers and DataLoaders that the program makes, with the lines that make them."""

from __future__ import annotations

import functools
import importlib
import weakref
from typing import Any, NamedTuple

from .messages import SourceSite
from .sites import direct_site


class MadeLoader(NamedTuple):
    """The arguments of the latest DataLoader over one data set. The loader itself may be gone."""

    arguments: dict[str, Any]
    site: SourceSite | None
    """Where the user's code made a loader over this data set, if it did."""
    given: frozenset[str]
    """The keywords of that call."""
    is_stream: bool
    """Whether the data set is an IterableDataset."""


_LOADER_ARGUMENTS = (
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "collate_fn",
    "worker_init_fn",
    "multiprocessing_context",
)


class Constructions:
    """Watches the constructors from the moment that PyTorch is imported."""

    def __init__(self) -> None:
        self.optimizer_sites: weakref.WeakKeyDictionary[Any, SourceSite | None] = weakref.WeakKeyDictionary()
        """For each optimizer, where the user's code made it. None if a library did."""
        self.loaders: dict[int, MadeLoader] = {}
        """By the identity of the data set."""
        self.is_paused = False
        """Whether the tuner is making loaders of its own."""
        self.own_iterators: weakref.WeakSet[Any] = weakref.WeakSet()
        """The iterators of those loaders."""

    def install(self) -> None:
        """Hook the constructors."""
        optimizer_class = importlib.import_module("torch.optim.optimizer").Optimizer
        loader_class = importlib.import_module("torch.utils.data.dataloader").DataLoader
        make_optimizer, make_loader = optimizer_class.__init__, loader_class.__init__

        @functools.wraps(make_optimizer)
        def note_optimizer(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
            make_optimizer(optimizer, *arguments, **keywords)
            self.optimizer_sites[optimizer] = direct_site("torch/optim/")

        @functools.wraps(make_loader)
        def note_loader(loader: Any, *arguments: Any, **keywords: Any) -> None:
            make_loader(loader, *arguments, **keywords)
            if not self.is_paused:
                self._note_loader(loader, frozenset(keywords))

        optimizer_class.__init__, loader_class.__init__ = note_optimizer, note_loader

    def are_loaded_alike(self, dataset: Any, other: Any) -> bool:
        """Whether two data sets are of one class and got their loaders on one line, as when each epoch has its own."""
        made, other_made = self.loaders.get(id(dataset)), self.loaders.get(id(other))
        if made is None or other_made is None or made.site is None:
            return False
        return made.site == other_made.site and type(dataset) is type(other)

    def _note_loader(self, loader: Any, keywords: frozenset[str]) -> None:
        arguments = {name: getattr(loader, name) for name in _LOADER_ARGUMENTS}
        is_stream = isinstance(loader.dataset, importlib.import_module("torch.utils.data").IterableDataset)
        made = MadeLoader(arguments, direct_site(), keywords, is_stream)
        earlier = self.loaders.get(id(loader.dataset))
        if earlier and not made.site:  # Accelerate and Lightning make the user's loader again
            made = made._replace(site=earlier.site, given=earlier.given)
        self.loaders[id(loader.dataset)] = made
