"""Threads for polls, arranged so that a slow run delays no other."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_UNHURRIED_FOR = 0.25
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
        submitted = time.monotonic()

        def admitted() -> Result:
            started = self._wait_for_a_place(submitted)
            try:
                return job()
            finally:
                with self._finished:
                    self._started.remove(started)
                    self._finished.notify()

        return self._ordinary.submit(admitted)

    def _wait_for_a_place(self, submitted: float) -> float:
        """One at a time while that keeps up, since threads that share the interpreter waste CPU.

        Once a job has waited, several run at once, not counting those that turn out to hang.
        """
        with self._door, self._finished:
            while self._started:
                turn = submitted + _UNHURRIED_FOR
                if len(self._started) >= _AT_ONCE:
                    turn = max(turn, self._started[-_AT_ONCE] + _SLOW_AFTER)
                if (patience := turn - time.monotonic()) <= 0:
                    break
                self._finished.wait(patience)
            self._started.append(time.monotonic())
            return self._started[-1]
