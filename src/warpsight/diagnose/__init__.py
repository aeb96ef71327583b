"""What bounds a launch, its root causes, and what each fix is worth."""

from __future__ import annotations

from warpsight.diagnose.causes import CAUSES
from warpsight.diagnose.engine import diagnose, metrics_read
from warpsight.diagnose.expectation import Expectation
from warpsight.diagnose.overview import analyze
from warpsight.diagnose.results import Analysis, Diagnosis, Finding

__all__ = ["CAUSES", "Analysis", "Diagnosis", "Expectation", "Finding", "analyze", "diagnose", "metrics_read"]
