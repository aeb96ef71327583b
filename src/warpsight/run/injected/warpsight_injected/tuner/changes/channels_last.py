"""Keeping a model's convolution weights in the channels-last layout, which its activations then take as well."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..messages import ChangeOffer
from .change import Change, ChangeFinder

_IMAGE_AXES = 4
_NEEDS_CONTIGUOUS_WEIGHTS = r"safetensors|parameters_to_vector|LBFGS|\.(weight|grad|data)\.view\b"
"""What a trial may never reach, such as the saving of the trained model."""


class ChannelsLastFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        layout = self.torch.channels_last
        for model in self.step.models:
            if model.kind == "function" or "conv2d" not in model.operators:
                continue
            parameters = list(model.model.parameters())
            weights = [parameter for parameter in parameters if parameter.dim() == _IMAGE_AXES]
            has_volumes = any(parameter.dim() > _IMAGE_AXES for parameter in parameters)  # `to` would refuse those
            if has_volumes or all(weight.is_contiguous(memory_format=layout) for weight in weights):
                continue
            line = f"{model.label}.to(memory_format=torch.channels_last)"
            offer = ChangeOffer(
                key=f"channels_last:{model.key}",
                change="channels_last",
                title=f"channels_last for {model.label}",
                causes=("layout_conversion",),
                instruction=f"Call `{line}` before the loop.",
                recipes=model.line_recipes(line),
                where=model.user_site,
                obstacle=self._obstacle(),
            )
            switch_on = partial(self._switch_on, model.model, weights)
            yield Change(offer, switch_on, redraws_dropout=model.draws_random_numbers)

    def _obstacle(self) -> str | None:
        if needs_contiguous := self.step.find_in_source(_NEEDS_CONTIGUOUS_WEIGHTS):
            return f"The program uses `{needs_contiguous}`, which may refuse weights in that layout."
        return None

    def _switch_on(self, model: Any, weights: list[Any], undo: ExitStack) -> None:
        self._convert(model, weights, self.torch.channels_last)
        undo.callback(self._convert, model, weights, self.torch.contiguous_format)

    def _convert(self, model: Any, weights: list[Any], layout: Any) -> None:
        """Convert the weights with their gradients and their optimizers' state, which fused kernels need alike."""
        optimizers = list(self.step.hooks.constructions.optimizer_sites)
        for weight in weights:
            states = [value for optimizer in optimizers for value in optimizer.state.get(weight, {}).values()]
            for tensor in (weight, weight.grad, *states):
                if self.torch.is_tensor(tensor) and tensor.shape == weight.shape:
                    with self.torch.inference_mode(tensor.is_inference()):
                        tensor.data = tensor.data.to(memory_format=layout, copy=True)
        _have_guards_checked(model)


def _have_guards_checked(model: Any) -> None:
    """Make code that torch.compile has made for this model look at its parameters' strides again.

    Dynamo skips the guards of a module's parameters until the dictionary that holds them is written to.
    """
    for module in model.modules():
        for name, parameter in list(module._parameters.items()):
            module._parameters[name] = None
            module._parameters[name] = parameter
