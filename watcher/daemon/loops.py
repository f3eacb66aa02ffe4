"""A step that is taken again and again, and whether it still is."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from watcher.errors import StorageError
from watcher.times import MINUTE

log = logging.getLogger(__name__)

_LONGEST_STEP = 5 * MINUTE  # beyond all the timeouts that one step can run into


@dataclass
class Loop:
    name: str
    every: float
    step: Callable[[], object]
    turned_at: float = field(default_factory=time.monotonic)

    @property
    def is_stuck(self) -> bool:
        return is_overdue(self.turned_at, self.every)

    def turn(self, on_storage_error: Callable[[StorageError], None]) -> object:
        """A loop that only ever crashes does not count as turning, so the watchdog ends it."""
        result = None
        try:
            result = self.step()
        except StorageError as error:
            on_storage_error(error)
        except Exception:
            log.exception("The %s loop failed", self.name)
            return None
        self.turned_at = time.monotonic()
        return result


def is_overdue(turned_at: float, every: float) -> bool:
    return time.monotonic() - turned_at > every + _LONGEST_STEP
