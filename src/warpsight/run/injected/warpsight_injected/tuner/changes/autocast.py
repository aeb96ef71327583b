"""Running a float32 model under bfloat16 autocast, which changes the numerics.

A model's output is cast back to float32 where it is one tensor. The code after the call was written for that type:
`.numpy()` and a product with a float32 tensor both refuse bfloat16, perhaps in a branch that no trial reaches.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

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
        cast_models = [model for model in models if _can_cast_output(model)]
        casts = tuple(SourceEdit("cast_result", site) for model in cast_models for site in model.sites)
        instruction = context_instruction(models, code)
        if casts:
            instruction += " Add `.float()` to a result that is one tensor."
        offer = ChangeOffer(
            key="bf16",
            change="bf16",
            title="bfloat16 autocast",
            causes=("tensor_cores_unused",),
            instruction=instruction,
            recipes=tuple(recipe + casts for recipe in context_recipes(models, code)) or _FRAMEWORK_RECIPES,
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
            calls.wrap(undo, model.model, lambda proceed, call: proceed(call).float())


def _can_cast_output(model: ObservedModel) -> bool:
    """Before Python 3.11, a site does not tell the model's call from the others on its line."""
    has_exact_sites = all(site and site.end for site in model.sites)
    return model.returns_float32_array and _has_products(model) and has_exact_sites


def _has_products(model: ObservedModel) -> bool:
    """Whether it multiplies matrices or convolves, which is what autocast makes faster."""
    return any(name in MATRIX_PRODUCTS or name.startswith("conv") for name in model.operators)
