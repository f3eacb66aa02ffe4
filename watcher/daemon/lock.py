"""One daemon for each database. The kernel frees the lock when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from watcher.errors import WatcherError

_PATIENCE = 0.5  # `is_running` holds the lock for a moment too


def _lock_for(database: Path) -> FileLock:
    return FileLock(f"{database.resolve()}.lock", mode=0o600)


@contextmanager
def sole_daemon(database: Path) -> Iterator[None]:
    database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = _lock_for(database)
    try:
        lock.acquire(timeout=_PATIENCE)
    except Timeout:
        raise WatcherError(
            f"Another watcher is already running on {database}, and two would send every alert "
            "twice. Stop that one first; `watcher health` shows its process id."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_running(database: Path) -> bool:
    try:
        with _lock_for(database).acquire(timeout=0.1):
            return False
    except Timeout:
        return True
