"""Summaries, verdicts and tables, and opening a result."""
