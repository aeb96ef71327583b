"""Watching a few steps of the program, to learn which changes apply to it."""

from __future__ import annotations

import functools
import importlib
import linecache
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack
from types import FrameType
from typing import Any, NamedTuple

from ..agent.clock import PageFaultLoad, compilations
from ..agent.hooks import HookedCall, TorchHooks, outermost_module
from .calls import CallInterceptor
from .constructions import Constructions
from .messages import SourceEdit, SourceSite
from .plain_steps import PlainStepHooks
from .replacing import replace
from .sites import NamedObject, direct_site, name_object, site_of, user_frames, user_modules, user_site
from .state import RandomState, named_tensors

# The files through which a call reaches a model without changing anything about it.
_MODULE_CALL, _DECORATOR = "torch/nn/modules/module.py", "torch/utils/_contextlib.py"
MATRIX_PRODUCTS = ("linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "einsum")
_SIZED_BY_DATA = ("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount")


class ProgramHooks(NamedTuple):
    """All the ways in which the tuner reaches into the program."""

    torch: Any
    events: TorchHooks
    calls: CallInterceptor
    constructions: Constructions
    plain: PlainStepHooks


class ObservedModel:
    """An outermost module, a model whose `generate` is called, or a function of a program with no module."""

    def __init__(self, kind: str, model: Any, lasting_frames: Sequence[FrameType]) -> None:
        self.kind = kind
        self.model = model
        self.key = ""
        """That by which another run of the program finds it again. It is set once the whole step has been seen."""
        self.named: NamedObject | None = name_object(model, lasting_frames) if kind != "function" else None
        self.user_site = user_site()
        self.sites: list[SourceSite | None] = []
        """Each place that calls it. None stands for a call from inside a library."""
        self.keywords: dict[str, Any] = {}
        """Those keyword arguments of its first call that are not tensors."""
        self.operators: set[str] = set()
        self.dtypes: set[str] = set()
        """The floating-point types in which it computes."""
        self.product_outputs: Counter[str] = Counter()
        """By their type, how many values its matrix products give."""
        self.convolution_outputs = 0
        """How many values its convolutions give."""
        self.returns_float32_array = True
        """Whether each call has returned just one float32 tensor, and no scalar such as a loss."""
        self.output_fields: list[str] = []
        """Where it returns a mapping, as a model of transformers does, the keys of its float32 tensors."""
        self.has_shapes_from_data = False
        """Whether the size of one of its tensors depends on the values of another."""
        self.device_type = "cpu"
        self.draws_random_numbers = False
        self.has_gradients_enabled = False
        self.is_in_inference_mode = True
        self.host_s = 0.0
        self.output_storages: list[Any] = []
        """Weak references to the memory of its outputs on a GPU."""

    def keeps_outputs(self) -> bool:
        """Whether the program still holds an output of the step that was watched."""
        return not all(storage.expired() for storage in self.output_storages)

    @property
    def label(self) -> str:
        """What the user calls it."""
        if self.named:
            return self.named.expression
        if self.kind == "function":
            return str(self.model.__qualname__).rpartition("<locals>.")[2]
        return type(self.model).__name__

    @property
    def is_single_layer(self) -> bool:
        """Whether it is one of PyTorch's own layers, such as a Linear that the program calls by itself."""
        is_pytorchs = type(self.model).__module__.startswith("torch.nn.")
        return is_pytorchs and next(self.model.children(), None) is None

    def submodules(self) -> list[tuple[str, Any]]:
        """Its modules with their paths, itself included. A function has none."""
        return list(self.model.named_modules()) if self.kind != "function" else []

    def line_recipes(self, code: str) -> tuple[tuple[SourceEdit, ...], ...]:
        """The recipe that runs `code` before the loop, if the user's code has a name for the model."""
        return ((self.named.add_line(code),),) if self.named else ()


class ObservedStep:
    """What a step of the program does."""

    def __init__(self, hooks: ProgramHooks, page_faults: PageFaultLoad) -> None:
        self.hooks = hooks
        self.page_faults = page_faults
        self.torch = hooks.torch
        self.models: list[ObservedModel] = []
        self.computes_gradients = False
        self._frames_at_start: list[FrameType] = []
        """Those of these that still run a step later hold the loop, and are not called in every step."""
        self._outermost_site: SourceSite | None = None

    @staticmethod
    def find_in_source(pattern: str) -> str | None:
        """The first match of a regular expression in the user's loaded files, comments aside."""
        for module in user_modules():
            for line in linecache.getlines(str(module.__file__)):
                if match := re.search(pattern, line.partition("#")[0]):
                    return match[0]
        return None

    def setting_recipe(self, code: str) -> tuple[SourceEdit, ...]:
        """The recipe that makes a process-wide setting before the loop."""
        named = next((model.named for model in self.models if model.named), None)
        return (named.add_line(code) if named else SourceEdit("add_line", self._outermost_site, code=code),)

    def find_models(self) -> Iterator[None]:
        """For one step, see every module's call, and hook the outermost ones that have parameters."""
        events = self.hooks.events
        found = {}
        self._frames_at_start = user_frames()
        if self._frames_at_start:
            self._outermost_site = site_of(self._frames_at_start[-1])

        def note_module(*_: object) -> None:
            if not events.is_compiling() and not events.depth:
                module = outermost_module(sys._getframe())
                found[id(module)] = module

        with ExitStack() as undo:
            self._run_eagerly(undo)
            undo.enter_context(self.torch.nn.modules.module.register_module_forward_pre_hook(note_module))
            yield
        for module in filter(_has_parameters, found.values()):
            events.add_outermost_module(module)

    def watch(self, undo: ExitStack) -> Iterator[None]:
        """For one step, take note of each outermost call. `undo` holds what the changes watch meanwhile."""
        self._run_eagerly(undo)
        replace(undo, self.hooks.calls, "watcher", self._on_call)
        for name in ("backward", "grad"):
            replace(undo, self.torch.autograd, name, self._noting_gradients(getattr(self.torch.autograd, name)))
        yield
        self._frames_at_start = []  # they would keep the program's tensors alive
        assign_keys(self.models)

    def _run_eagerly(self, undo: ExitStack) -> None:
        """What the program has compiled would be compiled again with our hooks in it."""
        if compilations() and hasattr(self.torch.compiler, "set_stance"):
            undo.enter_context(self.torch.compiler.set_stance("force_eager"))

    def _noting_gradients(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def differentiate(*arguments: Any, **keywords: Any) -> Any:
            self.computes_gradients = True
            return function(*arguments, **keywords)

        return differentiate

    def _on_call(self, kind: str, call: HookedCall, proceed: Callable[[HookedCall], Any]) -> Any:
        torch = self.torch
        if kind == "module" and not _has_parameters(call.model):
            return proceed(call)
        observed = next((known for known in self.models if known.model is call.model and known.kind == kind), None)
        if observed is None:
            observed = ObservedModel(kind, call.model, self._frames_at_start)
            observed.keywords = {name: value for name, value in call.keywords.items() if not torch.is_tensor(value)}
            self.models.append(observed)
        site = direct_site(_MODULE_CALL, _DECORATOR)
        if site not in observed.sites:
            observed.sites.append(site)
        observed.has_gradients_enabled |= torch.is_grad_enabled()
        observed.is_in_inference_mode &= torch.is_inference_mode_enabled()
        random_before, start_s = RandomState(torch), time.perf_counter()
        with _operator_watcher(torch, observed):
            result = proceed(call)
        observed.host_s += time.perf_counter() - start_s
        observed.draws_random_numbers |= not random_before.is_current()
        observed.returns_float32_array &= _is_float32_array(torch, result)
        if isinstance(result, MutableMapping):
            observed.output_fields = [key for key, value in result.items() if _is_float32_array(torch, value)]
        weak_storage = importlib.import_module("torch.multiprocessing.reductions").StorageWeakRef
        for _, output in named_tensors(torch, result, ""):
            if output.is_cuda and output.layout == torch.strided:
                observed.output_storages.append(weak_storage(output.untyped_storage()))
        return result


def assign_keys(models: Sequence[ObservedModel]) -> None:
    """Key each model by its structure, and like ones by their names.

    The order of their calls would not do: with no optimizer, another run may begin its step at another of them.
    """
    seen: Counter[str] = Counter()
    for model in sorted(models, key=lambda model: model.label):
        name = model.label if model.kind == "function" else type(model.model).__name__
        structure = f"{model.kind}-{name}-{len(model.submodules())}"
        model.key = f"{structure}-{seen[structure]}"
        seen[structure] += 1


def _is_float32_array(torch: Any, value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.dtype == torch.float32 and value.dim() > 0)


def _has_parameters(module: Any) -> bool:
    """False for a loss or a transform."""
    return next(module.parameters(), None) is not None


def _is_sized_by_data(torch: Any, name: str, arguments: Sequence[Any], result: Any) -> bool:
    """Whether the shape of this call's result depends on the values of its arguments."""
    if name == "__getitem__":
        indices = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
        return any(torch.is_tensor(index) and index.dtype == torch.bool for index in indices)
    return name in _SIZED_BY_DATA or (name == "where" and isinstance(result, tuple))


def _operator_watcher(torch: Any, observed: ObservedModel) -> Any:
    """A context that notes the names of PyTorch's functions that are called, and the types of their results."""
    mode_class = importlib.import_module("torch.overrides").TorchFunctionMode

    def note_operator(_mode: Any, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        observed.has_shapes_from_data |= _is_sized_by_data(torch, name, args, result)
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            dtype = str(result.dtype).rpartition(".")[2]
            observed.operators.add(name)
            observed.dtypes.add(dtype)
            if name in MATRIX_PRODUCTS:
                observed.product_outputs[dtype] += result.numel()
            elif name.startswith("conv"):
                observed.convolution_outputs += result.numel()
            if result.is_cuda:
                observed.device_type = "cuda"
        return result

    return type("OperatorWatcher", (mode_class,), {"__torch_function__": note_operator})()
