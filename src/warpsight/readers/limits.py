"""Sizes beyond which input is refused, before any memory is set aside for it. All are far above real use."""

MESSAGE_BYTES = 1 << 30
"""One message of a binary report: a result or a cubin. The largest seen is 16 MB."""

UNPACKED_BYTES = 32 << 30
"""A packed report, once unpacked."""
