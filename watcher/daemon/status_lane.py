"""Statuses: one request for all of the account's runs."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace

from watcher.analysis.lifecycle import Observation, Progress
from watcher.analysis.sight import after_failure, after_success
from watcher.castform.errors import AuthFailed, BadReply, Forbidden, NotFound, PlatformError
from watcher.castform.transport import TIMEOUT
from watcher.daemon.context import Context
from watcher.daemon.evidence import Evidence
from watcher.errors import UsageError
from watcher.model import ENDED, Run, RunInfo, Sight
from watcher.store import Transaction
from watcher.store.runs import RunHead

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 4  # intervals


class StatusLane:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.evidence = Evidence(context)
        self.error: PlatformError | None = None  # why the last poll failed
        self._failures = 0
        self._not_before = 0.0
        self._polled_at = -math.inf
        self._listed_at: float | None = None

    @property
    def is_current(self) -> bool:
        """False at start-up and after a suspend, when stored statuses cannot be trusted."""
        age = self._context.clock.steady() - self._polled_at
        return age <= 2 * self._context.settings.poll.status_every + TIMEOUT

    @property
    def platform_is_down(self) -> bool:
        """Then asking about single runs would only add load."""
        if self.error is None or self.list_is_broken:
            return False
        return self._failures > 1 or self.error.retry_after is not None

    @property
    def list_is_broken(self) -> bool:
        """The platform answers, so single runs may still be readable."""
        return isinstance(self.error, BadReply | NotFound)

    def poll(self) -> None:
        try:
            self._poll()
        finally:
            self._polled_at = self._context.clock.steady()

    def _poll(self) -> None:
        context = self._context
        if self.error and context.clock.steady() < self._not_before:
            self._record_failure(self.error)
            return
        try:
            listing = context.client.within(TIMEOUT).list_runs()
        except (PlatformError, UsageError) as error:
            self._back_off(error if isinstance(error, PlatformError) else AuthFailed(str(error)))
            return
        if self.error:
            log.info("Castform answers again")
        self.error, self._failures = None, 0
        self.evidence.record(*self._record_success({info.id: info for info in listing}))

    def _back_off(self, error: PlatformError) -> None:
        if str(error) != str(self.error):
            log.warning("Cannot list runs: %s", error)
        self.error, self._failures = error, self._failures + 1
        intervals = min(self._failures, _LONGEST_BACKOFF) - 1  # the next tick comes on top
        backoff = intervals * self._context.settings.poll.status_every
        self._not_before = self._context.clock.steady() + max(backoff, error.retry_after or 0)
        self._record_failure(error)

    def _record_failure(self, error: PlatformError) -> None:
        """Time spent backing off is time spent blind, so it counts towards the alert too."""
        context = self._context
        rejected = isinstance(error, AuthFailed | Forbidden)
        with context.announcing() as (db, announcer):
            sight = db.facts.get(Sight, context.source)
            now = context.clock.now()
            sight, findings = after_failure(sight, now, str(error), rejected, context.settings)
            db.facts.put(sight, context.source)
            announcer.about_watcher(findings)

    def _record_success(
        self, listing: dict[str, RunInfo]
    ) -> tuple[list[Observation], dict[int, Run]]:
        """Returns what the list says that is new, and the runs that it is about."""
        context = self._context
        now, steady = context.clock.now(), context.clock.steady()
        elapsed = None if self._listed_at is None else steady - self._listed_at
        self._listed_at = steady
        with context.announcing() as (db, announcer):
            sight = db.facts.get(Sight, context.source)
            sight, findings = after_success(sight, now, context.settings)
            db.facts.put(sight, context.source)
            announcer.about_watcher(findings)

            news = []
            for head in db.runs.heads(context.source):
                info = listing.pop(head.id, None)
                if head.watched and not self.evidence.is_awaited(head.key) and _is_news(head, info):
                    news.append(Observation(head.key, now, info, listed=info is not None))
            if context.settings.poll.discover:
                news += self._discover(db, listing.values(), sight, now)
            runs = db.runs.with_keys([seen.run_key for seen in news])
        # A pending run's status is all there is to know, so for it this is a whole poll.
        waiting = Progress(elapsed=elapsed)
        return [
            replace(seen, progress=waiting) if seen.info and seen.info.status == "pending" else seen
            for seen in news
        ], runs

    def _discover(
        self, db: Transaction, unknown: Iterable[RunInfo], sight: Sight, now: float
    ) -> list[Observation]:
        """Ended runs count only if they were launched on our watch."""
        found = []
        for info in unknown:
            if info.status not in ENDED or (info.created_at or 0) >= (
                sight.discovering_since or now
            ):
                run = db.runs.add(self._context.client.new_run(info))
                log.info("Watching %s", run.label)
                found.append(Observation(run.key, now, info))
        return found


def _is_news(head: RunHead, info: RunInfo | None) -> bool:
    if info is None:
        return head.listed
    changed = (info.status, info.name or head.name) != (head.status, head.name)
    return changed or not head.listed or info.status == "pending"  # which only time makes news
