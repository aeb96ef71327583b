"""Switching gradient checkpointing off. warpsight keeps this only where the activations leave memory to spare."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from ..messages import ChangeOffer, SourceEdit, SourceSite
from ..observation import ObservedModel, ObservedStep
from ..replacing import replace, replace_function
from ..sites import direct_site
from .change import Change, ChangeFinder

_MODULE = "torch.utils.checkpoint"
_OWN_KEYWORDS = ("use_reentrant", "context_fn", "determinism_check", "debug", "preserve_rng_state", "early_stop")
"""The keywords that `checkpoint` takes for itself, and does not pass on."""
# For transformers and for timm: the modules' flag, a pattern for the call that sets it, and the call that clears it.
_LIBRARIES = (
    ("gradient_checkpointing", "(gradient|activation)_checkpointing_enable", "gradient_checkpointing_disable()"),
    ("grad_checkpointing", "set_grad_checkpointing", "set_grad_checkpointing(False)"),
)


class CheckpointingFinder(ChangeFinder):
    def __init__(self, step: ObservedStep) -> None:
        super().__init__(step)
        self._sites: list[SourceSite] = []
        """Where the user's own code calls `checkpoint`."""

    def watch(self, undo: ExitStack) -> None:
        if _MODULE not in sys.modules:
            return
        checkpoint = sys.modules[_MODULE].checkpoint

        def note_call(*arguments: Any, **keywords: Any) -> Any:
            site = direct_site()
            if site and site not in self._sites:
                self._sites.append(site)
            return checkpoint(*arguments, **keywords)

        replace_function(undo, sys.modules[_MODULE], "checkpoint", note_call)

    def changes(self) -> Iterator[Change]:
        if not self.step.computes_gradients:
            return
        if self._sites:
            keywords = "|".join(_OWN_KEYWORDS)
            recipe = tuple(
                SourceEdit("call_first_argument", site, "(?i:checkpoint|ckpt)", keywords) for site in self._sites
            )
            instruction = "Call the function itself, in the place of `checkpoint(function, ...)`."
            yield Change(_offer("own", instruction, (recipe,), self._sites[0]), self._call_directly)
            return
        for model in self.step.models:
            yield from self._library_changes(model)

    def _library_changes(self, model: ObservedModel) -> Iterator[Change]:
        for flag, enabling_call, disabling_call in _LIBRARIES:
            modules = [module for _, module in model.submodules() if vars(module).get(flag) is True]
            if not modules or not model.has_gradients_enabled:
                continue
            line = f"{model.label}.{disabling_call}"
            recipes = (
                (SourceEdit("set_argument", name=flag, code="False", old_value="(?!False).*"),),
                # Newer versions of transformers give the argument of TrainingArguments this name.
                (SourceEdit("set_argument", name="activation_checkpointing", code="False", old_value="(?!False).*"),),
                (SourceEdit("remove_call", callee=enabling_call),),
                *(model.line_recipes(line) if hasattr(model.model, disabling_call.partition("(")[0]) else ()),
            )
            offer = _offer(model.key, f"Call `{line}` before the loop.", recipes, model.user_site)
            yield Change(offer, functools.partial(_clear_flags, modules, flag))

    def _call_directly(self, undo: ExitStack) -> None:
        def call_function(function: Any, *arguments: Any, **keywords: Any) -> Any:
            return function(
                *arguments, **{name: value for name, value in keywords.items() if name not in _OWN_KEYWORDS}
            )

        replace_function(undo, sys.modules[_MODULE], "checkpoint", call_function)


def _offer(
    owner: str, instruction: str, recipes: tuple[tuple[SourceEdit, ...], ...], where: SourceSite | None
) -> ChangeOffer:
    return ChangeOffer(
        key=f"checkpointing_off:{owner}",
        change="checkpointing_off",
        title="gradient checkpointing off",
        causes=("checkpointing",),
        instruction=instruction,
        recipes=recipes,
        where=where,
    )


def _clear_flags(modules: list[Any], flag: str, undo: ExitStack) -> None:
    for module in modules:
        replace(undo, module, flag, False)
