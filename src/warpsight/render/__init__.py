"""Turning results into text. Nothing here calculates."""

from warpsight.render.formats import render

__all__ = ["render"]
