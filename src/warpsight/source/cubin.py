"""What is worth keeping of a cubin, and where its functions lay in memory during a launch."""

from __future__ import annotations

import posixpath
from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from warpsight.errors import ReadError
from warpsight.model import LaunchRecord, Module
from warpsight.source.cache import Cache
from warpsight.source.elf import Elf
from warpsight.source.linetable import Frame, LineTable, Rows
from warpsight.source.updates import earlier_records

_NO_ROWS = Rows([], [])


class Cubin:
    """A module's functions, line table and source files, without its code. Making one never raises."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.damage: str | None = None
        """Why some of it cannot be read, as a clause."""
        self.functions: Mapping[str, tuple[int, int]] = {}
        self.addresses: Mapping[str, int] = {}
        self._files: Mapping[str, str] = {}
        self._table = LineTable(b"", {})
        self._rows = Cache[Rows](64)
        self._texts = Cache[list[str] | None](64)
        try:
            content = module.load()
            self.addresses, self._files = content.functions, content.files
            if content.cubin:
                elf = Elf(content.cubin)
                self.functions = elf.functions()
                self._table = LineTable(elf.read(".debug_line"), elf.relocations(".debug_line"))
            elif earlier := next(iter(earlier_records(module)), None):
                whole = _cubins.get(earlier.key, partial(Cubin, earlier))
                self.__dict__.update(whole.__dict__, addresses={**whole.addresses, **content.functions})
                self._files = {**whole._files, **content.files}
        except ReadError as error:
            self.damage = str(error).rstrip(".")

    def rows(self, section: int) -> Rows:
        """The lines of one code section."""
        return self._rows.get(section, lambda: self._decode(section))

    def source(self, path: str) -> list[str] | None:
        """The lines of a file, where the report embeds it."""
        return self._texts.get(path, lambda: self._find(path))

    def source_size(self, path: str) -> int | None:
        """The size in bytes that a file had when it was compiled, once lines that name it have been read."""
        return self._table.sizes.get(path) or None

    def _decode(self, section: int) -> Rows:
        try:
            return self._table.rows(section)
        except ReadError as error:
            self.damage = str(error)
            return _NO_ROWS

    def _find(self, path: str) -> list[str] | None:
        text = self._files.get(path)
        if text is None:
            wanted = _normal(path)
            texts = {text for name, text in self._files.items() if f"/{_normal(name)}".endswith(f"/{wanted}")}
            text = texts.pop() if len(texts) == 1 else None
        return split_lines(text) if text else None


class Function(NamedTuple):
    """A code section at its address."""

    name: str
    start: int
    size: int
    section: int
    cubin: Cubin


class Layout:
    """The functions of one launch's cubins whose addresses are known."""

    def __init__(self, launch: LaunchRecord) -> None:
        self.cubins = [_cubins.get(module.key, partial(Cubin, module)) for module in launch.details.modules()]
        self.kernel: Function | None = None
        by_start = {}
        for cubin in self.cubins:
            for name, start in cubin.addresses.items():
                if start and name in cubin.functions:
                    section, size = cubin.functions[name]
                    by_start[start] = Function(name, start, size, section, cubin)
            if launch.kind == "kernel" and (kernel := _kernel(launch, cubin)):
                self.kernel = kernel
        if kernel := self.kernel:
            # What the launch says of itself wins: another context may have loaded the same cubin elsewhere.
            by_start = {at: one for at, one in by_start.items() if not 0 <= at - kernel.start < kernel.size}
            by_start[kernel.start] = kernel
        self._starts = sorted(by_start)
        self.functions = [by_start[start] for start in self._starts]

    def function_at(self, address: int) -> Function | None:
        position = bisect_right(self._starts, address)
        function = self.functions[position - 1] if position else None
        return function if function and address < function.start + function.size else None

    def frame_at(self, address: int) -> Frame | None:
        function = self.function_at(address)
        return function.cubin.rows(function.section).at(address - function.start) if function else None

    def source(self, path: str) -> list[str] | None:
        return next(filter(None, (cubin.source(path) for cubin in self.cubins)), None)


_cubins = Cache[Cubin](16)
layout_of = lru_cache(maxsize=8)(Layout)


def split_lines(text: str) -> list[str]:
    """Lines as a compiler counts them: a form feed does not end one."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n")


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/")


def _kernel(launch: LaunchRecord, cubin: Cubin) -> Function | None:
    name = launch.mangled or launch.name
    if name not in cubin.functions:
        return None
    section, size = cubin.functions[name]
    try:
        start = _first(launch, "launch__function_pcs", values=True)
        start = start or cubin.addresses.get(name) or _first(launch, "inst_executed", values=False)
    except ReadError:
        start = cubin.addresses.get(name)
    return Function(name, start, size, section, cubin) if start else None


def _first(launch: LaunchRecord, metric: str, *, values: bool) -> int | None:
    instances = launch.metrics.instances(metric)
    column = () if instances is None else instances.values if values else instances.ids
    return column[0] if column and isinstance(column[0], int) else None
