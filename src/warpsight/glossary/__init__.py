"""What a name means: any metric, a stall reason, a cause, a bound or a bank verdict."""

from warpsight.glossary.entries import Entry, Explanation, explain

__all__ = ["Entry", "Explanation", "explain"]
