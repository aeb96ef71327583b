"""Copying to the GPU without blocking, where the user's code uploads, and from pinned memory if that gains more.

Only pageable tensors and a DataLoader's batches are copied so. CUDA takes its own copy of the former before the call
returns, and the latter are fresh. So the program cannot overwrite a tensor while its copy is under way.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from ..batches import intercept_batches
from ..messages import ChangeOffer, SourceEdit, SourceSite
from ..observation import ObservedStep
from ..recording import OutputRecording
from ..replacing import replace
from ..sites import direct_site
from ..state import named_tensors
from .change import Change, ChangeFinder

_METHODS = ("to", "cuda")
_CALLEE = r"\.(to|cuda)"


class UploadCall(NamedTuple):
    """A call of `to` or `cuda` in the user's code, with the arguments that it was first seen with."""

    site: SourceSite
    method: Callable[..., Any]
    tensor: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    can_pin: bool
    """False inside a model's call, where torch.compile would fail at `pin_memory()`."""


class UploadFinder(ChangeFinder):
    def __init__(self, step: ObservedStep) -> None:
        super().__init__(step)
        self._uploads: dict[tuple[Any, int], UploadCall | None] = {}
        """Each call by its code and instruction. None for one that has done anything but a blocking upload."""
        self._batch_addresses: set[int] = set()
        self._blocked_ns = 0
        """The host's time in the uploads of the watched step, with its waits for the work before them."""

    def watch(self, undo: ExitStack) -> None:
        if self.torch.cuda.is_initialized():
            intercept_batches(undo, self._note_batch)
            for name in _METHODS:
                replace(undo, self.torch.Tensor, name, self._noting(getattr(self.torch.Tensor, name)))

    def _note_batch(self, iterator: Any, next_batch: Callable[[Any], Any]) -> Any:
        batch = next_batch(iterator)
        tensors = [tensor for _, tensor in named_tensors(self.torch, batch, "") if tensor.layout == self.torch.strided]
        self._batch_addresses.update(tensor.untyped_storage().data_ptr() for tensor in tensors)
        return batch

    def _noting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def note_copy(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
            start_ns = time.perf_counter_ns()
            result = method(tensor, *arguments, **keywords)
            call_ns = time.perf_counter_ns() - start_ns
            if site := direct_site():
                caller = sys._getframe(1)
                key = (caller.f_code, caller.f_lasti)
                if result.is_cuda and not keywords.get("non_blocking") and self._is_safe_source(tensor):
                    can_pin = not self.step.hooks.events.depth
                    self._uploads.setdefault(key, UploadCall(site, method, tensor, arguments, keywords, can_pin))
                    self._blocked_ns += call_ns
                else:
                    self._uploads[key] = None
            return result

        return note_copy

    def _is_safe_source(self, tensor: Any) -> bool:
        if tensor.device.type != "cpu" or tensor.layout != self.torch.strided or tensor.requires_grad:
            return False
        return not tensor.is_pinned() or tensor.untyped_storage().data_ptr() in self._batch_addresses

    def changes(self) -> Iterator[Change]:
        uploads = {key: upload for key, upload in self._uploads.items() if upload}
        sites = [upload.site for upload in uploads.values()]
        if not sites:
            return
        non_blocking = tuple(SourceEdit("set_argument", site, _CALLEE, "non_blocking", "True") for site in sites)
        offer = ChangeOffer(
            key="non_blocking_uploads",
            change="non_blocking_uploads",
            title="non-blocking uploads",
            causes=("host_copy", "exposed_copy", "host_sync"),
            instruction="Upload each batch with `batch.to(device, non_blocking=True)`.",
            recipes=(non_blocking,),
            where=sites[0],
            most_saving_ns=self._blocked_ns,
            rivals="uploads",
        )
        yield NonBlockingUploads(self.step, offer, uploads, pins=False)
        pinning = [SourceEdit("pin_receiver", upload.site, _CALLEE) for upload in uploads.values() if upload.can_pin]
        if not pinning:
            return
        offer = offer._replace(
            key="pinned_uploads",
            change="pinned_uploads",
            title="pinned, non-blocking uploads",
            instruction="Upload each batch with `batch.pin_memory().to(device, non_blocking=True)`.",
            recipes=((*pinning, *non_blocking),),
            remark="`pin_memory()` raises an error on a machine with no GPU.",
        )
        yield NonBlockingUploads(self.step, offer, uploads, pins=True)


class NonBlockingUploads(Change):
    """It is checked by making each upload from a copy of its tensor, which is overwritten right after the call."""

    checks_itself = True

    def __init__(
        self, step: ObservedStep, offer: ChangeOffer, uploads: dict[tuple[Any, int], UploadCall], *, pins: bool
    ) -> None:
        super().__init__(offer)
        self._step = step
        self._uploads = uploads
        self._pins = pins
        self._is_on = False

    def switch_on(self, undo: ExitStack, choice: dict[str, int] | None) -> None:
        tensor_class = self._step.torch.Tensor
        replace(undo, self, "_is_on", True)
        for name in _METHODS:
            replace(undo, tensor_class, name, self._at_the_sites(getattr(tensor_class, name)))

    def record(self, recording: OutputRecording) -> None:
        for number, upload in enumerate(self._uploads.values()):
            source = upload.tensor.clone()
            if self._is_on:
                result = self._upload(upload, source, upload.arguments, upload.keywords)
            else:
                result = upload.method(source, *upload.arguments, **upload.keywords)
            source.zero_()
            recording.add(f"upload {number}, on line {upload.site.line},", "result", result)

    def _at_the_sites(self, method: Callable[..., Any]) -> Callable[..., Any]:
        is_compiling = self._step.hooks.events.is_compiling

        def copy(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
            if not is_compiling():
                caller = sys._getframe(1)
                if upload := self._uploads.get((caller.f_code, caller.f_lasti)):
                    return self._upload(upload, tensor, arguments, keywords)
            return method(tensor, *arguments, **keywords)

        return copy

    def _upload(self, upload: UploadCall, tensor: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self._pins and upload.can_pin:
            tensor = tensor.pin_memory()
        return upload.method(tensor, *arguments, **{**keywords, "non_blocking": True})
