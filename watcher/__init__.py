"""Watches Castform training runs, and says when one needs you."""

__version__ = "0.1.0"
