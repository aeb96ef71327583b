"""Matching launches across runs, explaining their differences, and gating on them."""
