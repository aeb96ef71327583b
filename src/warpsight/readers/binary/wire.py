"""The few pieces of protobuf's wire format that are needed outside a parser."""

from __future__ import annotations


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
