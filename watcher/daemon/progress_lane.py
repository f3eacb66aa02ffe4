"""Progress: one request for each live run, spread over the interval; scalars when it moved."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from watcher.analysis.lifecycle import Observation
from watcher.analysis.lifecycle.evaluate import SETTLE_LIMIT
from watcher.daemon import fetch
from watcher.daemon.context import Context
from watcher.daemon.record import record
from watcher.daemon.status_lane import StatusLane
from watcher.model import ENDED, Run
from watcher.store.runs import RunHead

log = logging.getLogger(__name__)

_WORKERS, _WORKERS_FOR_TROUBLE = 8, 2
_TICKS_PER_SWEEP, _SHORTEST_TICK, _LONGEST_TICK = 10, 0.25, 5.0
_ENDED_RUN_INTERVALS = 10
_ENDING_TIMEOUT = 10.0
_GOLDEN = 0.6180339887  # multiples of it fall evenly in [0, 1), however many there are


@dataclass
class _Turn:
    due: float = 0.0
    taken: float | None = None
    busy: bool = False
    status: str = ""


class ProgressLane:
    def __init__(self, context: Context, status: StatusLane) -> None:
        self._context, self._status = context, status
        self._pool = ThreadPoolExecutor(_WORKERS, "progress")
        # Runs that failed last time queue apart, so that hung ones cannot take every worker.
        self._pool_for_trouble = ThreadPoolExecutor(_WORKERS_FOR_TROUBLE, "trouble")
        self._turns: dict[int, _Turn] = {}
        self._in_flight: dict[Future[Observation | None], _Turn] = {}
        self.last_result_at = time.monotonic()
        every = context.settings.poll.progress_every
        self.tick = min(max(every / _TICKS_PER_SWEEP, _SHORTEST_TICK), _LONGEST_TICK)

    def step(self) -> None:
        """Starts the polls that are due, and saves those that finish soon."""
        self._start(only_due=True)
        self._collect(timeout=0.8 * self.tick)

    def sweep(self) -> None:
        """Polls every run once, now."""
        self._start(only_due=False)
        self._collect(timeout=None)

    def _start(self, only_due: bool) -> None:
        if not self._status.allows_progress:
            return
        context = self._context
        now = context.clock.steady()
        due = []
        with context.store.reading() as db:
            for head in db.runs.heads_to_poll(context.source):
                turn = self._turns.setdefault(head.key, _Turn())
                is_due = turn.due <= now or turn.status != head.status or not only_due
                if is_due and not turn.busy and self._needs(head):
                    turn.status = head.status
                    turn.due = _next_turn(now, self._interval(head), head.key)
                    due.append(head.key)
            runs = db.runs.with_keys(due) if due else {}
        for run in runs.values():
            self._turns[run.key].busy = True
            pool = self._pool if run.unreadable_for is None else self._pool_for_trouble
            self._in_flight[pool.submit(self._poll, run)] = self._turns[run.key]

    def _needs(self, head: RunHead) -> bool:
        return head.status != "pending" or not head.listed or self._status.list_is_broken

    def _interval(self, head: RunHead) -> float:
        poll = self._context.settings.poll
        if head.settled:  # only its status can still change, and the list does not tell us
            return _ENDED_RUN_INTERVALS * poll.progress_every
        if head.status in ENDED:
            return min(poll.progress_every, SETTLE_LIMIT / 4)
        return poll.progress_every if head.listed else min(poll.progress_every, poll.status_every)

    def _poll(self, run: Run) -> Observation | None:
        """Returns what is left to save. Scalars are saved at once, so that few are in memory."""
        seen = self._observe(run)
        if seen is None or seen.progress is None or seen.progress.scalars is None:
            return seen
        record(self._context, [seen])
        return None

    def _observe(self, run: Run) -> Observation | None:
        context, turn = self._context, self._turns[run.key]
        # News of an ending waits on this fetch, which therefore must not hang for long.
        is_owed = run.ended and run.status != run.announced_status
        client = context.client.within(_ENDING_TIMEOUT) if is_owed else context.client
        if not self._status.allows_progress:
            return None
        asked = replace(run, listed=False) if self._status.list_is_broken else run
        fetched = fetch.progress(client, asked, context.settings.rules)
        progress, info = fetched.progress, fetched.info
        if progress.trouble:
            if run.unreadable_for is None:
                log.warning("Cannot read %s: %s", run.label, progress.trouble)
            turn.due = max(turn.due, context.clock.steady() + (fetched.retry_after or 0))
            if self._status.error and not info:
                return None  # one alert for the platform, not one for each run
        elif info is None and run.total_steps is None and progress.scalars is not None:
            info = fetch.description(client, run)

        told = run.told(info) if info else run
        logs = external = None
        if told.ended and told.status != run.announced_status:
            hurried = client.within(fetch.LOGS_TIMEOUT)
            logs, external = fetch.last_words(hurried, told), fetch.external_evals(hurried, told)
        now = context.clock.steady()
        elapsed, turn.taken = (None if turn.taken is None else now - turn.taken), now
        return Observation(
            run.key,
            context.clock.now(),
            info,
            progress=replace(progress, elapsed=elapsed),
            logs=logs,
            external=external or (),
            based_on=run.status,
        )

    def _collect(self, timeout: float | None) -> None:
        """Polls that found nothing new are most polls, and share one transaction."""
        finished = {
            future: self._in_flight.pop(future) for future in wait(self._in_flight, timeout).done
        }
        if finished or not self._in_flight:
            self.last_result_at = time.monotonic()
        errors = [error for future in finished if (error := future.exception())]
        try:
            results = (future.result() for future in finished if not future.exception())
            record(self._context, [seen for seen in results if seen])
        finally:
            for turn in finished.values():
                turn.busy = False
        if errors:
            raise errors[0]


def _next_turn(now: float, interval: float, run_key: int) -> float:
    """Each run has its own moment in the interval, so that requests do not come in bursts."""
    earliest = now + interval / 2
    return earliest + (run_key * _GOLDEN * interval - earliest) % interval
