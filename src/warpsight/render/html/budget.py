"""How much detail a page may hold. Launches draw on it in order of importance."""

from __future__ import annotations

from dataclasses import dataclass

_MB = 1_000_000
_PACKED_CELL = 2.5
"""About how many bytes a cell of a noisy timeline takes."""
_MOST_CELLS = 400_000


@dataclass
class Allowance:
    """What is left for one kind of detail: launches, which bound the time taken, and packed bytes."""

    launches: int
    size: float
    refused: int = 0

    def ask(self, is_launch: bool = True) -> bool:
        """Whether one more launch, or pair of them, may have it."""
        granted = self.launches > 0 and self.size > 0
        self.launches -= granted
        self.refused += is_launch and not granted
        return granted

    def spend(self, packed: str) -> str:
        self.size -= len(packed)
        return packed


@dataclass(frozen=True)
class Budget:
    pictures: Allowance
    metrics: Allowance
    source: Allowance
    timeline: Allowance
    in_notebook: bool = False

    def cells(self, launches: int) -> int:
        """How many cells each timeline may have, on a page of this many launches."""
        sharers = max(min(launches, self.timeline.launches), 1)
        return min(int(self.timeline.size / _PACKED_CELL / sharers), _MOST_CELLS)

    def left_out(self) -> dict[str, int]:
        """The number of launches that went without, by kind of detail."""
        kinds = {
            "charts": self.pictures,
            "metric tables": self.metrics,
            "source and SASS": self.source,
            "timelines": self.timeline,
        }
        return {name: allowance.refused for name, allowance in kinds.items() if allowance.refused}


def for_file() -> Budget:
    return Budget(Allowance(200, 0.8 * _MB), Allowance(200, 1.5 * _MB), Allowance(24, _MB), Allowance(24, 1.5 * _MB))


def for_notebook() -> Budget:
    """A notebook draws a result each time that it is shown, and stores every drawing."""
    sizes = (Allowance(24, _MB / 8), Allowance(8, _MB / 4), Allowance(3, _MB / 4), Allowance(3, _MB / 2))
    return Budget(*sizes, in_notebook=True)
