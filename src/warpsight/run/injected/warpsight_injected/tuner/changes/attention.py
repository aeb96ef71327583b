"""Using PyTorch's fused attention, SDPA, in a model of transformers that computes attention eagerly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..messages import ChangeOffer, SourceEdit
from ..sites import member_expression
from .change import Change, ChangeFinder


class AttentionFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        for model in self.step.models:
            eager = ((path, module) for path, module in model.submodules() if _could_use_sdpa(module))
            path, module = next(eager, ("", None))
            if module is None:
                continue
            line = f'{member_expression(model.label, path)}.set_attn_implementation("sdpa")'
            needs_weights = model.keywords.get("output_attentions") or module.config.output_attentions
            offer = ChangeOffer(
                key=f"sdpa:{model.key}",
                change="sdpa",
                title="fused attention (SDPA)",
                causes=("unfused_attention",),
                instruction=f"Call `{line}` before the loop.",
                recipes=(
                    (SourceEdit("set_argument", name="attn_implementation", code='"sdpa"', old_value=".eager."),),
                    *model.line_recipes(line),
                ),
                where=model.user_site,
                obstacle="The program asks for attention weights, which SDPA does not give." if needs_weights else None,
            )
            yield Change(offer, partial(_use_sdpa, module), redraws_dropout=model.draws_random_numbers)


def _could_use_sdpa(module: Any) -> bool:
    if not hasattr(type(module), "set_attn_implementation"):
        return False
    return bool(module._supports_sdpa and module.config._attn_implementation == "eager")


def _use_sdpa(module: Any, undo: ExitStack) -> None:
    module.set_attn_implementation("sdpa")
    undo.callback(module.set_attn_implementation, "eager")
