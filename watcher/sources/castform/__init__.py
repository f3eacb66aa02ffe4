"""Runs on Castform, through its REST API."""

from watcher.sources.castform.source import CastformSource

__all__ = ["CastformSource"]
