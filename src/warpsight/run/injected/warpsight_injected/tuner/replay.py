"""Making a model's call again from the same inputs, weights and random state, and recording what it computes."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from ..agent.hooks import HookedCall
from .observation import ObservedModel
from .recording import MOST_PARAMETER_VALUES, OutputRecording
from .state import RandomState, copy_inputs, named_tensors, outer_tensors, save_module, save_outer_variables

_LEAST_VALUES_FOR_NORMS = 32
"""A smaller output, such as a loss, is compared value by value. A judgement."""
_MOST_SCORES = 1 << 15
"""How many of `generate`'s scores are recorded for each token. A judgement."""


class CallReplay:
    """One call of the program's, which is made once for each side of a check. The program's state is left as it was."""

    def __init__(
        self, torch: Any, observed: ObservedModel, call: HookedCall, proceed: Callable[[HookedCall], Any]
    ) -> None:
        self._torch = torch
        self._observed = observed
        self._call = call
        self._proceed = proceed
        self._tokens: list[Any] = []
        """For `generate`, the tokens of each position, as the first side chose them."""
        self._name = observed.label
        if observed.kind == "module" and not torch.is_grad_enabled():
            self._name += " (without gradients)"

    def record(self, recording: OutputRecording, *, with_gradients: bool, without_dropout: bool) -> None:
        """Make the call, and record its outputs, what it writes, and its gradients if the program computes any."""
        torch, model = self._torch, self._call.model
        arguments, keywords = copy_inputs(torch, (self._call.arguments, self._call.keywords))
        inputs = list(named_tensors(torch, (*arguments, keywords), "argument"))
        with ExitStack() as undo:
            undo.callback(RandomState(torch).restore)
            undo.callback(torch.clear_autocast_cache)  # it may hold weights in the layout of this side
            if self._observed.kind == "function":
                state = save_outer_variables(torch, undo, model)
                leaves = [(name, tensor) for name, tensor in state if tensor.is_leaf]
            else:
                state, leaves = save_module(undo, model), list(model.named_parameters())
                if without_dropout:
                    _switch_dropout_off(torch, model)
            leaves = [(name, tensor) for name, tensor in (*leaves, *inputs) if tensor.requires_grad]
            for _, tensor in leaves:
                undo.callback(setattr, tensor, "grad", tensor.grad)
                tensor.grad = None
            versions = [_version(tensor) for _, tensor in (*state, *inputs)]

            if self._observed.kind == "generate":
                self._record_generation(recording, HookedCall(model, arguments, keywords))
                return
            result = self._proceed(HookedCall(model, arguments, keywords))
            self._record_result(recording, result)
            if self._observed.kind == "function":
                # A method may bind its object's attributes to new tensors.
                arguments_now = named_tensors(torch, (*arguments, keywords), "argument")
                written = [*outer_tensors(torch, model), *arguments_now]
            else:
                # Batch norm's kernels write its running statistics without telling autograd.
                pairs = zip((*state, *inputs), versions)  # noqa: B905
                written = [pair for pair, version in pairs if "running_" in pair[0] or _version(pair[1]) != version]
            for name, tensor in written:
                self._add(recording, f"{name} after {self._name}", tensor)
            if with_gradients:
                self._differentiate(result)
            for name, tensor in leaves:
                if tensor.grad is not None:
                    recording.add(f"{self._name}: {name}.grad", "gradient", tensor.grad, MOST_PARAMETER_VALUES)

    def _record_result(self, recording: OutputRecording, result: Any) -> None:
        name = f"the output of {self._name}"
        if isinstance(result, (int, float)):
            recording.add(name, "result", self._torch.tensor(result))
        for path, tensor in named_tensors(self._torch, result, name):
            self._add(recording, path, tensor)

    @staticmethod
    def _add(recording: OutputRecording, name: str, tensor: Any) -> None:
        is_large = tensor.is_floating_point() and tensor.numel() >= _LEAST_VALUES_FOR_NORMS
        recording.add(name, "activation" if is_large else "result", tensor)

    def _differentiate(self, result: Any) -> None:
        """Run the backward pass: from the loss if the model gives one, and else from random weights on all outputs."""
        torch = self._torch
        if isinstance(result, Mapping) and torch.is_tensor(result.get("loss")):
            result = result["loss"]
        outputs = [tensor for _, tensor in named_tensors(torch, result, "") if tensor.requires_grad]
        if not outputs:
            return
        weights = []
        for number, output in enumerate(outputs):
            generator = torch.Generator(output.device).manual_seed(number)
            # Their mean is not zero, so that a sum over the batch does not cancel down to its rounding errors.
            weight = 0.5 + torch.randn(output.shape, generator=generator, device=output.device)
            weights.append(weight.to(output.dtype) if output.dim() else torch.ones_like(output))
        with torch.autocast(outputs[0].device.type, enabled=False):
            torch.autograd.backward(outputs, weights)

    def _record_generation(self, recording: OutputRecording, call: HookedCall) -> None:
        """Record the scores of each position, with every side held to the same tokens.

        Left alone, two sides part at the first near tie, and nothing after it can be compared.
        """
        torch = self._torch
        keywords = {name: value for name, value in call.keywords.items() if name != "streamer"}
        config = keywords.get("generation_config") or call.model.generation_config
        if (keywords.get("num_beams") or config.num_beams or 1) > 1:
            result = self._proceed(call._replace(keywords=keywords))
            recording.add(f"the tokens of {self._name}", "result", getattr(result, "sequences", result))
            return
        scores: list[Any] = []

        def hold_to_tokens(_tokens_so_far: Any, next_scores: Any) -> Any:
            position = len(scores)
            scores.append(next_scores.reshape(-1)[:: next_scores.numel() // _MOST_SCORES | 1].clone())
            if position == len(self._tokens):
                self._tokens.append(next_scores.argmax(-1, keepdim=True))
            return torch.full_like(next_scores, -float("inf")).scatter_(-1, self._tokens[position], 0.0)

        processors = importlib.import_module("transformers").LogitsProcessorList
        keywords["logits_processor"] = processors([*(keywords.get("logits_processor") or ()), hold_to_tokens])
        self._proceed(call._replace(keywords=keywords))
        recording.add(f"the scores of {self._name}.generate", "activation", torch.stack(scores))


def _version(tensor: Any) -> int:
    """How often a tensor has been written in place. Tensors of inference mode keep no count."""
    return 0 if tensor.is_inference() else int(tensor._version)


def _switch_dropout_off(torch: Any, model: Any) -> None:
    """Put the modules in evaluation mode, but for those whose training mode does something other than draw numbers."""
    keeps_mode = (torch.nn.modules.batchnorm._NormBase, torch.nn.RNNBase)
    for module in model.modules():
        # transformers checkpoints a layer only in training mode, and the memory may depend on that.
        if not isinstance(module, keeps_mode) and not vars(module).get("gradient_checkpointing"):
            module.training = False
