"""What a guarded program may really write, and the experiment trackers that are switched off for it."""

from __future__ import annotations

import getpass
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress

from warpsight.run.guard.launcher import is_inside

WRITABLE_VARIABLE = "WARPSIGHT_WRITABLE"
"""Further files and folders that are really written, separated as in PATH."""

# Caches of compilers and of downloads: the variable that moves each, and where it is otherwise.
_CACHES = {
    "CUDA_CACHE_PATH": "~/.nv",
    "TORCH_EXTENSIONS_DIR": "{cache}/torch_extensions",
    "PYTORCH_KERNEL_CACHE_PATH": "{cache}/torch/kernels",
    "CUPY_CACHE_DIR": "~/.cupy",
    "NUMBA_CACHE_DIR": "{cache}/numba",
    "JAX_COMPILATION_CACHE_DIR": "",
    "CUTE_DSL_CACHE_DIR": "{temporary}/{user}/cutlass_python_cache",
    "TILELANG_CACHE_DIR": "~/.tilelang",
    "VLLM_CACHE_ROOT": "{cache}/vllm",
    "FLASHINFER_CACHE_DIR": "{cache}/flashinfer",
    "CCACHE_DIR": "{cache}/ccache",
    "HF_HUB_CACHE": "{huggingface}/hub",
    "HF_MODULES_CACHE": "{huggingface}/modules",
}
# Through these, the runs of ncu on one machine take turns. The name changed in 2025.
_NCU_LOCKS = ("{temporary}/nsight-compute-lock", "{temporary}/nvidia/nsight_compute")
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_START_ONLINE": "0",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "MLFLOW_RUN_ID": "",
}


def triton_cache(environment: Mapping[str, str] = os.environ) -> str:
    """The folder in which Triton keeps compiled kernels and the results of autotuning."""
    home = environment.get("TRITON_HOME") or os.path.expanduser("~")
    return environment.get("TRITON_CACHE_DIR") or os.path.join(home, ".triton", "cache")


def inductor_cache(environment: Mapping[str, str] = os.environ) -> str:
    """The folder in which torch.compile keeps its code."""
    name = re.sub(r'[\\/:*?"<>|]', "_", _user_name())
    return environment.get("TORCHINDUCTOR_CACHE_DIR") or os.path.join(tempfile.gettempdir(), f"torchinductor_{name}")


def writable_paths(environment: Mapping[str, str]) -> list[str]:
    """The caches that exist, and what the user has exempted, as real paths."""
    # A second run must find the kernels that the first chose, so these are made if they are missing.
    for folder in (triton_cache(environment), inductor_cache(environment), inductor_cache({})):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    # A variable may point a cache at the project or the home folder, which must not lose their guard by that.
    precious = (os.path.realpath(os.curdir), os.path.realpath(os.path.expanduser("~")), tempfile.gettempdir())
    caches = [
        path
        for path in map(os.path.realpath, _cache_paths(environment))
        if not any(is_inside(folder, path) for folder in precious)
    ]
    exempted = [os.path.realpath(path) for path in environment.get(WRITABLE_VARIABLE, "").split(os.pathsep) if path]
    return [path for path in (*caches, *exempted) if os.path.exists(path) and "\n" not in path]


def trackers_off(environment: Mapping[str, str], scratch: str) -> dict[str, str]:
    """The variables that keep a run from being reported to an experiment tracker's server."""
    variables = dict(_TRACKERS_OFF)
    if environment.get("MLFLOW_TRACKING_URI"):  # MLflow has no switch, so it gets a store that is thrown away
        variables["MLFLOW_TRACKING_URI"] = f"sqlite:///{os.path.join(scratch, 'mlflow.db')}"
    return variables


def _cache_paths(environment: Mapping[str, str]) -> Iterator[str]:
    cache = environment.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    places = {
        "cache": cache,
        "huggingface": environment.get("HF_HOME") or os.path.join(cache, "huggingface"),
        "temporary": tempfile.gettempdir(),
        "user": _user_name(),
    }
    yield triton_cache(environment)
    yield inductor_cache(environment)
    yield inductor_cache({})  # its precompiled headers stay here when the variable moves the rest
    for variable, usual in _CACHES.items():
        if path := environment.get(variable) or usual.format(**places):
            yield os.path.expanduser(path)
    for lock in _NCU_LOCKS:
        yield lock.format(**places)


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name; PyTorch then uses the number
        return f"uid_{os.getuid()}"
