"""Waiting for something to happen, rather than for long enough."""

import time
from collections.abc import Callable


def wait_until(
    has_happened: Callable[[], object], what: str, patience: float = 120, every: float = 0.05
) -> None:
    deadline = time.monotonic() + patience
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {patience:g} s for {what}.")
        time.sleep(every)
