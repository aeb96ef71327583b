"""What is in a report?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from warpsight.api.launch import Launch, record_of
from warpsight.api.report import Report, StrPath, load, records_of
from warpsight.model import LaunchRecord

if TYPE_CHECKING:
    from warpsight.panels import Panels
    from warpsight.panels.listing import Listing


def list_launches(report: Report | StrPath) -> Listing:
    """Each launch with its grid, block and duration, and the devices and versions of the run."""
    from warpsight.panels.listing import listing

    return listing(_records(report))


def show(what: Report | Launch | StrPath, *sections: str) -> Panels:
    """Panels of each launch, all by default; or any of ncu's sections, by its identifier.

    The panels are `launch`, `sol`, `compute`, `memory`, `occupancy`, `scheduler`, `rules` and `session`.
    """
    from warpsight.panels import panels

    return panels(_records(what), sections)


def _records(what: Report | Launch | StrPath) -> list[LaunchRecord]:
    if isinstance(what, Launch):
        return [record_of(what)]
    return records_of(what if isinstance(what, Report) else load(what))
