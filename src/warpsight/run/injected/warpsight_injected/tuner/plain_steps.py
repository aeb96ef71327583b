"""Events for a program with no module: calls of its own functions and methods, and launches of its Triton kernels."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ..agent.frames import USER, owner_of
from ..agent.hooks import HookedCall, TorchHooks, hide_from_compiler
from ..imports import call_after_import
from .sites import user_modules
from .state import named_tensors, outer_tensors

_MOST_FUNCTIONS = 200
"""A judgement. A program with more functions than this is told by its first ones."""
_MOST_LOOKS = 3
"""A function that has handled no tensor in this many calls is left alone, as looking takes time. A judgement."""


class KernelLaunch(NamedTuple):
    """A launch of one of the user's Triton kernels."""

    kernel: Any
    grid: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class PlainStepHooks:
    """Hooks what a program with no parameters has in the place of a model."""

    def __init__(self, torch: Any, hooks: TorchHooks) -> None:
        self.on_launch: list[Callable[[KernelLaunch], KernelLaunch]] = []
        """Each gets a launch before it is made, and returns the launch to make."""
        self._torch = torch
        self._hooks = hooks
        self._wrappers: dict[FunctionType, Callable[..., Any]] = {}
        self._is_inside = False
        self._subscript: Callable[..., Any] | None = None

    def install(self) -> None:
        """Hook Triton's launches, as soon as it is imported."""
        call_after_import("triton.runtime.jit", self._hook_triton)
        call_after_import("torch._dynamo.eval_frame", lambda _: hide_from_compiler(PlainStepHooks))

    def hook_functions(self) -> None:
        """Wrap the functions and methods that the user's modules have defined since the last call."""
        if self._hooks.has_parameters:
            return
        # Modules have hooks of their own, and a data set's methods prepare the work, often in a long loop.
        unhooked_classes = (self._torch.nn.Module, self._torch.utils.data.Dataset)
        for module in user_modules():
            self._hook_members(module)
            for value in list(vars(module).values()):
                is_own_class = issubclass(type(value), type) and value.__module__ == module.__name__
                if is_own_class and not issubclass(value, unhooked_classes):
                    self._hook_members(value)

    def _hook_members(self, owner: ModuleType | type) -> None:
        for name, value in list(vars(owner).items()):
            is_special = name.startswith("__") and name != "__call__"
            if type(value) is not FunctionType or is_special or value in self._wrappers.values():
                continue
            if self._is_plain_function(inspect.unwrap(value)) and len(self._wrappers) < _MOST_FUNCTIONS:
                if value not in self._wrappers:
                    self._wrappers[value] = self._around_function(value)
                setattr(owner, name, self._wrappers[value])

    def launch(self, launch: KernelLaunch) -> Any:
        """Make a launch, unseen by the hooks."""
        assert self._subscript is not None
        return self._subscript(launch.kernel, launch.grid)(*launch.arguments, **launch.keywords)

    @staticmethod
    def _is_plain_function(value: object) -> bool:
        if type(value) is not FunctionType or inspect.isgeneratorfunction(value) or inspect.iscoroutinefunction(value):
            return False
        return owner_of(value.__code__.co_filename) == USER

    def _handles_tensors(self, function: FunctionType, values: object) -> bool:
        """Whether a call took or gave a tensor among `values`, or its function names one from outside."""
        code = inspect.unwrap(function).__code__
        if next(named_tensors(self._torch, values, ""), None):
            return True
        outer_names = {re.split(r"[.\[]", name)[0] for name, _ in outer_tensors(self._torch, function)}
        return not outer_names.isdisjoint((*code.co_names, *code.co_freevars))

    def _around_function(self, function: FunctionType) -> Callable[..., Any]:
        hooks = self._hooks
        unseen_calls = 0
        takes_part = False
        """Whether it has returned, and has been seen to handle a tensor. The main function never has."""

        def call_plainly(_function: object, /, *arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **keywords)

        @functools.wraps(function)
        def call_function(*arguments: Any, **keywords: Any) -> Any:
            nonlocal takes_part, unseen_calls
            if hooks.is_compiling() or hooks.has_parameters or self._is_inside:
                return function(*arguments, **keywords)
            if not takes_part:
                result = function(*arguments, **keywords)
                unseen_calls += 1
                takes_part = unseen_calls <= _MOST_LOOKS and self._handles_tensors(
                    function, (arguments, keywords, result)
                )
                return result
            hooks.report("function", function)
            self._is_inside = True
            try:
                return hooks.intercept("function", call_plainly, HookedCall(function, arguments, keywords))
            finally:
                self._is_inside = False

        return call_function

    def _hook_triton(self, module: ModuleType) -> None:
        subscript = self._subscript = module.KernelInterface.__getitem__

        def subscript_kernel(kernel: Any, grid: Any) -> Any:
            # An autotuned kernel wraps another kernel and not a function, and chooses its own settings.
            if self._hooks.is_compiling() or not self._is_plain_function(getattr(kernel, "fn", None)):
                return subscript(kernel, grid)

            def launch_kernel(*arguments: Any, **keywords: Any) -> Any:
                if not self._is_inside and not self._hooks.has_parameters:
                    self._hooks.report("kernel", kernel)
                launch = KernelLaunch(kernel, grid, arguments, keywords)
                for listener in self.on_launch:
                    launch = listener(launch)
                return self.launch(launch)

            return launch_kernel

        module.KernelInterface.__getitem__ = subscript_kernel
