"""What does this name mean?"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpsight.glossary import Explanation


def explain(*names: str) -> Explanation:
    """The meaning of metrics, stall reasons, causes, bounds or bank verdicts; without a name, the list of terms.

    Raises UsageError, with near matches, for a name that is none of these.
    """
    from warpsight import glossary

    return glossary.explain(*names)
