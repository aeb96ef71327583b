"""Metric names, units, renames between chips and versions, and derived values."""

from warpsight.metrics.lookup import Lookup
from warpsight.metrics.names import KEY_METRICS
from warpsight.metrics.resolve import recipes, resolve
from warpsight.metrics.units import unit_of

__all__ = ["KEY_METRICS", "Lookup", "recipes", "resolve", "unit_of"]
