"""Copying a call's inputs, and saving all else that it reads and writes, so that it can be made again."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from types import FunctionType
from typing import Any

from ..agent.cuda import devices_in_use
from ..agent.frames import USER, owner_of
from .replacing import replace

_DEEPEST_NESTING = 8
"""A judgement: no batch or output is nested more deeply, and a cycle of references ends here."""


class RandomState:
    """The state of the generators of PyTorch, NumPy and Python."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._python = random.getstate()
        self._numpy = sys.modules["numpy"].random.get_state() if "numpy" in sys.modules else None
        self._devices = devices_in_use(torch)
        self._tensors = self._torch_states()

    def is_current(self) -> bool:
        """Whether PyTorch has drawn no number since."""
        return all(map(self._torch.equal, self._tensors, self._torch_states()))

    def restore(self) -> None:
        """Put every generator back."""
        random.setstate(self._python)
        if self._numpy is not None:
            sys.modules["numpy"].random.set_state(self._numpy)
        self._torch.set_rng_state(self._tensors[0])
        for device, state in zip(self._devices, self._tensors[1:]):  # noqa: B905
            self._torch.cuda.set_rng_state(state, device)

    def _torch_states(self) -> list[Any]:
        return [self._torch.get_rng_state(), *map(self._torch.cuda.get_rng_state, self._devices)]


def named_tensors(torch: Any, value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors in nested containers and the user's own objects, each with the expression that reaches it."""
    return ((path, member) for path, member in _walk(torch, value, name, set(), 0) if isinstance(member, torch.Tensor))


def _walk(torch: Any, value: Any, name: str, seen_objects: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    """A value and all that it holds, by their paths. The user's objects, which may hold each other, come once."""
    if _is_users_object(torch, value):
        if id(value) in seen_objects:
            return
        seen_objects.add(id(value))
    yield name, value
    if depth < _DEEPEST_NESTING:
        for suffix, member in _members(torch, value):
            yield from _walk(torch, member, name + suffix, seen_objects, depth + 1)


def _is_users_object(torch: Any, value: Any) -> bool:
    """Whether the user's code defines its class, and it keeps its state in attributes. Modules are saved apart."""
    kind = type(value)
    if not kind.__dictoffset__ or issubclass(kind, (type, torch.Tensor, torch.nn.Module)):
        return False
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return isinstance(path, str) and owner_of(path) == USER


def _members(torch: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((f"[{key!r}]", member) for key, member in value.items())
    elif isinstance(value, (list, tuple)):
        yield from ((f"[{index}]", member) for index, member in enumerate(value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from ((f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value))
    elif isinstance(value, torch.distributions.Distribution) or _is_users_object(torch, value):
        yield from ((f".{name}", member) for name, member in vars(value).items())


def copy_inputs(torch: Any, inputs: Any) -> Any:
    """A deep copy, whose tensors are cut off from the program's autograd graph. Modules in it are not copied."""

    def copy_tensor(tensor: Any, _copies: object) -> Any:
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)

    arguments, keywords = inputs
    modules = {id(value): value for value in (*arguments, *keywords.values()) if isinstance(value, torch.nn.Module)}
    with ExitStack() as undo:
        replace(undo, torch.Tensor, "__deepcopy__", copy_tensor)  # PyTorch's own refuses a tensor that has a history
        return copy.deepcopy(inputs, modules)


def save_module(undo: ExitStack, model: Any) -> list[tuple[str, Any]]:
    """Have `undo` put back a module's attributes and buffers. Returns its buffers by name."""
    for module in model.modules():
        undo.callback(_put_back, vars(module), dict(vars(module)))
        undo.callback(_put_back, module._buffers, dict(module._buffers))
    buffers = list(model.named_buffers())
    for _, buffer in buffers:
        save_values(undo, buffer)
    return buffers


def outer_tensors(torch: Any, function: FunctionType) -> list[tuple[str, Any]]:
    """The tensors in a function's closure and in the globals of its module, by name."""
    return [(path, value) for path, value in _outer_values(torch, function) if isinstance(value, torch.Tensor)]


def _outer_values(torch: Any, function: FunctionType) -> Iterator[tuple[str, Any]]:
    function = inspect.unwrap(function)
    variables = {**function.__globals__, **{name: cell.cell_contents for name, cell in filled_cells(function)}}
    for name, value in variables.items():
        yield from _walk(torch, value, name, set(), 0)


def save_outer_variables(torch: Any, undo: ExitStack, function: FunctionType) -> list[tuple[str, Any]]:
    """Have `undo` put back a function's `outer_tensors`, and what its outer variables are bound to. Returns those."""
    function = inspect.unwrap(function)
    undo.callback(function.__globals__.update, dict(function.__globals__))
    for _, cell in filled_cells(function):
        undo.callback(setattr, cell, "cell_contents", cell.cell_contents)
    for _, value in _outer_values(torch, function):
        if _is_users_object(torch, value):
            undo.callback(_put_back, vars(value), dict(vars(value)))
    tensors = outer_tensors(torch, function)
    for _, tensor in tensors:
        save_values(undo, tensor)
    return tensors


def filled_cells(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The cells of a function's closure that hold a value, by the names of their variables."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):  # noqa: B905
        with suppress(ValueError):  # the variable has not been assigned
            cell.cell_contents  # noqa: B018
            yield name, cell


def save_values(undo: ExitStack, tensor: Any) -> None:
    """Have `undo` put back a tensor's values, without telling autograd, which may have saved the tensor."""
    if not tensor.is_meta:
        undo.callback(_copy_back, tensor.data, tensor.detach().clone())


def _copy_back(target: Any, values: Any) -> None:
    with suppress(RuntimeError):  # an expanded tensor cannot be written, so the call has not changed it either
        target.copy_(values)


def _put_back(mapping: dict[str, Any], saved: dict[str, Any]) -> None:
    mapping.clear()
    mapping.update(saved)
