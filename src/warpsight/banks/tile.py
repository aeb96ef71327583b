"""A tile of shared memory: its element type, and where each element lies."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

from warpsight.banks.expression import constant
from warpsight.banks.layout import Layout, is_layout, offset_of, parse_layout, pointer_bytes
from warpsight.errors import UsageError

_LARGEST_BYTES = 1 << 24
_SCALARS = {
    1: "char uchar bool byte fp8 e4m3 e5m2",
    2: "short ushort half bf16 bfloat16",
    4: "int uint unsigned float tf32 tfloat32",
    8: "long ulong longlong ulonglong size double",
}
_BYTES = {name: size for size, names in _SCALARS.items() for name in names.split()}
_QUALIFIERS = re.compile(r"(?:__align__|alignas)\s*\([^()]*\)|\b(?:__shared__|extern|static|volatile|const)\b|;")
_DECLARATION = re.compile(r"([\w:. ]*?) ?((?:\[[^\[\]]+\] ?)+)")


class Tile:
    """An array in shared memory, taken to start in bank 0.

    `description` is a C declaration (`"float tile[32][33]"`), a row-major shape (`(32, 33)`), or a CuTe layout as
    CuTe prints it (`"Sw<3,3,3> o (8,64):(64,1)"`). The last two need `dtype`: a type's name, or its size in bytes.
    `defines` gives values to the names in a declaration.
    """

    def __init__(
        self,
        description: str | Sequence[int],
        dtype: str | int | None = None,
        *,
        defines: Mapping[str, int] | None = None,
    ) -> None:
        self.name = "tile"
        self.is_array = not (isinstance(description, str) and is_layout(description))
        """Whether it is a C array. A single index runs along a C array's rows, and down a CuTe layout's columns."""
        shape: Sequence[int] = ()
        if not isinstance(description, str):
            shape = description
        elif self.is_array:
            declared, self.name, shape = _parse_declaration(description, defines or {})
            dtype = _agreed(declared, dtype)
        else:
            dtype = _agreed(pointer_bytes(description), dtype)
        if dtype is None:
            raise UsageError("The tile needs an element type: 'float tile[32][32]', or --dtype half beside a layout.")
        self.element_bytes = element_bytes(dtype)
        self.dtype = dtype if isinstance(dtype, str) else "uint4" if dtype == 16 else f"uint{8 * dtype}_t"
        self.layout = _row_major(shape) if self.is_array else parse_layout(str(description), self.element_bytes)
        if max(self.bytes, self.layout.size) > _LARGEST_BYTES:
            raise UsageError(f"{self} is far larger than any GPU's shared memory.")
        self.shape = tuple(mode.size for mode in self.layout.modes)
        self._leaves = [mode.leaves for mode in self.layout.modes]
        self._flat = [(self.layout.size, 1)] if self.is_array else self.layout.leaves

    def __str__(self) -> str:
        if self.is_array:
            return f"{self.dtype} {self.name}" + "".join(f"[{extent}]" for extent, _ in self.layout.leaves)
        return f"{self.dtype} {self.layout}"

    def __repr__(self) -> str:
        return f"<Tile {self}>"

    @property
    def is_floating(self) -> bool:
        return bool(re.search(r"float|double|half|\bb?fp?\d", self.dtype.lower()))

    @property
    def bytes(self) -> int:
        return self.layout.span * self.element_bytes

    def offset(self, index: Sequence[int]) -> int | None:
        """The offset in elements before any swizzle, for one index or one for each dimension; None outside."""
        if len(index) == len(self.shape):
            if all(0 <= at < extent for at, extent in zip(index, self.shape, strict=True)):
                return self.layout.offset + sum(map(offset_of, self._leaves, index))
        elif len(index) != 1:
            raise UsageError(f"{self} takes {len(self.shape)} indices or a single flat one, not {len(index)}.")
        elif 0 <= index[0] < math.prod(self.shape):
            return self.layout.offset + offset_of(self._flat, index[0])
        return None


def element_bytes(dtype: str | int) -> int:
    """The size of a type as CUDA, CUTLASS, Triton or PyTorch names it."""
    size = dtype if isinstance(dtype, int) else _size_of(dtype)
    if size not in (1, 2, 4, 8, 16):
        raise UsageError(
            f"{dtype!r} is not an element type of 1, 2, 4, 8 or 16 bytes. "
            "Name one such as float, half, double, int8 or float4, or give the bits, as in b64."
        )
    return size


def _size_of(dtype: str) -> int | None:
    name = re.split(r"::|\.", dtype.strip().lower())[-1]
    name = re.sub(r"^(?:un)?signed +|^_*(?:nv_)?|_t$| int$| ", "", name)
    if re.match(r"(?:float8_?|fp8_?|f8|float_)e\dm\d", name):
        return 1
    if name in _BYTES:
        return _BYTES[name]
    if sized := re.fullmatch(r"(?:u?int|float|fp|complex|[fiusb])(8|16|32|64|128)", name):
        return int(sized[1]) // 8
    return _BYTES[name[:-1]] * int(name[-1]) if name[:-1] in _BYTES and name[-1] in "124" else None


def _agreed(own: str | int | None, given: str | int | None) -> str | int | None:
    if own is not None and given is not None and element_bytes(own) != element_bytes(given):
        raise UsageError(f"The tile's elements have {element_bytes(own)} bytes, which does not fit the type {given}.")
    return own if given is None else given


def _parse_declaration(text: str, defines: Mapping[str, int]) -> tuple[str | None, str, list[int]]:
    cleaned = " ".join(_QUALIFIERS.sub(" ", text[:2000]).split())
    if bare := re.fullmatch(r"\(?(\d+(?: ?[x,] ?\d+)*)\)?", cleaned):
        return None, "tile", [constant(extent, {}) for extent in re.split("[x,]", bare[1])]
    declaration = _DECLARATION.fullmatch(cleaned)
    if not declaration:
        raise UsageError(
            f"Cannot read the tile {text[:200]!r}. Give a declaration such as 'float tile[32][32]', "
            "a shape such as 32x32, or a CuTe layout."
        )
    shape = [
        constant(extent, defines) for part in re.findall(r"\[(.*?)\]", declaration[2]) for extent in part.split(",")
    ]
    if _size_of(declaration[1]):
        return declaration[1], "tile", shape
    dtype, _, name = declaration[1].rpartition(" ")
    return dtype or None, name or "tile", shape


def _row_major(shape: Sequence[int]) -> Layout:
    if not shape or not all(isinstance(extent, int) and extent > 0 for extent in shape):
        raise UsageError(f"A tile's extents must be whole numbers above zero, not {tuple(shape)}.")
    return Layout(tuple(shape), tuple(math.prod(shape[at + 1 :]) for at in range(len(shape))))
