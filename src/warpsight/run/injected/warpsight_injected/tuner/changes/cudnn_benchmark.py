"""Switching `cudnn.benchmark` on where it is off, and off where it is on.

PyTorch keeps the algorithm that it has chosen for a shape, however it was chosen. So switching the search on shows
nothing until the program is started again. Switching it off shows at once, where new shapes keep coming.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from ..messages import CHEAP, RESTART, ChangeOffer, SourceEdit
from .change import Change, ChangeFinder


class CudnnBenchmarkFinder(ChangeFinder):
    def changes(self) -> Iterator[Change]:
        cudnn = self.torch.backends.cudnn
        on_gpu = [model for model in self.step.models if model.device_type == "cuda"]
        if not any(name.startswith("conv") for model in on_gpu for name in model.operators):
            return
        wanted = not cudnn.benchmark
        if wanted and (cudnn.deterministic or self.torch.are_deterministic_algorithms_enabled()):
            return  # the user wants the same result in every run, and the search does not always choose alike
        word = "on" if wanted else "off"
        line = f"torch.backends.cudnn.benchmark = {wanted}"
        offer = ChangeOffer(
            key=f"cudnn_benchmark_{word}",
            change=f"cudnn_benchmark_{word}",
            title=f"cudnn.benchmark {word}",
            causes=() if wanted else ("recompilation",),
            instruction=f"Set `{line}` before the loop.",
            recipes=(
                (SourceEdit("set_target", callee=r"cudnn\.benchmark", code=str(wanted)),),
                self.step.setting_recipe(line),
            ),
            cost=RESTART if wanted else CHEAP,
            is_long_shot=wanted,
        )
        yield Change(offer, None if wanted else lambda undo: _set_flag(undo, cudnn, "benchmark", False))


def use_heuristics(torch: Any, undo: ExitStack) -> None:
    """Have cuDNN choose without a search. Asking for determinism keeps it from the choices that it has cached."""
    _set_flag(undo, torch.backends.cudnn, "benchmark", False)
    _set_flag(undo, torch.backends.cudnn, "deterministic", True)


def _set_flag(undo: ExitStack, cudnn: Any, name: str, value: bool) -> None:
    undo.callback(setattr, cudnn, name, getattr(cudnn, name))
    setattr(cudnn, name, value)
