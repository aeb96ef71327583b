"""What changed between runs, and did it regress?"""

from __future__ import annotations

import os
from collections.abc import Iterable

from warpsight.api.launch import Launch, record_of
from warpsight.api.report import Report, StrPath, load, records_of
from warpsight.comparison.baseline import baseline_data, is_baseline, read_baseline
from warpsight.comparison.compare import compare_runs
from warpsight.comparison.conditions import assertion, prohibition, share
from warpsight.comparison.gate import gate
from warpsight.comparison.results import Comparison, Gate
from warpsight.errors import UsageError
from warpsight.files import write_output
from warpsight.model import LaunchRecord
from warpsight.render.data import plain, to_json

Run = Report | Launch | StrPath


def compare(base: Run, *others: Run, match: str = "name") -> Comparison:
    """Explain how each of `others` differs from `base`. Each is a report, one launch, or a path.

    Kernels are matched by `name`, or by `order` in their reports.
    """
    if not others:
        raise UsageError("Give at least one launch or report to compare with the baseline.")
    return compare_runs([_records(run) for run in (base, *others)], match)


def check(
    new: Run,
    *,
    baseline: Run | None = None,
    max_slowdown: float | str | None = None,
    assertions: Iterable[str] = (),
    forbid: Iterable[str] = (),
    match: str = "name",
) -> Gate:
    """Gate `new`. The result is true when everything held; a missing metric or kernel never does.

    `max_slowdown` is a share (0.05) or a percentage ("5%") over `baseline`, which may be a saved JSON baseline.
    `assertions` are such as "launch__registers_per_thread <= 128" or "bound == dram"; `forbid` names causes.
    """
    by_order = isinstance(new, Launch) and isinstance(baseline, Launch)
    base = [] if baseline is None else _records(baseline)
    return check_records(_records(new), base, max_slowdown, assertions, forbid, "order" if by_order else match)


def check_records(
    new: list[LaunchRecord],
    base: list[LaunchRecord],
    max_slowdown: float | str | None,
    assertions: Iterable[str],
    forbid: Iterable[str],
    match: str,
) -> Gate:
    conditions = [*map(assertion, _listed(assertions)), *map(prohibition, _listed(forbid))]
    if max_slowdown is None and not conditions:
        raise UsageError("There is nothing to check. Give a slowdown limit, an assertion or a forbidden cause.")
    if max_slowdown is not None and not base:
        raise UsageError("A slowdown limit needs a baseline: a second file, or two launches of one.")
    return gate(
        new, base, None if max_slowdown is None else share(max_slowdown, "The slowdown limit"), conditions, match
    )


def save_baseline(run: Run, path: StrPath) -> None:
    """Write what `check` needs of `run` as a small JSON file, fit to commit."""
    records = _records(run)
    write_output(path, to_json(plain(baseline_data(records))), inputs={record.file for record in records})


def _listed(texts: Iterable[str]) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts


def _records(run: Run) -> list[LaunchRecord]:
    if isinstance(run, Launch):
        return [record_of(run)]
    if isinstance(run, Report):
        return records_of(run)
    return read_baseline(os.fspath(run)) if is_baseline(os.fspath(run)) else records_of(load(run))
