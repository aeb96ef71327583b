"""Letting float32 matrix products use TF32 on the tensor cores, which changes the numerics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack

from ..messages import ChangeOffer, SourceEdit
from ..precision import products_use_tf32
from .change import Change, ChangeFinder

_LINE = 'torch.set_float32_matmul_precision("high")'
_FIRST_CAPABILITY = (8, 0)
"""Ampere brought TF32."""
_LEAST_FLOAT32_SHARE = 0.005
"""Of the values that matrix products give. Below it the model computes in 16 bits, but for the likes of rotary
embeddings. A judgement."""


class TF32Finder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        torch = self.torch
        if not any(model.device_type == "cuda" and "float32" in model.dtypes for model in self.step.models):
            return
        if torch.cuda.get_device_capability() < _FIRST_CAPABILITY or products_use_tf32(torch):
            return
        if not self._may_multiply_in_float32():
            return
        setter = "set_float32_matmul_precision"
        offer = ChangeOffer(
            key="tf32",
            change="tf32",
            title="TF32",
            causes=("tensor_cores_unused",),
            instruction=f"Call `{_LINE}` before the loop.",
            recipes=(
                (SourceEdit("set_argument", None, setter, "precision", '"high"', position=0, old_value=".highest."),),
                (SourceEdit("set_target", callee=r"matmul\.allow_tf32", code="True"),),
                self.step.setting_recipe(_LINE),
            ),
            is_long_shot=self._mostly_convolves(),
            changes_numerics=True,
        )
        yield Change(offer, self._allow_tf32)

    def _may_multiply_in_float32(self) -> bool:
        """A product can hide in another operator. Where none is seen, any is taken to have the model's precision."""
        outputs = sum((model.product_outputs for model in self.step.models), Counter())
        if outputs:
            return outputs["float32"] >= _LEAST_FLOAT32_SHARE * sum(outputs.values())
        return any(model.dtypes.isdisjoint(("float16", "bfloat16")) for model in self.step.models)

    def _mostly_convolves(self) -> bool:
        """Convolutions use TF32 by default."""
        models = self.step.models
        products = sum(sum(model.product_outputs.values()) for model in models)
        return sum(model.convolution_outputs for model in models) > products

    def _allow_tf32(self, undo: ExitStack) -> None:
        self.torch.set_float32_matmul_precision("high")
        undo.callback(self.torch.set_float32_matmul_precision, "highest")
