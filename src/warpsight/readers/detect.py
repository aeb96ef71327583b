"""Turning paths into profiles: each input is recognised by its content, never by its extension."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from warpsight.errors import ReadError, UsageError
from warpsight.model import Profile
from warpsight.readers.binary.storage import REPORT_MAGIC, Storage
from warpsight.readers.opening import open_storage
from warpsight.readers.refusals import ForeignInput, SessionPageOnly
from warpsight.wording import plural

_SNIFFED_BYTES = 4096
_FAILURES_SHOWN = 5


def read_profiles(paths: Iterable[str], *, decimal: str | None = None) -> Iterator[Profile]:
    """One profile per file. A path may be a file, a pipe, a folder or `-` for standard input.

    A session page adds to the text named before it or, failing that, after it.
    """
    held: Profile | None = None
    page: SessionPageOnly | None = None
    for path in paths:
        try:
            is_folder = path != "-" and os.path.isdir(path)
            for profile in _read_folder(path, decimal) if is_folder else [read_profile(path, decimal=decimal)]:
                if held is not None:
                    yield held
                held = profile
        except SessionPageOnly as only:
            if page is not None:
                raise
            page = only
        if page is not None and held is not None and held.format != "ncu-rep":
            held, page = page.complete(held), None
    if page is not None:
        raise page
    if held is not None:
        yield held


def read_profile(path: str, *, decimal: str | None = None) -> Profile:
    """Read one file. `decimal` is `.` or `,` and settles the numbers of text that is ambiguous."""
    return read_storage(open_storage(path), decimal=decimal)


def read_storage(storage: Storage, *, decimal: str | None = None, fragments: bool = True) -> Profile:
    """Read bytes of any format. `fragments` admits text that has only rows, without ncu's headings."""
    if decimal not in (None, ".", ","):
        raise UsageError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    if storage.read(0, len(REPORT_MAGIC)) == REPORT_MAGIC:
        from warpsight.readers.binary.index import read_binary

        return read_binary(storage)

    from warpsight.readers.foreign import NOT_OURS, describe_binary
    from warpsight.readers.text.lines import looks_like_text
    from warpsight.readers.text.profile import read_text_profile

    start = storage.read(0, _SNIFFED_BYTES)
    if not start and (damage := storage.damage()):
        raise ReadError(f"{storage.name} cannot be unpacked: {damage}.")
    if (kind := describe_binary(start)) or not looks_like_text(start):
        raise ForeignInput(f"{storage.name} {kind or NOT_OURS}")
    return read_text_profile(storage, decimal=decimal, fragments=fragments)


def _read_folder(folder: str, decimal: str | None) -> Iterator[Profile]:
    """All ncu output below `folder`. What cannot be read becomes a warning on the last profile."""
    failures: list[str] = []
    foreign = 0
    last: Profile | None = None
    for path in _files_below(folder, failures):
        try:
            profile = read_storage(open_storage(path), decimal=decimal, fragments=False)
        except ReadError as error:
            # A file that is named as a report should have been one.
            if isinstance(error, ForeignInput) and not path.lower().endswith((".ncu-rep", ".ncu-repz")):
                foreign += 1
            else:
                failures.append(str(error))
            continue
        if last is not None:
            yield last
        last = profile
    notes = failures[:_FAILURES_SHOWN]
    if more := len(failures) - len(notes):
        notes.append(f"{folder}: {plural(more, 'more file')} could not be read.")
    if foreign:
        notes.append(f"{folder}: passed over {plural(foreign, 'file')} that ncu did not write.")
    if last is None:
        raise ReadError("\n".join([f"{folder} holds no ncu results.", *notes]))
    yield replace(last, warnings=(*last.warnings, *notes))


def _files_below(folder: str, failures: list[str]) -> Iterator[str]:
    """Regular files in name order, without hidden ones. Links to folders are not followed."""

    def note(error: OSError) -> None:
        failures.append(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)
