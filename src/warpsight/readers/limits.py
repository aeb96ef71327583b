"""Sizes beyond which input is refused, before any memory is set aside for it. All are far above real use."""

MESSAGE_BYTES = 1 << 30
"""One message of a binary report: a result or a cubin. The largest seen is 16 MB."""

UNPACKED_BYTES = 32 << 30
"""A packed report, once unpacked."""

STREAM_BYTES = 32 << 30
"""Standard input or a pipe. All but the first few megabytes wait in a temporary file."""

TEXT_BYTES = 1 << 30
"""A CSV file or a log. The raw page of a launch with `--set full` takes about 15 kB as CSV and 300 kB as text."""

LINE_BYTES = 128 << 20
"""One line of text. A raw CSV row with every instance value can take tens of megabytes."""
