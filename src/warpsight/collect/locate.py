"""Finding ncu, and asking it short questions."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from warpsight.errors import ProfilingError

VARIABLES = ("WARPSIGHT_NCU", "NCU", "NCU_PATH")
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
INSTALL_FOLDERS = (
    "/usr/local/cuda/bin",
    "/opt/nvidia/nsight-compute/*",
    "/usr/local/NVIDIA-Nsight-Compute*",
    "/usr/local/cuda-*/bin",
    "/opt/cuda/bin",
    "/opt/cuda/nsight_compute",
    "/opt/nvidia/hpc_sdk/*/*/compilers/bin",
    "/usr/lib/nsight-compute",
    "C:/Program Files/NVIDIA Corporation/Nsight Compute*",
)
_PATIENCE_S = 120


class Ncu(NamedTuple):
    path: str
    version: tuple[int, ...]
    """Empty when it does not say."""
    found_by: str

    def __str__(self) -> str:
        return f"ncu {'.'.join(map(str, self.version))}".rstrip()


def find_ncu(given: str | os.PathLike[str] | None = None) -> Ncu:
    """The ncu that was named, else the one in the environment, on PATH, or in the usual install folders."""
    path, found_by = _search(given)
    version = re.search(r"Version (\d+)\.(\d+)\.(\d+)", ask(path, "--version"))
    return Ncu(path, tuple(map(int, version.groups())) if version else (), found_by)


def ask(program: str, *arguments: str) -> str:
    """All that a short command prints."""
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_PATIENCE_S,
            check=False,
        )
    except OSError as error:
        raise ProfilingError(f"Cannot start {program}: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise ProfilingError(f"{program} gave no answer in {_PATIENCE_S} s. The GPU driver may be stuck.") from error
    return done.stdout.decode("utf-8", "replace")


def _search(given: str | os.PathLike[str] | None) -> tuple[str, str]:
    named = [(os.fspath(given or ""), "the ncu option"), *((os.environ.get(name, ""), name) for name in VARIABLES)]
    for place, source in named:
        if place:
            place = os.path.expanduser(place)
            if path := _inside(place) or shutil.which(place):
                return _executable(path), source
            raise ProfilingError(f"ncu was not found at {place}, which {source} names. Correct or remove it.")
    if path := shutil.which("ncu"):
        return _executable(path), "PATH"
    for folder in _usual_folders():
        if path := _inside(folder):
            return _executable(path), "its install folder"
    raise ProfilingError(
        "ncu was not found on PATH or in the usual install folders. Install Nsight Compute "
        "(https://developer.nvidia.com/nsight-compute; it is also part of the CUDA Toolkit), "
        "or give its path with --ncu or WARPSIGHT_NCU."
    )


def _usual_folders() -> Iterator[str]:
    yield from filter(None, map(os.environ.get, _TOOLKIT_VARIABLES))
    yield sys.prefix
    for pattern in INSTALL_FOLDERS:
        yield from sorted(glob.glob(pattern), key=lambda name: list(map(int, re.findall(r"\d+", name))), reverse=True)


def _inside(folder: str) -> str | None:
    return shutil.which("ncu", path=os.pathsep.join((folder, os.path.join(folder, "bin"))))


def _executable(path: str) -> str:
    """On Windows `ncu` is a batch file, whose shell would read the `^` and `|` of a kernel pattern."""
    if path.lower().endswith(".bat"):
        beside = os.path.join(glob.escape(os.path.dirname(path)), "target", "windows-*", "ncu.exe")
        path = next(iter(glob.glob(beside)), path)
    return os.path.abspath(path)
