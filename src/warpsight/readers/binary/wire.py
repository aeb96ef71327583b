"""The few pieces of protobuf's wire format that are needed outside a parser."""

from __future__ import annotations

from collections.abc import Iterator

_FIXED_SIZES = {1: 8, 5: 4}


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value at `position` and the position after it. Raises ValueError where there is none."""
    value = 0
    for offset, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * offset
        if byte < 0x80:
            return value, position + offset + 1
    raise ValueError("unterminated varint")


def varint_field(number: int, value: int) -> bytes:
    return varint(number << 3) + varint(value)


def length_field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def fields(data: bytes) -> Iterator[tuple[int, bytes | None, bytes]]:
    """Each field as (number, its payload if it has a length, its whole encoding). Raises ValueError on damage."""
    position = 0
    while position < len(data):
        start = position
        tag, position = read_varint(data, position)
        payload = None
        if tag & 7 == 0:
            position = read_varint(data, position)[1]
        elif tag & 7 == 2:
            size, position = read_varint(data, position)
            payload = data[position : position + size]
            position += size
        elif tag & 7 in _FIXED_SIZES:
            position += _FIXED_SIZES[tag & 7]
        else:
            raise ValueError("unknown wire type")
        if position > len(data) or tag < 8:
            raise ValueError("field does not fit its message")
        yield tag >> 3, payload, data[start:position]
