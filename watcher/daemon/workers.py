"""Threads for polls, arranged so that a slow run delays no other."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_AT_ONCE = 8
_SLOW_AFTER = 2.0
_MOST_THREADS = 32
_AT_ONCE_APART = 4


class Workers:
    def __init__(self) -> None:
        self._ordinary = ThreadPoolExecutor(_MOST_THREADS, "progress")
        self.urgent = ThreadPoolExecutor(_AT_ONCE_APART, "urgent")
        self.slow = ThreadPoolExecutor(_AT_ONCE_APART, "slow")
        self._started: list[float] = []
        self._door = threading.Lock()
        self._finished = threading.Condition()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """A few run at once, not counting those that turn out to hang."""

        def admitted() -> Result:
            started = self._wait_for_a_place()
            try:
                return job()
            finally:
                with self._finished:
                    self._started.remove(started)
                    self._finished.notify()

        return self._ordinary.submit(admitted)

    def _wait_for_a_place(self) -> float:
        with self._door, self._finished:
            while len(self._started) >= _AT_ONCE:
                patience = self._started[-_AT_ONCE] + _SLOW_AFTER - time.monotonic()
                if patience <= 0:
                    break
                self._finished.wait(patience)
            self._started.append(time.monotonic())
            return self._started[-1]
