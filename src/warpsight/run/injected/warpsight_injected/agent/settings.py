"""Reading what a trace cannot show. The keys are the fields of `warpsight.model.live.LiveRun`."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from .cuda import devices_in_use
from .frames import USER, owner_of, short_path
from .hooks import HookedCall, LoaderRecord

_WATCHED_CALLS = 16
_FRAMEWORK_FILES = {
    "trainer": "transformers/trainer.py",
    "lightning": "/loops/",
    "generate": "transformers/generation/",
    "transformers": "transformers/models/",
}
# How the user's code makes each setting.
_SETTING_PATTERNS = {
    "anomaly_detection": r"detect_anomaly\s*(\((?!False)|=\s*True)",
    "cuda_launch_blocking": r"CUDA_LAUNCH_BLOCKING",
    "cudnn_benchmark": r"cudnn\.benchmark\s*=|\bbenchmark\s*=\s*True",
    "matmul_precision": r"set_float32_matmul_precision\(|matmul\.allow_tf32\s*=",
    "gradient_checkpointing": (
        r"grad(ient)?_checkpointing(_enable\(|\((?!False)|\s*=\s*True)|\bcheckpoint(_sequential)?\("
    ),
    "kv_cache": r"use_cache\s*=",
    "padding": r"padding\s*=\s*['\"]max_length|pad_to_max_length",
}


class SettingsReader:
    """Watches the program's calls of its models while it is clocked, without waiting for the GPU, and reports after."""

    def __init__(self, torch: Any, other_gpu_loads: Mapping[str, float]) -> None:
        self._torch = torch
        self._other_gpu_loads = other_gpu_loads
        self._sampled_files: set[str] = set()
        self._saw_anomaly_mode = False
        self._model: Any = None
        self._shapes: dict[int, deque[tuple[Any, ...]]] = {}
        """For each model, the shapes of the tensors in its latest calls."""
        self._shapes_in_step: set[tuple[Any, ...]] = set()
        self._shapes_by_step: deque[frozenset[tuple[Any, ...]]] = deque(maxlen=_WATCHED_CALLS)
        """For each of the latest steps, the shapes with which it called its models. One step may use several."""
        self._masks: deque[Any] = deque(maxlen=_WATCHED_CALLS)
        self._was_given_cache = False
        self._generate_keywords: dict[str, Any] | None = None

    def note_stack(self, stack: list[str]) -> None:
        """Take note of the files in a sample of the main thread's stack."""
        self._sampled_files.update(stack)

    def note_event(self, kind: str, call: HookedCall | None) -> None:
        """Take note of an event's settings and inputs."""
        self._saw_anomaly_mode = self._saw_anomaly_mode or self._torch.is_anomaly_enabled()
        if call is None:
            return
        inputs = dict(call.keywords)
        for position, argument in enumerate(call.arguments):
            inputs.update(argument if isinstance(argument, Mapping) else {str(position): argument})
        tensors = [value for value in inputs.values() if isinstance(value, self._torch.Tensor) and not value.is_nested]
        shapes = self._shapes.setdefault(id(call.model), deque(maxlen=_WATCHED_CALLS))
        shapes.append(tuple(tuple(tensor.shape) for tensor in tensors))
        self._shapes_in_step.add(shapes[-1])
        mask = inputs.get("attention_mask")
        if isinstance(mask, self._torch.Tensor) and mask.dim() == 2:
            self._masks.append(mask)
        self._was_given_cache = self._was_given_cache or inputs.get("past_key_values") is not None
        if kind == "generate":
            names = ("use_cache", "cache_implementation", "generation_config")
            self._generate_keywords = {name: inputs[name] for name in names if inputs.get(name) is not None}
        if kind == "generate" or self._model is None:
            self._model = call.model

    def begin_steps(self) -> None:
        """Take note that the first whole step begins."""
        self._shapes_by_step.clear()
        self._shapes_in_step.clear()

    def end_step(self) -> None:
        """Take note of the boundary between two steps."""
        self._shapes_by_step.append(frozenset(self._shapes_in_step))
        self._shapes_in_step.clear()

    def read(self, loader_waits_s: Mapping[LoaderRecord, float]) -> dict[str, Any]:
        """The facts so far. `loader_waits_s` is each DataLoader's mean wait in a clocked step."""
        facts: dict[str, Any] = {
            "anomaly_detection": self._saw_anomaly_mode,
            "cuda_launch_blocking": os.environ.get("CUDA_LAUNCH_BLOCKING", "0") not in ("0", ""),
            "loaders": [{**loader.facts, "wait_ns": wait_s * 1e9} for loader, wait_s in loader_waits_s.items()],
        }
        readers = (
            self._switches,
            self._frameworks,
            self._checkpointing,
            self._cache,
            self._padding,
            self._memory,
            self._other_load,
        )
        for read_facts in readers:
            with suppress(Exception):  # a fact that this version of a library hides stays unknown
                facts.update(read_facts())
        if self._shapes:
            facts["shapes_vary"] = len(set(self._shapes_by_step)) > 1
        facts["set_at"] = _setting_lines()
        return facts

    def _switches(self) -> dict[str, Any]:
        return {
            "cudnn_benchmark": bool(self._torch.backends.cudnn.benchmark),
            "matmul_precision": self._torch.get_float32_matmul_precision(),
        }

    def _frameworks(self) -> dict[str, Any]:
        files = list(self._sampled_files)
        names = [name for name, part in _FRAMEWORK_FILES.items() if any(part in file for file in files)]
        if "lightning" in names and not any("lightning" in file for file in files):
            names.remove("lightning")
        return {"frameworks": names}

    def _checkpointing(self) -> dict[str, Any]:
        if any("torch/utils/checkpoint.py" in file for file in list(self._sampled_files)):
            return {"gradient_checkpointing": True}
        flags = [
            module.gradient_checkpointing
            for module in self._model.modules()
            if "gradient_checkpointing" in vars(module)
        ]
        return {"gradient_checkpointing": any(flags) and self._model.training} if flags else {}

    def _cache(self) -> dict[str, Any]:
        if self._generate_keywords is not None:
            config = self._generate_keywords.get("generation_config", self._model.generation_config)
            uses_cache = self._generate_keywords.get("use_cache", config.use_cache)
            implementation = self._generate_keywords.get("cache_implementation", config.cache_implementation)
            return {"kv_cache": uses_cache is not False, "static_cache": "static" in (implementation or "")}
        if self._was_given_cache:
            return {"kv_cache": True}
        lengths = [shapes[0][-1] for shapes in self._shapes[id(self._model)]]
        growths = sum(later == earlier + 1 for earlier, later in zip(lengths, lengths[1:]))  # noqa: B905, RUF007
        generates_by_hand = self._model.can_generate() and 2 * growths > len(lengths)
        return {"kv_cache": False} if generates_by_hand else {}

    def _padding(self) -> dict[str, Any]:
        positions = used = up_to_longest = 0
        for mask in self._masks:
            lengths = (mask.cpu() != 0).sum(dim=1)
            positions += mask.numel()
            used += int(lengths.sum())
            up_to_longest += int(lengths.max()) * len(lengths)
        length = max(mask.shape[1] for mask in self._masks)
        return {
            "padding": {
                "share": 1 - used / positions,
                "beyond_longest": 1 - up_to_longest / positions,
                "length": length,
            }
        }

    def _memory(self) -> dict[str, Any]:
        cuda = self._torch.cuda
        if not cuda.is_initialized():
            return {}
        free, total = cuda.mem_get_info()
        sizes = {"peak_allocated": cuda.max_memory_allocated(), "reserved": cuda.memory_reserved()}
        return {"memory": {"total": total, "free": free, **sizes}}

    def _other_load(self) -> dict[str, Any]:
        """The highest load among the GPUs in use. Their numbers differ from nvidia-smi's, and their UUIDs do not."""
        uuids = [str(self._torch.cuda.get_device_properties(device).uuid) for device in devices_in_use(self._torch)]
        loads = [self._other_gpu_loads[uuid] for uuid in uuids if uuid in self._other_gpu_loads]
        return {"other_gpu_load": max(loads, default=None)}


def _setting_lines() -> dict[str, dict[str, object]]:
    """The line of each setting that the user's loaded files make in just one place. Of several, any may be unused."""
    lines = list(_user_lines())
    set_at: dict[str, dict[str, object]] = {}
    for name, pattern in _SETTING_PATTERNS.items():
        matches = [
            {"file": short_path(path), "line": number} for path, number, code in lines if re.search(pattern, code)
        ]
        if len(matches) == 1:
            set_at[name] = matches[0]
    return set_at


def _user_lines() -> Iterator[tuple[str, int, str]]:
    """The file, number and text of each line in the user's modules, without its comment."""
    paths = {vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType}
    for path in paths:
        if isinstance(path, str) and path.endswith(".py") and owner_of(path) == USER:
            for number, line in enumerate(linecache.getlines(path), 1):
                yield path, number, line.partition("#")[0]
