"""The three ways to keep a program's writes aside, the strongest first. Each leaves them in a scratch folder."""

from __future__ import annotations

import os
import stat
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import ClassVar

from warpsight.run import injected
from warpsight.run.c_compiler import shared_library
from warpsight.run.guard import exemptions
from warpsight.run.guard.changes import FileChange, files_under
from warpsight.run.guard.launcher import SHARED_MEMORY, is_inside, landlock_covers_working_folder, mounts
from warpsight.run.injected.warpsight_injected.mirror import LISTING, Intent, Mirror
from warpsight.support.cleanup import scratch_folder

_PRELOAD_SOURCES = tuple(
    os.path.join(os.path.dirname(__file__), name) for name in ("mirror.c", "programs.c", "interpose.c", "starting.c")
)


class Mechanism(ABC):
    """One run's copy-on-write view of the file system. `resources` holds what must last as long as `scratch` does."""

    name: ClassVar[str]
    description: ClassVar[str]

    def __init__(self, scratch: str, resources: ExitStack) -> None:
        self.scratch = scratch

    @staticmethod
    @abstractmethod
    def obstacle() -> str | None:
        """What this machine plainly lacks for the mechanism, or None if it is worth a trial."""

    @abstractmethod
    def plan(self, environment: Mapping[str, str], writable: Sequence[str]) -> dict[str, object]:
        """What `launcher.py` needs besides the command: its environment, its overlays and the writable paths."""

    @abstractmethod
    def changes(self) -> Iterator[FileChange]:
        """The files that the program wrote or deleted."""

    @abstractmethod
    def written_copy(self, path: str) -> str | None:
        """Where the program's own version of the file or folder `path` is, or None if it has none."""


class Overlay(Mechanism):
    """The kernel's overlay file system on every writable mount, in a mount namespace of the program's own.

    A user namespace would offer this without privileges, but takes away the right to read the GPU's counters, and
    cannot copy a folder that belongs to another user, such as those that lead to a cluster's scratch space.
    """

    name = "overlay"
    description = "a copy-on-write overlay keeps a program's writes aside"

    def __init__(self, scratch: str, resources: ExitStack) -> None:
        super().__init__(scratch, resources)
        self._layers: dict[str, str] = {}
        for number, mount in enumerate(mounts()):
            if not mount.is_read_only and os.path.isdir(mount.path):
                # Shared memory must stay in memory, or a DataLoader's batches would go through the disk.
                home = resources.enter_context(scratch_folder(mount.path)) if mount.path == SHARED_MEMORY else scratch
                self._layers[mount.path] = os.path.join(home, f"layer{number}")

    @staticmethod
    def obstacle() -> str | None:
        return None if sys.platform == "linux" and os.geteuid() == 0 else "an overlay needs root on Linux"

    def plan(self, environment: Mapping[str, str], writable: Sequence[str]) -> dict[str, object]:
        root = os.path.join(self.scratch, "root")
        os.makedirs(root, exist_ok=True)
        return {"environment": dict(environment), "root": root, "layers": self._layers, "writable": list(writable)}

    def changes(self) -> Iterator[FileChange]:
        for mount, layer in self._layers.items():
            upper = os.path.join(layer, "upper")
            for copy in files_under(upper):
                path = os.path.join(mount, os.path.relpath(copy, upper))
                yield FileChange(path, None if _is_whiteout(copy) else copy)

    def written_copy(self, path: str) -> str | None:
        path = os.path.realpath(path)
        holders = [mount for mount in self._layers if is_inside(path, mount)]
        if not holders:
            return None
        mount = max(holders, key=len)
        copy = os.path.join(self._layers[mount], "upper", os.path.relpath(path, mount))
        return copy if os.path.exists(copy) and not _is_whiteout(copy) else None


class _Mirrored(Mechanism):
    """The program's calls are sent to a mirror (`warpsight_injected.mirror`), and Landlock refuses any others."""

    def __init__(self, scratch: str, resources: ExitStack) -> None:
        super().__init__(scratch, resources)
        self._root = os.path.join(scratch, "mirror")
        self._mirror = Mirror(self._root, ())
        self._started = time.time()
        os.mkdir(self._root)
        with suppress(OSError):
            for name in os.listdir(SHARED_MEMORY):  # a folder in the mirror marks what was there before the run
                os.makedirs(f"{self._root}{SHARED_MEMORY}/{name}")

    def plan(self, environment: Mapping[str, str], writable: Sequence[str]) -> dict[str, object]:
        variables = {
            **environment,
            "WARPSIGHT_MIRROR": self._root,
            "WARPSIGHT_MIRROR_WRITABLE": "\n".join(writable),
            "PYTHONPATH": injected.python_path(environment),
        }
        return {"environment": variables, "layers": {}, "writable": [self._root, *writable]}

    def changes(self) -> Iterator[FileChange]:
        for parent, subfolders, _ in os.walk(self._root):
            if os.path.basename(LISTING) in subfolders:
                yield from self._changes_in(parent[len(self._root) :] or "/", parent + LISTING)
            subfolders[:] = [name for name in subfolders if not f"/{name}".startswith(LISTING)]

    def written_copy(self, path: str) -> str | None:
        copy = self._mirror.locate(path, Intent.READ, os.getcwd())
        return copy if is_inside(copy, self._root) and os.path.exists(copy) else None

    def _changes_in(self, folder: str, listing: str) -> Iterator[FileChange]:
        for copy in files_under(listing):
            path = os.path.join(folder, os.path.relpath(copy, listing))
            original = self._mirror.original_of(copy)
            if original is None:
                yield FileChange(path, copy)
            elif original != path:  # it was renamed
                yield FileChange(path, None)
        with suppress(OSError):
            for name in set(os.listdir(folder)) - set(os.listdir(listing)):
                path = os.path.join(folder, name)
                if os.lstat(path).st_ctime < self._started:  # else another program has made it since
                    yield FileChange(path, None)


class PreloadedLibrary(_Mirrored):
    """A library of ours in front of the C library, which serves every program that is linked dynamically."""

    name = "preload"
    description = "a preloaded library keeps a program's writes aside"

    @staticmethod
    def obstacle() -> str | None:
        if sys.platform != "linux" or shared_library(_PRELOAD_SOURCES) is None:
            return "the preloaded library needs a C compiler on Linux"
        return None

    def plan(self, environment: Mapping[str, str], writable: Sequence[str]) -> dict[str, object]:
        library = str(shared_library(_PRELOAD_SOURCES))
        # The user's own libraries stay first, where an allocator or a sanitizer expects to be.
        preloaded = f"{environment['LD_PRELOAD']}:{library}" if environment.get("LD_PRELOAD") else library
        variables = {"LD_PRELOAD": preloaded, "WARPSIGHT_PRELOAD": library}
        if not landlock_covers_working_folder():
            variables["WARPSIGHT_MIRROR_NO_LANDLOCK"] = "1"
        return super().plan({**environment, **variables}, writable)


class PythonWrappers(_Mirrored):
    """Wrappers around Python's file functions. All other writes fail, so this is only safe with Landlock."""

    name = "python"
    description = "Python code's writes are kept aside, and native code's are refused"

    @staticmethod
    def obstacle() -> str | None:
        if landlock_covers_working_folder():
            return None
        return f"Python's wrappers need Landlock, of Linux 5.13 or later, and a working folder outside {SHARED_MEMORY}"

    def plan(self, environment: Mapping[str, str], writable: Sequence[str]) -> dict[str, object]:
        # Native tools, such as ptxas and ncu, need a temporary folder that they can really write.
        temporary = os.path.join(self.scratch, "tmp")
        os.makedirs(temporary, exist_ok=True)
        variables = {"TMPDIR": temporary, "TORCHINDUCTOR_CACHE_DIR": exemptions.inductor_cache(environment)}
        return super().plan({**environment, **variables}, [*writable, temporary])


MECHANISMS: tuple[type[Mechanism], ...] = (Overlay, PreloadedLibrary, PythonWrappers)


def _is_whiteout(path: str) -> bool:
    """Whether this entry of an overlay's upper folder marks a deleted file."""
    return stat.S_ISCHR(os.lstat(path).st_mode)
