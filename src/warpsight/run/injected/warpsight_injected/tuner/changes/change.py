"""What each kind of change provides."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack

from ..messages import ChangeOffer
from ..observation import ObservedStep
from ..recording import OutputRecording

_OTHER_MASKS = "The same seed gives other random numbers than before, such as dropout masks."


class Change:
    """One change of the running program. By default it is checked by replaying the calls of the program's models."""

    checks_itself = False
    """Whether `record` shows what it could alter, in the place of that replay."""
    must_repeat: str | None = None
    """If the old side has to give the very same twice, a sentence on what it means when it does not."""
    difference: str | None = None
    """A sentence on a difference that `prepare_check` has seen, and that the recordings would not show."""

    def __init__(
        self, offer: ChangeOffer, apply: Callable[[ExitStack], object] | None = None, *, redraws_dropout: bool = False
    ) -> None:
        """`apply` switches it on, and leaves in its argument what switches it off again.

        `redraws_dropout` says that the same seed gives other dropout masks with it, so that it is checked without them.
        """
        self.offer = offer._replace(remark=_OTHER_MASKS) if redraws_dropout else offer
        self.redraws_dropout = redraws_dropout
        self._apply = apply

    def switch_on(self, undo: ExitStack, choice: dict[str, int] | None) -> None:
        """Make the change until `undo` is closed. `choice` is what `search` found, perhaps in an earlier run."""
        if self._apply:
            self._apply(undo)

    def search(self) -> Generator[None, None, ChangeOffer]:
        """Find its best values, yielding for each step that this takes, and return the offer that has them."""
        raise NotImplementedError

    def prepare_check(self) -> Iterator[None]:
        """Gather the inputs for `record`, yielding for each step that this takes."""
        yield from ()

    def record(self, recording: OutputRecording) -> None:
        """Compute from those inputs, with whichever changes are on, and record the results."""
        raise NotImplementedError


class ChangeFinder:
    """Finds the changes of one kind that apply to a program."""

    def __init__(self, step: ObservedStep) -> None:
        self.step = step
        self.torch = step.torch

    def watch(self, undo: ExitStack) -> None:
        """Hook what must be seen during one step, until `undo` is closed."""

    def changes(self) -> Iterator[Change]:
        """The changes that apply, after that step."""
        raise NotImplementedError
