"""Why a GPU kernel is slow, on which line, what the fix is worth, and when to stop."""

from warpsight.api.launch import Launch
from warpsight.api.report import Report, load
from warpsight.errors import MissingDataError, ProfilingError, ReadError, UsageError, WarpsightError
from warpsight.version import __version__

__all__ = [
    "Launch",
    "MissingDataError",
    "ProfilingError",
    "ReadError",
    "Report",
    "UsageError",
    "WarpsightError",
    "__version__",
    "load",
]
