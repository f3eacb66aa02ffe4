"""Progress: one request for each live run, spread over the interval; scalars when it moved."""

import logging
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from watcher.analysis.lifecycle import Observation, Progress
from watcher.analysis.lifecycle.evaluate import SETTLE_LIMIT
from watcher.analysis.metrics import TRAIN, quantity
from watcher.daemon import fetch
from watcher.daemon.context import Context
from watcher.daemon.record import record
from watcher.daemon.status_lane import StatusLane
from watcher.daemon.workers import Workers
from watcher.model import ENDED, Marks, Run
from watcher.store.runs import RunHead

log = logging.getLogger(__name__)

_TICKS_PER_SWEEP, _SHORTEST_TICK, _LONGEST_TICK = 10, 0.25, 5.0
_ENDED_RUN_INTERVALS = 10
_ALWAYS_READ = ("reward", "loss")
_SLOW_FAILURE = 5.0
_GOLDEN = 0.6180339887  # multiples of it fall evenly in [0, 1), however many there are


@dataclass
class _Turn:
    """What the lane remembers of a run between polls. Times are by the steady clock."""

    status: str = ""
    due: float = 0.0
    taken: float | None = None
    poll: Future[Observation | None] | None = None
    hung: bool = False
    trouble: str | None = None
    not_before: float = 0.0  # as Retry-After asked


class ProgressLane:
    def __init__(self, context: Context, status: StatusLane) -> None:
        self._context, self._status = context, status
        self._workers = Workers()
        # Workers queue here and not for the database, so an alert waits for one of them at most.
        self._saving_scalars = threading.Lock()
        self._turns: dict[int, _Turn] = {}
        self.last_result_at = time.monotonic()
        every = context.settings.poll.progress_every
        self.tick = min(max(every / _TICKS_PER_SWEEP, _SHORTEST_TICK), _LONGEST_TICK)

    def step(self) -> None:
        """Starts the polls that are due, and saves those that finish soon."""
        if self._status.is_current and not self._status.platform_is_down:
            self._start(only_due=True)
        self._collect(timeout=0.8 * self.tick)

    def sweep(self) -> None:
        """Polls every run once, now."""
        self._start(only_due=False)
        self._collect(timeout=math.inf)

    def _start(self, only_due: bool) -> None:
        context = self._context
        now = context.clock.steady()
        due = []
        with context.store.reading() as db:
            for head in db.runs.heads_to_poll(context.source):
                turn = self._turns.setdefault(head.key, _Turn())
                has_news = turn.status != head.status
                if has_news and turn.poll and turn.poll.cancel():  # it was still in a queue
                    turn.poll = None
                is_due = has_news or turn.due <= now or not only_due
                if is_due and turn.poll is None and self._has_more_to_tell(head):
                    turn.status = head.status
                    turn.due = _next_turn(now, self._interval(head), head.key)
                    due.append(head.key)
            runs = db.runs.with_keys(due) if due else {}
        for run in runs.values():
            turn, job = self._turns[run.key], partial(self._poll, run)
            if run.has_unannounced_end:
                turn.poll = self._workers.urgent.submit(job)
            else:
                turn.poll = (self._workers.slow if turn.hung else self._workers).submit(job)

    def _has_more_to_tell(self, head: RunHead) -> bool:
        """Than the list does."""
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
        record(self._context, [seen], queue=self._saving_scalars)
        return None

    def _observe(self, run: Run) -> Observation | None:
        context, turn = self._context, self._turns[run.key]
        if self._status.platform_is_down:
            return None
        fetched = self._fetch(run, turn)
        progress, info = fetched.progress, fetched.info
        if progress.trouble and self._status.error and not info:
            return None  # one alert for the platform, not one for each run
        if info is None and run.total_steps is None and progress.scalars is not None:
            info = fetch.description(context.client, run)

        told = run.with_info(info) if info else run
        logs = external = None
        if told.has_unannounced_end:
            hurried = context.client.within(fetch.LOGS_TIMEOUT)
            logs, external = fetch.failure_logs(hurried, told), fetch.external_evals(hurried, told)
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

    def _fetch(self, run: Run, turn: _Turn) -> fetch.Fetched:
        context = self._context
        started = context.clock.steady()
        if started < turn.not_before:  # waiting is being blind too, and counts towards the alert
            return fetch.Fetched(Progress(trouble=turn.trouble))
        asked = replace(run, listed=False) if self._status.list_is_broken else run
        client, rules = context.client, context.settings.rules
        if run.has_unannounced_end:
            fetched = fetch.final_progress(client, asked, rules)
        else:
            fetched = fetch.progress(client, asked, rules, partial(self._marks, run))
        trouble, now = fetched.progress.trouble, context.clock.steady()
        if trouble and not turn.trouble:
            log.warning("Cannot read %s: %s", run.label, trouble)
        turn.trouble, turn.not_before = trouble, now + (fetched.retry_after or 0)
        turn.hung = trouble is not None and now - started > _SLOW_FAILURE
        return fetched

    def _marks(self, run: Run) -> Marks:
        """Not for what the rules nearly always read: parsing it is faster than the database."""
        with self._context.store.reading() as db:
            train = db.scalars.marks(run.key).get(TRAIN, {})
        return {TRAIN: {n: mark for n, mark in train.items() if quantity(n) not in _ALWAYS_READ}}

    def _collect(self, timeout: float) -> None:
        """Polls that found nothing new are most polls, and share one transaction."""
        in_flight = {turn.poll: turn for turn in self._turns.values() if turn.poll}
        finished = self._workers.wait(in_flight, timeout)
        if finished or not in_flight:
            self.last_result_at = time.monotonic()
        for poll in finished:
            in_flight[poll].poll = None
        errors = [error for poll in finished if (error := poll.exception())]
        results = (poll.result() for poll in finished if not poll.exception())
        record(self._context, [seen for seen in results if seen])
        if errors:
            raise errors[0]


def _next_turn(now: float, interval: float, run_key: int) -> float:
    """Each run has its own moment in the interval, so that requests do not come in bursts."""
    earliest = now + interval / 2
    return earliest + (run_key * _GOLDEN * interval - earliest) % interval
