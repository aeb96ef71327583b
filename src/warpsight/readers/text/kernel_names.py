"""The bare name of a function, from the name that ncu printed."""

from __future__ import annotations

import re

_UNNAMED = re.compile(r"\(anonymous namespace\)|`anonymous namespace'|->|<?unnamed>")
_BRACKET = re.compile(r"([<>()])")
_MANGLED_START = re.compile(r"_ZN?L?")
_LENGTH = re.compile(r"L?([1-9]\d{0,3})")


def function_name(printed: str) -> str:
    """`gemm` for `void ns::gemm<float>(float *)` and for `_ZN2ns4gemmIfEEvPf`. A signature may be cut short."""
    if start := _MANGLED_START.match(printed):
        return _from_mangled(printed, start.end(), nested="N" in start[0]) or printed
    if not printed.startswith("void ") and not any(mark in printed for mark in ("(", "::")):
        return printed.partition("<")[0] or printed if printed.endswith(">") else printed
    depth, outside = 0, []
    for piece in _BRACKET.split(_UNNAMED.sub("", printed)):
        if piece == "(" and depth == 0:
            break
        if piece in ("<", "(", ">", ")"):
            depth = max(0, depth + (1 if piece in "<(" else -1))
        elif depth == 0:
            outside.append(piece)
    words = "".join(outside).replace("::", " ").split()
    return words[-1] if words else printed


def _from_mangled(name: str, position: int, *, nested: bool) -> str:
    last = ""
    while (found := _LENGTH.match(name, position)) and (nested or not last):
        position = found.end() + int(found[1])
        last = name[found.end() : position]
    return last
