"""Measuring the tensors that Triton kernels are given, which shows whether a kernel reads them more than once."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

_LOWEST_POINTER = 1 << 32
"""A larger integer may be the address of a buffer, whose size is not known."""


class TritonArguments:
    """Watches the launches of the kernels that are defined by now, until `stop`."""

    def __init__(self, torch: Any) -> None:
        self.bytes: dict[str, int | None] = {}
        """The `argument_bytes` of a `LiveRun`."""
        self._torch = torch
        self._hooks = ExitStack()
        kernel_class = getattr(sys.modules.get("triton.runtime.jit"), "JITFunction", None)
        if kernel_class is None:
            return
        # Triton has a hook for the arguments of each kernel, and no list of its kernels.
        for kernel in gc.get_referrers(kernel_class):
            # Inductor strips its own kernels of their functions, and launches them without these hooks.
            if type(kernel) is kernel_class and hasattr(kernel, "pre_run_hooks") and getattr(kernel, "fn", None):
                hook = functools.partial(self._note_launch, kernel.fn.__name__)
                kernel.pre_run_hooks.append(hook)
                self._hooks.callback(kernel.pre_run_hooks.remove, hook)

    def stop(self) -> None:
        """Remove the hooks."""
        self._hooks.close()

    def _note_launch(self, kernel_name: str, /, *arguments: Any, **keywords: Any) -> None:
        sizes: dict[int, int] = {}
        most = self.bytes.get(kernel_name, 0)
        if most is not None and self._add_storages((*arguments, *keywords.values()), sizes):
            self.bytes[kernel_name] = max(most, sum(sizes.values()))
        else:
            self.bytes[kernel_name] = None

    def _add_storages(self, values: Iterable[Any], sizes: dict[int, int]) -> bool:
        """Put the size of each tensor's storage under its address. Returns False if some buffer's size is unknown."""
        for value in values:
            value = getattr(value, "base", value)  # a TMA descriptor, or a tensor that is read as another type
            if type(value) in (self._torch.Tensor, self._torch.nn.Parameter):
                storage = value.untyped_storage()
                sizes[storage.data_ptr()] = storage.nbytes()
            elif isinstance(value, (tuple, list)):
                if not self._add_storages(value, sizes):
                    return False
            elif hasattr(value, "data_ptr") or (isinstance(value, int) and value >= _LOWEST_POINTER):
                return False
        return True
