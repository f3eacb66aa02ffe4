"""Answers about a run: did it beat the baseline, why not, and what to keep."""
