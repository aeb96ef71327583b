"""The hooks through which a PyTorch program's events are seen.

They are put on classes and not on objects, so that nothing of ours gets into a saved model. Only outermost modules are
hooked, since a hook on every module would slow a program that the host limits.
"""

from __future__ import annotations

import functools
import importlib
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from ..imports import call_after_import
from .frames import callers, user_statement
from .steps import EventSource

_MODULE_CALLS = ("_wrapped_call_impl", "_call_impl")
_MOST_MODULES = 64
"""A script that calls more modules than this itself is told by its first ones."""


class HookedCall(NamedTuple):
    """A call of an outermost module or of `generate`."""

    model: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class LoaderRecord:
    """The DataLoaders that one statement makes with the same arguments, such as a new one for each epoch."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts
        """The fields of a `LoaderUse`, apart from its wait."""
        self.wait_s = 0.0
        """All the time that was spent waiting for their batches."""


class TorchHooks:
    """Calls `on_event(source, call)` at each event. `call` is a HookedCall where the event has one, and else None."""

    def __init__(self, torch: Any, on_event: Callable[[EventSource, HookedCall | None], None]) -> None:
        self.has_optimizer = False
        self.has_parameters = False
        self.depth = 0
        """How many hooked calls of a model are open. The events inside one are not reported."""
        self.loaders: dict[str, LoaderRecord] = {}
        self.interceptor: Callable[[str, Callable[..., Any], HookedCall], Any] | None = None
        """Under `tune`, what makes the outermost calls."""
        self._torch = torch
        self._on_event = on_event
        self.is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
        self._modules: dict[int, int] = {}
        """The outermost modules' ids, each with its place in the order in which they were found."""
        self._hooked_classes: set[type] = set()
        self._numbers: dict[int, int] = {}
        self._loader_records: weakref.WeakKeyDictionary[Any, LoaderRecord] = weakref.WeakKeyDictionary()
        """The record of each DataLoader, and of each iterator, which may outlive its loader."""

    def install(self) -> None:
        """Hook all that this version of PyTorch offers."""
        for install_hook in (self._hook_optimizers, self._hook_backward, self._hook_loaders, self._hook_parameters):
            with suppress(AttributeError, ImportError):
                install_hook()
        call_after_import("transformers.generation.utils", self._hook_generate)
        call_after_import("torch._dynamo.eval_frame", lambda _: hide_from_compiler(TorchHooks))

    def find_outermost_module(self, frame: FrameType) -> None:
        """Hook the outermost module whose call is on this stack, if there is one that is not hooked yet."""
        if not self.depth:
            self.add_outermost_module(outermost_module(frame))

    def add_outermost_module(self, module: Any) -> None:
        """Hook the calls of this module, if they are not hooked yet."""
        is_new = isinstance(module, self._torch.nn.Module) and id(module) not in self._modules
        if is_new and len(self._modules) < _MOST_MODULES:
            self._modules[id(module)] = len(self._modules)
            if type(module) not in self._hooked_classes:
                self._hooked_classes.add(type(module))
                type(module).__call__ = self._around_model(type(module).__call__, "module")

    def intercept(self, kind: str, function: Callable[..., Any], call: HookedCall) -> Any:
        """Make an outermost call, through the interceptor if there is one."""
        if self.interceptor is None:
            return function(call.model, *call.arguments, **call.keywords)
        return self.interceptor(kind, function, call)

    def report(self, kind: str, source: object, call: HookedCall | None = None) -> None:
        """Tell of an event of `source`, unless it lies inside a model's call."""
        if self.depth:
            return
        dynamo = getattr(getattr(self._torch._C, "_dynamo", None), "eval_frame", None)
        compiler = dynamo.set_eval_frame(None) if dynamo else None  # or torch.compile would compile the agent
        try:
            self._on_event(EventSource(kind, self._numbers.setdefault(id(source), len(self._numbers))), call)
        finally:
            if dynamo:
                dynamo.set_eval_frame(compiler)

    def _around_model(self, function: Callable[..., Any], kind: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def call_model(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if self.is_compiling() or (kind == "module" and id(model) not in self._modules):
                return function(model, *arguments, **keywords)
            call = HookedCall(model, arguments, keywords)
            self.report(kind, model, call)
            self.depth += 1
            try:
                if self.depth > 1:
                    return function(model, *arguments, **keywords)
                return self.intercept(kind, function, call)
            finally:
                self.depth -= 1

        return call_model

    def _hook_generate(self, module: ModuleType) -> None:
        with suppress(AttributeError):
            module.GenerationMixin.generate = self._around_model(module.GenerationMixin.generate, "generate")

    def _hook_optimizers(self) -> None:
        module = importlib.import_module("torch.optim.optimizer")
        initialise = module.Optimizer.__init__

        @functools.wraps(initialise)
        def note_optimizer(*arguments: Any, **keywords: Any) -> None:
            self.has_optimizer = True
            initialise(*arguments, **keywords)

        def after_step(optimizer: Any, _arguments: Any, _keywords: Any) -> None:
            if not self.is_compiling():
                # A framework may call the step from inside a module of its own, which does not hide it.
                depth, self.depth = self.depth, 0
                self.report("optimizer", optimizer)
                self.depth = depth

        module.Optimizer.__init__ = note_optimizer
        module.register_optimizer_step_post_hook(after_step)

    def _hook_backward(self) -> None:
        backward = self._torch.autograd.backward

        @functools.wraps(backward)
        def run_backward(*arguments: Any, **keywords: Any) -> Any:
            if self.is_compiling():
                return backward(*arguments, **keywords)
            self.report("backward", None)
            self.depth += 1  # checkpointing calls modules, and even backward, again in there
            try:
                return backward(*arguments, **keywords)
            finally:
                self.depth -= 1

        self._torch.autograd.backward = run_backward

    def _hook_loaders(self) -> None:
        module = importlib.import_module("torch.utils.data.dataloader")
        loader_class, iterator_class = module.DataLoader, module._BaseDataLoaderIter
        initialise, iterate, fetch = loader_class.__init__, loader_class.__iter__, iterator_class.__next__

        @functools.wraps(initialise)
        def note_loader(loader: Any, *arguments: Any, **keywords: Any) -> None:
            initialise(loader, *arguments, **keywords)
            facts = _loader_facts(loader, is_stream=isinstance(loader.dataset, module.IterableDataset))
            with suppress(TypeError):  # a subclass may be unhashable
                self._loader_records[loader] = self.loaders.setdefault(repr(facts), LoaderRecord(facts))

        @functools.wraps(iterate)
        def start_epoch(loader: Any) -> Any:
            start_s = time.perf_counter()
            iterator = iterate(loader)
            with suppress(TypeError, KeyError):
                record = self._loader_records[iterator] = self._loader_records[loader]
                record.wait_s += time.perf_counter() - start_s
            return iterator

        @functools.wraps(fetch)
        def fetch_batch(iterator: Any) -> Any:
            record = self._loader_records.get(iterator)
            if record is None:
                return fetch(iterator)
            self.report("loader", record)
            start_s = time.perf_counter()
            try:
                return fetch(iterator)
            finally:
                record.wait_s += time.perf_counter() - start_s

        loader_class.__init__, loader_class.__iter__, iterator_class.__next__ = note_loader, start_epoch, fetch_batch

    def _hook_parameters(self) -> None:
        def note_parameter(*_: object) -> None:
            self.has_parameters = True

        self._torch.nn.modules.module.register_module_parameter_registration_hook(note_parameter)


def outermost_module(frame: FrameType) -> Any:
    """The outermost module whose call is on this stack, or None."""
    calls = [caller for caller in callers(frame) if caller.f_code.co_name in _MODULE_CALLS]
    return calls[-1].f_locals.get("self") if calls else None


def _loader_facts(loader: Any, *, is_stream: bool) -> dict[str, Any]:
    return {
        "num_workers": int(loader.num_workers),
        "pin_memory": bool(loader.pin_memory),
        "persistent_workers": bool(loader.persistent_workers),
        "prefetch_factor": None if loader.prefetch_factor is None else int(loader.prefetch_factor),
        "is_stream": is_stream,
        "where": user_statement(),
    }


def hide_from_compiler(owner: type) -> None:
    """Have torch.compile, if it is loaded, run the methods of `owner` and the functions inside them as they are."""
    skip_code = getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None)
    waiting = [method.__code__ for method in vars(owner).values() if hasattr(method, "__code__")]
    while skip_code and waiting:
        code = waiting.pop()
        skip_code(code)
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
