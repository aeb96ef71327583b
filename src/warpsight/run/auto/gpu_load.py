"""Asking how busy other processes keep the machine's GPUs, before the examined program adds its own work."""

from __future__ import annotations

import re
import shutil
import time

from warpsight.model.live import SHARED_GPU_LOAD
from warpsight.support.child import run_tool, time_limit

_LOAD_LINE = re.compile(r"^GPU-([0-9a-f-]+), (\d+)\s*$", re.MULTILINE)
_SAMPLE_PERIOD_S = 1.0
"""The longest period over which NVML's documentation says that a GPU's utilization is sampled."""
_ANSWER_LIMIT_S = 10.0
"""nvidia-smi can hang on one broken GPU while the others work. A judgement."""


def other_gpu_loads() -> dict[str, float]:
    """By each GPU's UUID, the share of the time in which it runs kernels now.

    A GPU that does not tell, as under MIG, is left out. So are all of them where there is no nvidia-smi.
    """
    loads = _sample_loads()
    if max(loads.values(), default=0) < SHARED_GPU_LOAD:
        return loads
    # The first sample may still hold the work of a program that has just ended.
    time.sleep(_SAMPLE_PERIOD_S)
    return _sample_loads()


def _sample_loads() -> dict[str, float]:
    program = shutil.which("nvidia-smi")
    if program is None:
        return {}
    command = [program, "--query-gpu=uuid,utilization.gpu", "--format=csv,noheader,nounits"]
    table = run_tool(command, time_limit(_ANSWER_LIMIT_S)).stdout
    return {uuid: int(percent) / 100 for uuid, percent in _LOAD_LINE.findall(table)}
