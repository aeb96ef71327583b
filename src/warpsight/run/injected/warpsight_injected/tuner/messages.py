"""What warpsight and the tuner tell each other. All of it travels as JSON, in files of the agent's folder."""

from __future__ import annotations

import os
from typing import NamedTuple

CHEAP, RESTART, COSTLY = 0, 1, 2
"""What it takes to try a change: a few steps, a new start of the program, or a compilation."""


def command_path(folder: str, number: int) -> str:
    """The file of a command, which every rank reads. Commands are numbered from 0."""
    return os.path.join(folder, f"command{number}")


def reply_path(folder: str, number: int, process: int) -> str:
    """The file of one process's reply to a command."""
    return os.path.join(folder, f"reply{number}-{process}")


class SourceSite(NamedTuple):
    """A place in the user's source: a running statement, or the call in it that is being made."""

    file: str
    """A real, absolute path."""
    line: int
    end: tuple[int, int] | None = None
    """The line, and the offset in UTF-8 bytes, at which the call ends. Python tells this from 3.11 on."""


class SourceEdit(NamedTuple):
    """One edit of the user's source."""

    action: str
    """What is done to a call, to the statement at `site`, or to the function that is defined there:

    - `set_argument` gives a call the argument `name`, or the one at `position`, with the value `code`;
    - `remove_call` removes a statement that is only a call;
    - `unwrap_block` removes a call from its `with` statement, and the statement if it has no other;
    - `call_first_argument` turns `checkpoint(block, x)` into `block(x)`, less the keywords that match `name`;
    - `pin_receiver` turns `x.to(device)` into `x.pin_memory().to(device)`;
    - `cast_result` turns `model(x)` into `model(x).float()`;
    - `cast_field` does that to a field of the result, such as `model(x).logits`, whose name matches `name`;
    - `set_target` gives the value `code` to an assignment whose target matches `callee`;
    - `add_line` puts `code` before the loop around the statement, and after any assignment to `name`;
    - `add_line_before_function` puts `code` before the definition, in the function around it;
    - `wrap_statement` puts the statement inside `with code:`;
    - `decorate` puts `@code` on the function.
    """
    site: SourceSite | None = None
    """With None, the user's files must hold just one call or assignment that matches."""
    callee: str = ".*"
    """A regular expression that the end of the called expression must match, such as `empty_cache`."""
    name: str = ""
    code: str = ""
    position: int | None = None
    old_value: str | None = None
    """A regular expression for the argument as it is written now. If it is given, the argument must be there."""
    everywhere: bool = False
    """Whether every match in the user's files is edited, where there is no `site`."""


def argument_edit(site: SourceSite | None, callee: str, name: str, code: str, *, was_given: bool) -> SourceEdit:
    """The edit that sets an argument. One that `was_given` but is not written at the call came through `**`."""
    return SourceEdit("set_argument", site, callee, name, code, old_value=".*" if was_given else None)


class ChangeOffer(NamedTuple):
    """A change that applies to the running program."""

    key: str
    """Tells it from the program's other changes. It holds no line number, so it is the same in a patched copy."""
    change: str
    """The name of its kind, such as `fused_optimizer`."""
    title: str
    causes: tuple[str, ...]
    """The causes of a program's verdict that it answers."""
    instruction: str
    """A sentence that tells a person how to make it, should no recipe fit the source."""
    recipes: tuple[tuple[SourceEdit, ...], ...] = ()
    """Ways to make it in the source, the best first. All edits of a recipe are made, or none."""
    where: SourceSite | None = None
    cost: int = CHEAP
    most_saving_ns: float | None = None
    """The most that it could save in a step, where that is known without a trial."""
    is_long_shot: bool = False
    """Whether it seldom gains in such a program, and so must not take the time of the others' trials."""
    changes_numerics: bool = False
    rivals: str | None = None
    """Of the changes that share this name, only one can be on."""
    superseded_by: str | None = None
    """The key of a rival. Once that is kept, this one is not tried."""
    includes: str | None = None
    """The key of a rival that is a part of this change. If that has failed, this one is not tried."""
    cycle: int = 1
    """Its steps repeat with this period, so a stretch of steps is a multiple of it."""
    environment: dict[str, str] | None = None
    """The variables with which the program is started anew, for a change that costs a RESTART."""
    needs_search: bool = False
    """Whether its values are still to be found, by the command `search`."""
    choice: dict[str, int] | None = None
    """The values that the search found."""
    remark: str | None = None
    """A sentence on what else it does, for whoever applies it."""
    obstacle: str | None = None
    """A sentence on why it must not be tried here, although it would apply."""


class RecordedField(NamedTuple):
    """An array in a file of recorded outputs. Its place in the list is its number in the file."""

    name: str
    role: str
    """One of the roles of `verify`'s records."""
    dtype: str
    rounding: float = 0.0
    """For a parameter's update, the absolute error that storing the parameter can cause."""
