"""The reads and actions that the commands, the web page and Python share. Nothing here prints."""

from watcher.core.watcher import Watcher

__all__ = ["Watcher"]
