"""Giving transformers' `generate` a KV cache, or a static one, with which it compiles its decoding step on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ...agent.hooks import HookedCall
from ..messages import CHEAP, COSTLY, ChangeOffer, argument_edit
from ..observation import ObservedModel
from .change import Change, ChangeFinder


class GenerationCacheFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        for model in self.step.models:
            if model.kind != "generate" or model.keywords.get("past_key_values") is not None:
                continue
            config = model.keywords.get("generation_config") or model.model.generation_config
            needed: dict[str, object] = {}
            if model.keywords.get("use_cache", config.use_cache) is False:
                needed["use_cache"] = True
                yield self._change(model, "kv_cache", "KV cache on", needed, ("no_kv_cache",), CHEAP)
            if model.keywords.get("cache_implementation", config.cache_implementation) in (None, "dynamic"):
                settings = {**needed, "cache_implementation": "static"}
                yield self._change(model, "static_cache", "static KV cache", settings, ("launch_bound",), COSTLY)

    def _change(
        self,
        model: ObservedModel,
        name: str,
        title: str,
        settings: dict[str, object],
        causes: tuple[str, ...],
        cost: int,
    ) -> Change:
        codes = {setting: repr(value).replace("'", '"') for setting, value in settings.items()}
        arguments = ", ".join(f"{setting}={code}" for setting, code in codes.items())
        at_call = tuple(
            argument_edit(model.user_site, "generate", setting, code, was_given=setting in model.keywords)
            for setting, code in codes.items()
        )
        lines = "\n".join(f"{model.label}.generation_config.{setting} = {code}" for setting, code in codes.items())
        offer = ChangeOffer(
            key=f"{name}:{model.key}",
            change=name,
            title=title,
            causes=causes,
            instruction=f"Pass `{arguments}` to `generate()`.",
            recipes=(at_call, *model.line_recipes(lines)),
            where=model.user_site,
            cost=cost,
            rivals=f"cache:{model.key}",
        )

        def generate(proceed: Callable[[HookedCall], Any], call: HookedCall) -> Any:
            return proceed(call._replace(keywords={**call.keywords, **settings}))

        return Change(offer, lambda undo: self.step.hooks.calls.wrap(undo, model.model, generate))
