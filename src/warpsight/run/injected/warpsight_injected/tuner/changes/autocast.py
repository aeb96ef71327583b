"""Running a float32 model under bfloat16 autocast, which changes the numerics.

A model's output is cast back to float32 where it is one tensor, and in inference also where it has fields. The code
after the call was written for that type: `.numpy()` and a product with a float32 tensor both refuse bfloat16, perhaps
in a branch that no trial reaches.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ...agent.hooks import HookedCall
from ..messages import ChangeOffer, SourceEdit
from ..observation import MATRIX_PRODUCTS, ObservedModel
from .change import Change, ChangeFinder
from .model_context import context_instruction, context_recipes, surround_calls

# The settings of transformers' Trainer and of Lightning's, which call the model themselves.
_FRAMEWORK_RECIPES = (
    (SourceEdit("set_argument", callee="TrainingArguments|SFTConfig", name="bf16", code="True"),),
    (SourceEdit("set_argument", callee=r"(L|pl|lightning)\.Trainer", name="precision", code='"bf16-mixed"'),),
)


class AutocastFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        models = [model for model in self.step.models if model.dtypes == {"float32"}]
        if not any(map(_has_products, models)):
            return
        device_type = "cuda" if any(model.device_type == "cuda" for model in models) else "cpu"
        code = f'torch.autocast("{device_type}", dtype=torch.bfloat16)'
        cast_models = [model for model in models if self._can_cast_output(model)]
        instruction = context_instruction(models, code)
        if cast_models:
            instruction += " Add `.float()` to the results that you use."
        offer = ChangeOffer(
            key="bf16",
            change="bf16",
            title="bfloat16 autocast",
            causes=("tensor_cores_unused",),
            instruction=instruction,
            recipes=_recipes(models, cast_models, code) or _FRAMEWORK_RECIPES,
            where=models[0].user_site,
            changes_numerics=True,
        )
        apply = partial(self._switch_on, device_type, models, cast_models)
        yield Change(offer, apply, redraws_dropout=any(model.draws_random_numbers for model in models))

    def _switch_on(
        self, device_type: str, models: Sequence[ObservedModel], cast_models: Sequence[ObservedModel], undo: ExitStack
    ) -> None:
        calls = self.step.hooks.calls
        surround_calls(calls, models, partial(self.torch.autocast, device_type, dtype=self.torch.bfloat16), undo)
        for model in cast_models:
            calls.wrap(undo, model.model, partial(_call_and_cast, model.output_fields))

    def _can_cast_output(self, model: ObservedModel) -> bool:
        # Before Python 3.11, a site does not tell the model's call from the others on its line.
        if not _has_products(model) or not all(site and site.end for site in model.sites):
            return False
        # Training seldom uses more than the loss, and casting its logits would cost time and memory.
        return model.returns_float32_array or (bool(model.output_fields) and not self.step.computes_gradients)


def _call_and_cast(fields: Sequence[str], proceed: Callable[[HookedCall], Any], call: HookedCall) -> Any:
    result = proceed(call)
    if not isinstance(result, MutableMapping):
        return result.float()
    for field in fields:
        if field in result:
            result[field] = result[field].float()
    return result


def _recipes(
    models: Sequence[ObservedModel], cast_models: Sequence[ObservedModel], code: str
) -> tuple[tuple[SourceEdit, ...], ...]:
    """With all the casts or else, where a field is taken in a later statement, without those of fields."""
    contexts = context_recipes(models, code)
    if not contexts:
        return ()
    recipe, field_casts = list(contexts[0]), []
    for model in cast_models:
        if model.returns_float32_array:
            recipe += [SourceEdit("cast_result", site) for site in model.sites]
        else:
            names = "|".join(re.escape(str(field)) for field in model.output_fields)
            field_casts += [SourceEdit("cast_field", site, name=names) for site in model.sites]
    return (*recipe, *field_casts), tuple(recipe)


def _has_products(model: ObservedModel) -> bool:
    """Whether it multiplies matrices or convolves, which is what autocast makes faster."""
    return any(name in MATRIX_PRODUCTS or name.startswith("conv") for name in model.operators)
