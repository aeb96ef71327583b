"""torch.compile, of a model's repeated blocks, of the whole model, or of the hot function of a program with none.

A module is compiled in place, with `module.compile()`. Unlike `torch.compile(module)`, that leaves the keys of its
`state_dict` as they are, so the program's checkpoints still load.
"""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..messages import COSTLY, ChangeOffer, SourceEdit, SourceSite
from ..observation import ObservedModel
from ..replacing import replace
from ..sites import member_expression
from .change import Change, ChangeFinder

_FUSION_CAUSES = ("unfused_ops", "gather_scatter", "python_loop")
_GRAPH_CAUSES = ("launch_bound",)
_CAPTURE_SETTING = "capture_dynamic_output_shape_ops"
_GRAPH_REMARK = "Each call overwrites the outputs of the last, so clone any that you keep, as an evaluation may."


class CompilationFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        functions = [model for model in self.step.models if model.kind == "function" and model.operators]
        if functions:
            yield from self._function_changes(max(functions, key=lambda function: function.host_s))
        for model in self.step.models:
            has_work_to_fuse = model.kind == "module" and not model.is_single_layer
            if has_work_to_fuse and not any(_is_compiled(module) for _, module in model.submodules()):
                yield from self._module_changes(model)

    def _module_changes(self, model: ObservedModel) -> Iterator[Change]:
        settings = _settings(model, with_graphs=False)
        if lists := _lists_of_blocks(model):
            loop = "for repeated_block in {}:\n    repeated_block.compile({})"
            code = "\n".join(loop.format(member_expression(model.label, path), _code(settings)) for path in lists)
            offer = _module_offer(model, "compile_blocks", f"torch.compile of {model.label}'s blocks", code)
            blocks = [block for container in lists.values() for block in container]
            yield Change(offer, partial(self._compile_modules, blocks, settings, {}))
        one_graph = self._one_graph_change(model, settings)
        if one_graph:
            yield one_graph
        for name, title, settings in _variants(model):
            offer = _module_offer(model, name, title, f"{model.label}.compile({_code(settings)})")
            # After a graph break in a loop, dynamo never compiles that function again, which would undo the one graph.
            offer = offer._replace(superseded_by=one_graph.offer.key if one_graph else None)
            yield Change(offer, partial(self._compile_modules, [model.model], settings, {}))

    def _one_graph_change(self, model: ObservedModel, settings: dict[str, Any]) -> Change | None:
        """Compiling through `nonzero` and boolean indices, at each of which the graph would break by default."""
        if not model.has_shapes_from_data:
            return None
        config = importlib.import_module("torch._dynamo").config
        if getattr(config, _CAPTURE_SETTING, True):
            return None
        code = f"torch._dynamo.config.{_CAPTURE_SETTING} = True\n{model.label}.compile({_code(settings)})"
        offer = _module_offer(model, "compile_one_graph", f"torch.compile of {model.label}, with dynamic shapes", code)
        # Dynamo would reuse these graphs for equal settings. This option is the default, and only tells them apart.
        own_settings = {"options": {**settings.get("options", {}), "implicit_fallbacks": True}}
        compiled: dict[int, Any] = {}

        def compile_model(undo: ExitStack) -> None:
            undo.enter_context(config.patch(**{_CAPTURE_SETTING: True}))
            self._compile_modules([model.model], own_settings, compiled, undo)

        return Change(offer, compile_model)

    def _compile_modules(
        self, modules: list[Any], settings: dict[str, Any], compiled: dict[int, Any], undo: ExitStack
    ) -> None:
        """`compiled` keeps each module's compiled call from one switch to the next."""
        for module in modules:
            replace(undo, module, "_compiled_call_impl", compiled.get(id(module)))
            if id(module) not in compiled:
                module.compile(**settings)
                compiled[id(module)] = module._compiled_call_impl

    def _function_changes(self, function: ObservedModel) -> Iterator[Change]:
        if hasattr(function.model, "_torchdynamo_orig_callable"):
            return
        code = inspect.unwrap(function.model).__code__
        site = SourceSite(os.path.realpath(code.co_filename), code.co_firstlineno)
        for name, title, settings in _variants(function):
            decorator = f"torch.compile({_code(settings)})" if settings else "torch.compile"
            instruction = f"Decorate `{function.label}` with `@{decorator}`."
            recipes = ((SourceEdit("decorate", site, code=decorator),),)
            offer = _offer(function, name, title, instruction)._replace(recipes=recipes, where=site)
            yield Change(offer, partial(self._compile_function, function.model, settings))

    def _compile_function(self, function: Any, settings: dict[str, Any], undo: ExitStack) -> None:
        compiled = self.torch.compile(function, **settings)
        self.step.hooks.calls.wrap(undo, function, lambda _, call: compiled(*call.arguments, **call.keywords))


def _variants(model: ObservedModel) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, the title and the arguments of each way to compile the whole."""
    yield "compile", f"torch.compile of {model.label}", _settings(model, with_graphs=False)
    if model.device_type == "cuda":
        yield "cuda_graphs", f"torch.compile of {model.label}, with CUDA graphs", _settings(model, with_graphs=True)


def _settings(model: ObservedModel, *, with_graphs: bool) -> dict[str, Any]:
    """The arguments of torch.compile. By default it draws other random numbers, and could then not be checked."""
    if not model.draws_random_numbers:
        return {"mode": "reduce-overhead"} if with_graphs else {}
    if with_graphs:
        return {"options": {"triton.cudagraphs": True, "fallback_random": True}}
    return {"options": {"fallback_random": True}}


def _code(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items()).replace("'", '"')


def _offer(model: ObservedModel, name: str, title: str, instruction: str) -> ChangeOffer:
    obstacle = None
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1" or os.environ.get("TORCH_COMPILE_DISABLE") == "1":
        obstacle = "The environment switches torch.compile off."
    elif name == "cuda_graphs" and model.keeps_outputs():
        obstacle = "The program keeps the model's outputs, which the next replay of a CUDA graph would overwrite."
    return ChangeOffer(
        key=f"{name}:{model.key}",
        change=name,
        title=title,
        causes=_GRAPH_CAUSES if name == "cuda_graphs" and not model.has_shapes_from_data else _FUSION_CAUSES,
        instruction=instruction,
        cost=COSTLY,
        rivals=f"compile:{model.key}",
        remark=_GRAPH_REMARK if name == "cuda_graphs" else None,
        obstacle=obstacle,
    )


def _module_offer(model: ObservedModel, name: str, title: str, code: str) -> ChangeOffer:
    one_line = code.replace("\n    ", " ").replace("\n", "` and `")
    offer = _offer(model, name, title, f"Run `{one_line}` before the loop.")
    return offer._replace(recipes=model.line_recipes(code), where=model.user_site)


def _is_compiled(module: Any) -> bool:
    is_wrapped = type(module).__name__ == "OptimizedModule" or hasattr(module.forward, "_torchdynamo_orig_callable")
    return is_wrapped or module._compiled_call_impl is not None


def _lists_of_blocks(model: ObservedModel) -> dict[str, Any]:
    """The outermost containers whose members are all of one class, by their paths. One compilation serves them all."""
    lists: dict[str, Any] = {}
    for path, module in model.submodules():
        is_container = type(module).__name__ in ("ModuleList", "Sequential")
        is_inside_another = any(path.startswith(f"{outer}.") or not outer for outer in lists)
        if not is_container or is_inside_another or len(module) < 2:
            continue
        classes = {type(block) for block in module}
        if len(classes) == 1 and next(module[0].children(), None) is not None:
            lists[path] = module
    return lists
