"""Are the bank conflicts real, and what would fixing them be worth?"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from warpsight.diagnose import CAUSES, diagnose
from warpsight.metrics import Lookup
from warpsight.model import LaunchRecord
from warpsight.source.conflicts import BankReport, BankVerdict, Elsewhere, bank_verdict

_CAUSE = "shared_bank_conflicts"


def launch_banks(record: LaunchRecord, *, disassemble: bool = True) -> BankVerdict:
    """The verdict on one launch, with the saving that its diagnosis gives, and whatever costs more."""
    verdict = bank_verdict(Lookup(record), disassemble=disassemble)
    findings = diagnose(record).findings
    saving = next((finding.saving for finding in findings if finding.cause == _CAUSE), None)
    instead = None
    if findings and (top := findings[0]).cause != _CAUSE:
        instead = Elsewhere(top.cause, CAUSES[top.cause].title, top.saving, top.summary)
    return replace(verdict, saving=saving, instead=instead)


def report_banks(records: Iterable[LaunchRecord]) -> BankReport:
    """The verdict on each launch. Only kernels whose conflicts are worth fixing are disassembled."""
    return BankReport(
        tuple(launch_banks(record, disassemble=not bank_verdict(Lookup(record)).negligible) for record in records)
    )
