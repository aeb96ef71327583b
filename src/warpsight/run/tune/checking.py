"""Whether a change computes the same, by `verify`'s rules, from what the tuner has recorded."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from warpsight.run.injected.warpsight_injected.tuner.messages import RecordedField
from warpsight.run.tune.paused_run import Reply
from warpsight.run.verify.agreement import OutputComparison
from warpsight.run.verify.records import CallRecord, OutputField, Role
from warpsight.run.verify.results import Agreement
from warpsight.run.verify.tolerances import TOLERANCES
from warpsight.run.verify.values import HostValue, is_identical

_SEVERITY = ("differ", "not checked", "agree")


def judge_outputs(replies: Sequence[Reply], *, changes_numerics: bool) -> Agreement:
    """The worst of the ranks' comparisons, from their replies to the command `check`."""
    agreements = [_compare_sides(reply, changes_numerics) for reply in replies]
    return min(agreements, key=lambda agreement: _SEVERITY.index(agreement.status))


def _compare_sides(reply: Reply, changes_numerics: bool) -> Agreement:
    """A model that computes in 16 bits often returns float32, so the type that it computes in sets the tolerance."""
    old, new, old_again = map(_read_record, reply["sides"])
    if reply["difference"]:
        return Agreement("differ", reply["difference"])
    if not old.fields:
        return Agreement("not checked", "The step calls no model or function whose outputs could be compared.")
    if reply["must_repeat"] and not _are_identical(old, old_again):
        return Agreement("differ", reply["must_repeat"])
    narrowest_type = "bfloat16" if changes_numerics else reply["narrowest_type"]
    comparison = OutputComparison(TOLERANCES[narrowest_type] if narrowest_type else None, lambda: [old_again])
    comparison.add(old, new)
    agreement = comparison.conclusion()
    if not any(field.value is not None and field.value.data.any() for field in old.fields.values()):
        return Agreement("not checked", "All of the outputs are zero, which shows nothing.")
    return agreement


def _are_identical(first: CallRecord, second: CallRecord) -> bool:
    if first.fields.keys() != second.fields.keys():
        return False
    return all(is_identical(field.value, second.fields[name].value) for name, field in first.fields.items())


def _read_record(side: dict[str, Any]) -> CallRecord:
    fields = {}
    with np.load(side["path"], allow_pickle=False) as arrays:
        for number, field in enumerate(RecordedField(*entry) for entry in side["fields"]):
            value = HostValue(arrays[f"arr_{number}"], field.dtype)
            fields[field.name] = OutputField(cast(Role, field.role), value, rounding=field.rounding)
    os.remove(side["path"])
    return CallRecord(fields)
