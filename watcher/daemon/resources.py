"""Memory and threads: using few, and giving up when the process may have no more."""

import ctypes
import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from watcher.daemon.configuration import Configuration
from watcher.daemon.storage_alarm import tell_directly
from watcher.times import DAY

log = logging.getLogger(__name__)

_M_ARENA_MAX = -8
_PROBE_EVERY, _PATIENCE = 2.0, 10.0


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each would keep its largest reply's memory."""
    with suppress(AttributeError, OSError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class ThreadProbe:
    """The scheduler and the pools say nothing when they get no thread; their work just waits."""

    def __init__(self) -> None:
        self._probed_at = self._started_at = time.monotonic()

    def check(self) -> None:
        """Raises RuntimeError once no thread could start for a while."""
        now = time.monotonic()
        if now - self._probed_at < _PROBE_EVERY:
            return
        self._probed_at = now
        try:
            threading.Thread(daemon=True).start()
        except RuntimeError:
            if now - self._started_at >= _PATIENCE:
                raise
        else:
            self._started_at = now


def tell_of_exhaustion(configuration: Configuration, error: Exception) -> None:
    """Once a day at most, since a supervisor may restart the daemon into the same limit."""
    lines = [
        f"Cause: {str(error) or 'out of memory'}.",
        "Raise its limits (`ulimit -v`, `ulimit -u`). Run as a service, it is started again.",
    ]
    log.error("Exiting. %s", " ".join(lines))
    told = Path(f"{configuration.settings.database}.exhausted")
    with suppress(OSError, MemoryError):
        if told.exists() and time.time() - told.stat().st_mtime < DAY:
            return
        title, composer = "WATCHER EXITS: it is out of memory or threads", configuration.composer
        if sum(tell_directly(c, composer, title, lines) for c in configuration.channels):
            told.touch(mode=0o600)
