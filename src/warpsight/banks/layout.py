"""CuTe's layouts and swizzles: what they compute, and their printed form."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from warpsight.errors import UsageError

Nested: TypeAlias = "int | tuple[Nested, ...]"

_INT = r"\s*_?(-?\d{1,9})\s*"
_SWIZZLE = re.compile(rf"(?:cute::)?(?:Swizzle|Sw|S)\s*<{_INT},{_INT},{_INT}>(?:\s*\{{\}})?")
_POINTER = re.compile(r"_?(?:smem_)?ptr\[(\d{1,3})b\](?:\([^()]*\))?")
_TYPE = re.compile(r"Layout\s*<\s*(Shape\s*<.*>)\s*,\s*(Stride\s*<.*>)\s*>", re.DOTALL)
_LONGEST = 2000
_DEEPEST = 8
_WIDEST_BIT = 30
EXAMPLE = "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)"


class Swizzle(NamedTuple):
    """CuTe's `Swizzle<B,M,S>`: XOR the `bits` bits at position `base` with those `shift` places higher."""

    bits: int
    base: int
    shift: int

    def __call__(self, offset: int) -> int:
        mask = (1 << self.bits) - 1 << self.base
        if self.shift < 0:
            return offset ^ (offset & mask) << -self.shift
        return offset ^ offset >> self.shift & mask

    def __str__(self) -> str:
        return f"Swizzle<{self.bits},{self.base},{self.shift}>"


class Layout(NamedTuple):
    """A map from coordinates to element offsets: strides first, then `offset`, then each swizzle in turn."""

    shape: Nested
    stride: Nested
    swizzles: tuple[Swizzle, ...] = ()
    offset: int = 0

    @property
    def leaves(self) -> list[tuple[int, int]]:
        """Each extent with its stride, in the order in which a flat index runs through them."""
        return list(zip(flatten(self.shape), flatten(self.stride), strict=True))

    @property
    def modes(self) -> list[Layout]:
        """One plain layout for each top-level dimension."""
        if isinstance(self.shape, int) or isinstance(self.stride, int):
            return [Layout(self.shape, self.stride)]
        return [Layout(shape, stride) for shape, stride in zip(self.shape, self.stride, strict=True)]

    @property
    def size(self) -> int:
        return math.prod(flatten(self.shape))

    @property
    def span(self) -> int:
        """One more than the largest offset before swizzling."""
        return self.offset + 1 + sum((extent - 1) * stride for extent, stride in self.leaves)

    def swizzled(self, offset: int) -> int:
        for swizzle in self.swizzles:
            offset = swizzle(offset)
        return offset

    def __str__(self) -> str:
        swizzles = "".join(f"Sw<{bits},{base},{shift}> o " for bits, base, shift in reversed(self.swizzles))
        offset = f"_{self.offset} o " if swizzles or self.offset else ""
        return f"{swizzles}{offset}{_printed(self.shape)}:{_printed(self.stride)}"

    def as_cpp(self) -> str:
        """An expression that builds this layout in CuTe C++."""
        text = f"Layout<{_typed(self.shape, 'Shape')}, {_typed(self.stride, 'Stride')}>{{}}"
        for swizzle in self.swizzles:
            text = f"composition({swizzle}{{}}, {text})"
        return text


def offset_of(leaves: Sequence[tuple[int, int]], index: int) -> int:
    """A flat index as an offset. The first leaf runs fastest, as in CuTe."""
    offset = 0
    for extent, stride in leaves:
        index, coordinate = divmod(index, extent)
        offset += coordinate * stride
    return offset


def flatten(nested: Nested) -> Iterator[int]:
    if isinstance(nested, int):
        yield nested
    else:
        for item in nested:
            yield from flatten(item)


def is_layout(text: str) -> bool:
    """Whether `text` is meant as a CuTe layout, and not as C."""
    return bool(_SWIZZLE.match(text.strip()) or _TYPE.search(text)) or (
        ":" in text.replace("::", "") and "?" not in text
    )


def pointer_bytes(text: str) -> int | None:
    """The element size that a printed tensor names, as in `smem_ptr[16b]`."""
    pointer = _POINTER.search(text)
    return int(pointer[1]) // 8 or None if pointer else None


def parse_layout(text: str, element_bytes: int) -> Layout:
    """A layout as CuTe C++ or the CuTe DSL prints it, or as its C++ type.

    A swizzle beside a pointer, as in `Sw<3,4,3> o smem_ptr[16b](unset) o …`, acts on bytes; the result's acts on
    elements.
    """

    def refuse(why: str) -> UsageError:
        return UsageError(f"Cannot read the layout {text[:200]!r}: {why}. A layout looks like {EXAMPLE}.")

    if len(text) > _LONGEST:
        raise refuse("it is too long")
    swizzles = [Swizzle(*map(int, numbers)) for numbers in _SWIZZLE.findall(text)][::-1]
    if any(
        min(bits, base) < 0 or abs(shift) < bits or base + abs(shift) > _WIDEST_BIT for bits, base, shift in swizzles
    ):
        raise refuse("Swizzle<B,M,S> needs B and M of 0 or more, |S| of at least B, and its bits within an address")
    swizzles = [swizzle for swizzle in swizzles if swizzle.bits]
    if _POINTER.search(text):
        scale = element_bytes.bit_length() - 1
        if any(swizzle.base < scale for swizzle in swizzles):
            raise refuse("its swizzle would split an element")
        swizzles = [swizzle._replace(base=swizzle.base - scale) for swizzle in swizzles]
    rest = _POINTER.sub("", _SWIZZLE.sub("", text)).replace("cute::", "")
    if typed := _TYPE.search(rest):
        rest = re.sub(r"(?:Int|C)\s*<\s*(\d+)\s*>", r"\1", f"{typed[1]}:{typed[2]}")
        rest = re.sub(r"(?:Shape|Stride)\s*<", "(", rest).replace(">", ")")
    *offsets, plain = [part for part in re.split(r"o|∘", re.sub(r"[\s_]", "", rest)) if part] or [""]
    halves = [_nested(half) for half in plain.split(":")]
    if len(halves) != 2 or halves[0] is None or halves[1] is None:
        raise refuse("expected SHAPE:STRIDE, both made of whole numbers that are not negative")
    if not all(re.fullmatch(r"[0-9]{1,9}", offset) for offset in offsets):
        raise refuse("only swizzles, a pointer and an offset may come before SHAPE:STRIDE")
    if not _congruent(halves[0], halves[1]) or 0 in flatten(halves[0]):
        raise refuse("the shape and the stride must be nested alike, and no extent may be 0")
    return Layout(halves[0], halves[1], tuple(swizzles), sum(map(int, offsets)))


def _nested(text: str) -> Nested | None:
    stack: list[list[Nested]] = [[]]
    for token in re.findall(r"[0-9]+|.", text):
        if token == "(" and len(stack) <= _DEEPEST:
            stack.append([])
        elif token == ")" and len(stack) > 1 and stack[-1]:
            closed = tuple(stack.pop())
            stack[-1].append(closed)
        elif re.fullmatch(r"[0-9]{1,9}", token):
            stack[-1].append(int(token))
        elif token != ",":
            return None
    return stack[0][0] if len(stack) == len(stack[0]) == 1 else None


def _congruent(one: Nested, other: Nested) -> bool:
    if isinstance(one, int) or isinstance(other, int):
        return isinstance(one, int) and isinstance(other, int)
    return len(one) == len(other) and all(map(_congruent, one, other))


def _printed(nested: Nested) -> str:
    return f"_{nested}" if isinstance(nested, int) else f"({','.join(map(_printed, nested))})"


def _typed(nested: Nested, kind: str) -> str:
    if isinstance(nested, int):
        # CuTe has short names for the powers of two, but not for every number.
        return f"_{nested}" if nested & nested - 1 == 0 and nested <= 4096 else f"Int<{nested}>"
    return f"{kind}<{','.join(_typed(item, kind) for item in nested)}>"
