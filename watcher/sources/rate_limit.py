"""The cap on requests a second."""

import threading
import time


class RateLimit:
    """Spaces requests evenly. Urgent ones go first, and the others make up for them."""

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._lock = threading.Lock()
        self._queue = threading.Lock()
        self._next_turn = self._next_urgent_turn = 0.0

    def wait(self, deadline: float | None) -> None:
        """A request with a deadline is urgent. Raises TimeoutError if its turn comes too late."""
        if deadline is not None:
            with self._lock:
                now = time.monotonic()
                turn = max(now, self._next_urgent_turn)
                if turn >= deadline:
                    raise TimeoutError
                self._next_urgent_turn = turn + self._spacing
                self._next_turn = max(now, self._next_turn) + self._spacing
            time.sleep(turn - now)
            return
        with self._queue:
            while True:
                with self._lock:
                    now = time.monotonic()
                    # Sleeps overshoot, so a turn that was just missed still counts as kept.
                    if (delay := self._next_turn - now) <= 0:
                        self._next_turn = max(now - 0.02, self._next_turn) + self._spacing
                        return
                time.sleep(delay)
