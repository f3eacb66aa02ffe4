"""Runs that trainers write to disk: TensorBoard event files, trainer states, JSON Lines and CSV."""

from watcher.sources.folder.source import FolderSource

__all__ = ["FolderSource"]
