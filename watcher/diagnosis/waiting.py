"""Waiting for runs to end, by asking the platform: no daemon is needed."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from watcher.errors import WatcherError
from watcher.model import Run, RunInfo
from watcher.sources.castform.client import Client
from watcher.sources.errors import AuthFailed, BadReply, Forbidden, NotFound, SourceError
from watcher.text import one_line

UNSEEN = "unknown"
_SHORTEST_POLL, _LONGEST_POLL = 2.0, 30.0
_MOST_MISSES = 4


class Waiter:
    """`runs` holds each run as last seen; until then its status is UNSEEN."""

    def __init__(self, client: Client, runs: Sequence[Run], tell: Callable[[str], None]) -> None:
        self.runs = {run.id: run.with_info(RunInfo(run.id, UNSEEN)) for run in runs}
        self._client, self._tell = client, tell
        self._misses: Counter[str] = Counter()
        self._has_seen = self._in_trouble = False

    @property
    def live(self) -> list[Run]:
        return [run for run in self.runs.values() if not run.ended]

    def wait(self, every: float, timeout: float | None) -> None:
        """Returns when all have ended, or after one last look when the time is over."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            pause = every
            try:
                self._poll(deadline)
                self._in_trouble = False
            except SourceError as error:
                # A login that expires overnight may be renewed; one that never worked is a mistake.
                if isinstance(error, AuthFailed) and not self._has_seen:
                    raise
                if not self._in_trouble:
                    self._tell(f"Cannot ask the platform, and will keep trying: {error}.")
                self._in_trouble, pause = True, max(every, error.retry_after or 0)
            left = deadline - time.monotonic()
            if not self.live or left <= 0:
                return
            time.sleep(min(pause, left))

    def _poll(self, deadline: float) -> None:
        def hurried() -> Client:
            left = deadline - time.monotonic()
            return self._client.within(min(max(left, _SHORTEST_POLL), _LONGEST_POLL))

        listed, failure = {}, None
        with suppress(AuthFailed, BadReply, Forbidden, NotFound):  # public runs need no list
            listed = {info.id: info for info in hurried().list_runs()}
        for run in self.live:
            try:
                self._note(run, listed.get(run.id) or hurried().run_info(run.id))
            except (NotFound, Forbidden):
                self._misses[run.id] += 1
                if run.status == UNSEEN or self._misses[run.id] >= _MOST_MISSES:
                    name = one_line(run.label)
                    raise WatcherError(f'Castform has no run "{name}" that you can see.') from None
            except SourceError as error:
                failure = error
        if failure:
            raise failure

    def _note(self, run: Run, info: RunInfo) -> None:
        self._has_seen, self._misses[run.id] = True, 0
        self.runs[run.id] = seen = run.with_info(info)
        if seen.status != run.status and not seen.ended:
            self._tell(f"Waiting for {seen.label}, which is {seen.status}.")
