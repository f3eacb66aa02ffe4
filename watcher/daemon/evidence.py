"""Gathering evidence for a run's end, without letting the search hold up the news."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from watcher.analysis.lifecycle import Observation
from watcher.daemon import fetch
from watcher.daemon.context import Context
from watcher.daemon.record import record
from watcher.errors import StorageError
from watcher.model import LogEntry, Run, RunInfo

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_WORKERS = 8
_GATHER_TIMEOUT = 1.0


@dataclass(frozen=True)
class _Ending:
    run_id: str
    seen: Observation
    logs: Future[list[LogEntry] | None]
    progress: Future[fetch.Fetched]
    description: Future[RunInfo | None]

    def as_known(self) -> Observation:
        fetched = _if_ready(self.progress)
        return replace(
            self.seen,
            info=_if_ready(self.description) or self.seen.info,
            progress=fetched.progress if fetched else None,
            logs=_if_ready(self.logs),
        )


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pool = ThreadPoolExecutor(_WORKERS, "evidence")
        self._awaited: dict[str, threading.Thread] = {}

    def is_awaited(self, run: Run) -> bool:
        return run.id in self._awaited

    def record(self, news: list[tuple[Observation, Run]]) -> None:
        """Runs that end together are saved together, and so arrive as one message.

        Stored scalars can stand in for fresh ones. Nothing can for the logs, so a failure whose
        logs are slow waits a little longer for them, apart from the rest.
        """
        plain, ended = [], []
        for seen, known in news:
            run = known.with_info(seen.info) if seen.info else None
            # A completion is announced by the progress lane, once its last scalars are in.
            if run and run.has_unannounced_end and run.status != "complete":
                ended.append((seen, replace(run, listed=True, stop_in=None)))
            else:
                plain.append(seen)
        late = []
        for ending in self._gather(ended):
            if ending.logs.done():
                plain.append(ending.as_known())
            else:
                late.append(ending)
        record(self._context, plain)
        if late:
            thread = threading.Thread(target=self._record_late, args=(late,), daemon=True)
            self._awaited.update({ending.run_id: thread for ending in late})
            thread.start()

    def finish(self) -> None:
        for thread in list(self._awaited.values()):
            thread.join()

    def _gather(self, ended: list[tuple[Observation, Run]]) -> list[_Ending]:
        client, rules = self._context.client, self._context.settings.rules
        submit = self._pool.submit
        patient, hasty = client.within(fetch.LOGS_TIMEOUT), client.within(_GATHER_TIMEOUT)
        # The queue is served in order, so the most telling evidence goes in first.
        logs = [submit(fetch.failure_logs, patient, run) for _, run in ended]
        progress = [submit(fetch.progress, hasty, run, rules) for _, run in ended]
        descriptions = [submit(fetch.description, hasty, run) for _, run in ended]
        futures: list[Future[Any]] = [*logs, *progress, *descriptions]
        wait(futures, _GATHER_TIMEOUT)
        return [
            _Ending(run.id, seen, logs[i], progress[i], descriptions[i])
            for i, (seen, run) in enumerate(ended)
        ]

    def _record_late(self, late: list[_Ending]) -> None:
        try:
            wait([ending.logs for ending in late], fetch.LOGS_TIMEOUT - _GATHER_TIMEOUT)
            record(self._context, [ending.as_known() for ending in late])
        except StorageError as error:
            log.warning("%s", error)  # the next list brings the same news again
        finally:
            for ending in late:
                del self._awaited[ending.run_id]


def _if_ready(future: Future[Result]) -> Result | None:
    if not future.done():
        return None
    if error := future.exception():
        log.error("Could not gather evidence", exc_info=error)
        return None
    return future.result()
