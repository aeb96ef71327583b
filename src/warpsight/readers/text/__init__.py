"""The readers of CSV and console text."""
