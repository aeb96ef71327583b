"""Running a float32 model under bfloat16 autocast, which changes the numerics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..messages import ChangeOffer, SourceEdit
from ..observation import MATRIX_PRODUCTS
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
        operators = {name for model in models for name in model.operators}
        if not any(name in MATRIX_PRODUCTS or name.startswith("conv") for name in operators):
            return
        device_type = "cuda" if any(model.device_type == "cuda" for model in models) else "cpu"
        code = f'torch.autocast("{device_type}", dtype=torch.bfloat16)'
        offer = ChangeOffer(
            key="bf16",
            change="bf16",
            title="bfloat16 autocast",
            causes=("tensor_cores_unused",),
            instruction=context_instruction(models, code),
            recipes=context_recipes(models, code) or _FRAMEWORK_RECIPES,
            where=models[0].user_site,
            changes_numerics=True,
        )
        context = partial(self.torch.autocast, device_type, dtype=self.torch.bfloat16)
        apply = partial(surround_calls, self.step.hooks.calls, models, context)
        yield Change(offer, apply, redraws_dropout=any(model.draws_random_numbers for model in models))
