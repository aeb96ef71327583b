"""torch.compile, of a model's repeated blocks, of the whole model, or of the hot function of a program with none.

A module is compiled in place, with `module.compile()`. Unlike `torch.compile(module)`, that leaves the keys of its
`state_dict` as they are, so the program's checkpoints still load.
"""

from __future__ import annotations

import importlib
import inspect
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
_MOST_NAMED_MODELS = 2
_FEWEST_BLOCKS_PER_COMPILATION = 3
"""Where blocks differ, as a ResNet's do, fewer than this take about as long to compile as the whole. A judgement."""
_GRAPH_REMARK = "Each call overwrites the outputs of the last, so clone any that you keep, as an evaluation may."


class CompilationFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        functions = [model for model in self.step.models if model.kind == "function" and model.operators]
        if functions:
            yield from self._function_changes(max(functions, key=lambda function: function.host_s))
        # Each member of an ensemble is a small part of the step, and one compilation serves them all.
        like_models: dict[object, list[ObservedModel]] = defaultdict(list)
        for model in sorted(self.step.models, key=lambda model: model.key):
            has_work_to_fuse = model.kind == "module" and not model.is_single_layer
            if has_work_to_fuse and not any(_is_compiled(module) for _, module in model.submodules()):
                like_models[_architecture(model.model)].append(model)
        for models in sorted(like_models.values(), key=lambda models: -sum(model.host_s for model in models)):
            yield from self._module_changes(models)

    def _module_changes(self, models: Sequence[ObservedModel]) -> Iterator[Change]:
        """The ways to compile these models, which have one architecture, all together."""
        settings = _settings(models, with_graphs=False)
        paths = _lists_of_blocks(models[0])
        if _blocks_repeat([block for path in paths for block in models[0].model.get_submodule(path)]):
            loop = "for repeated_block in {}:\n    repeated_block.compile({})"
            codes = [
                "\n".join(loop.format(member_expression(model.label, path), _code(settings)) for path in paths)
                for model in models
            ]
            offer = _module_offer(models, "compile_blocks", f"torch.compile of the blocks of {_labels(models)}", codes)
            blocks = [block for model in models for path in paths for block in model.model.get_submodule(path)]
            yield Change(offer, partial(self._compile_modules, blocks, settings, {}))
        one_graph = self._one_graph_change(models, settings)
        if one_graph:
            yield one_graph
        for name, title, settings in _variants(models):
            offer = _module_offer(models, name, title, _compile_calls(models, settings))
            # After a graph break in a loop, dynamo never compiles that function again, which would undo the one graph.
            offer = offer._replace(superseded_by=one_graph.offer.key if one_graph else None)
            yield Change(offer, partial(self._compile_modules, [model.model for model in models], settings, {}))

    def _one_graph_change(self, models: Sequence[ObservedModel], settings: dict[str, Any]) -> Change | None:
        """Compiling through `nonzero` and boolean indices, at each of which the graph would break by default."""
        if not any(model.has_shapes_from_data for model in models):
            return None
        config = importlib.import_module("torch._dynamo").config
        if getattr(config, _CAPTURE_SETTING, True):
            return None
        codes = _compile_calls(models, settings)
        codes[0] = f"torch._dynamo.config.{_CAPTURE_SETTING} = True\n{codes[0]}"
        title = f"torch.compile of {_labels(models)}, with dynamic shapes"
        offer = _module_offer(models, "compile_one_graph", title, codes)
        # Dynamo would reuse these graphs for equal settings. This option is the default, and only tells them apart.
        own_settings = {"options": {**settings.get("options", {}), "implicit_fallbacks": True}}
        compiled: dict[int, Any] = {}

        def compile_model(undo: ExitStack) -> None:
            undo.enter_context(config.patch(**{_CAPTURE_SETTING: True}))
            self._compile_modules([model.model for model in models], own_settings, compiled, undo)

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
        for name, title, settings in _variants([function]):
            decorator = f"torch.compile({_code(settings)})" if settings else "torch.compile"
            instruction = f"Decorate `{function.label}` with `@{decorator}`."
            recipes = ((SourceEdit("decorate", site, code=decorator),),)
            offer = _offer([function], name, title, instruction)._replace(recipes=recipes, where=site)
            yield Change(offer, partial(self._compile_function, function.model, settings))

    def _compile_function(self, function: Any, settings: dict[str, Any], undo: ExitStack) -> None:
        compiled = self.torch.compile(function, **settings)
        self.step.hooks.calls.wrap(undo, function, lambda _, call: compiled(*call.arguments, **call.keywords))


def _architecture(module: Any) -> object:
    """What is equal for modules that differ only in their weights."""
    classes = tuple((path, type(submodule)) for path, submodule in module.named_modules())
    return classes, tuple(tuple(parameter.shape) for parameter in module.parameters())


def _blocks_repeat(blocks: Sequence[Any]) -> bool:
    """Whether compiling these blocks is quicker than compiling the whole, as blocks of one architecture share code."""
    architectures = len({_architecture(block) for block in blocks})
    if architectures <= 1:
        return bool(blocks)
    return len(blocks) >= _FEWEST_BLOCKS_PER_COMPILATION * architectures


def _labels(models: Sequence[ObservedModel]) -> str:
    if len(models) > _MOST_NAMED_MODELS:
        return f"{models[0].label} and {len(models) - 1} models like it"
    return " and ".join(model.label for model in models)


def _compile_calls(models: Sequence[ObservedModel], settings: dict[str, Any]) -> list[str]:
    return [f"{model.label}.compile({_code(settings)})" for model in models]


def _variants(models: Sequence[ObservedModel]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, the title and the arguments of each way to compile the whole."""
    title = f"torch.compile of {_labels(models)}"
    yield "compile", title, _settings(models, with_graphs=False)
    if all(model.device_type == "cuda" for model in models):
        yield "cuda_graphs", f"{title}, with CUDA graphs", _settings(models, with_graphs=True)


def _settings(models: Sequence[ObservedModel], *, with_graphs: bool) -> dict[str, Any]:
    """The arguments of torch.compile. By default it draws other random numbers, and could then not be checked."""
    if not any(model.draws_random_numbers for model in models):
        return {"mode": "reduce-overhead"} if with_graphs else {}
    if with_graphs:
        return {"options": {"triton.cudagraphs": True, "fallback_random": True}}
    return {"options": {"fallback_random": True}}


def _code(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items()).replace("'", '"')


def _offer(models: Sequence[ObservedModel], name: str, title: str, instruction: str) -> ChangeOffer:
    obstacle = None
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1" or os.environ.get("TORCH_COMPILE_DISABLE") == "1":
        obstacle = "The environment switches torch.compile off."
    elif name == "cuda_graphs" and any(model.keeps_outputs() for model in models):
        obstacle = "The program keeps the model's outputs, which the next replay of a CUDA graph would overwrite."
    has_shapes_from_data = any(model.has_shapes_from_data for model in models)
    return ChangeOffer(
        key=f"{name}:{models[0].key}",
        change=name,
        title=title,
        causes=_GRAPH_CAUSES if name == "cuda_graphs" and not has_shapes_from_data else _FUSION_CAUSES,
        instruction=instruction,
        cost=COSTLY,
        rivals=f"compile:{models[0].key}",
        includes=f"compile:{models[0].key}" if name == "cuda_graphs" else None,
        remark=_GRAPH_REMARK if name == "cuda_graphs" else None,
        obstacle=obstacle,
    )


def _module_offer(models: Sequence[ObservedModel], name: str, title: str, codes: Sequence[str]) -> ChangeOffer:
    """The offer to run each model's piece of code before the loop."""
    one_line = "\n".join(codes).replace("\n    ", " ").replace("\n", "` and `")
    offer = _offer(models, name, title, f"Run `{one_line}` before the loop.")
    edits = tuple(model.named.add_line(code) for model, code in zip(models, codes) if model.named)  # noqa: B905
    return offer._replace(recipes=(edits,) if len(edits) == len(models) else (), where=models[0].user_site)


def _is_compiled(module: Any) -> bool:
    is_wrapped = type(module).__name__ == "OptimizedModule" or hasattr(module.forward, "_torchdynamo_orig_callable")
    return is_wrapped or module._compiled_call_impl is not None


def _lists_of_blocks(model: ObservedModel) -> list[str]:
    """The paths of the outermost containers whose members are all of one class."""
    lists: list[str] = []
    for path, module in model.submodules():
        is_container = type(module).__name__ in ("ModuleList", "Sequential")
        is_inside_another = any(path.startswith(f"{outer}.") or not outer for outer in lists)
        if not is_container or is_inside_another or len(module) < 2:
            continue
        classes = {type(block) for block in module}
        if len(classes) == 1 and next(module[0].children(), None) is not None:
            lists.append(path)
    return lists
