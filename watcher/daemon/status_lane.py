"""Statuses: one request for all of the account's runs."""

import logging
import math

from watcher.analysis.lifecycle import Observation, Progress
from watcher.analysis.outages import after_failure, after_success
from watcher.daemon.context import Context
from watcher.daemon.evidence import Evidence
from watcher.errors import UsageError
from watcher.model import ENDED, Run, RunInfo, SourceHealth
from watcher.sources.errors import AuthFailed, BadReply, Forbidden, NotFound, SourceError
from watcher.sources.http import TIMEOUT
from watcher.store.runs import RunHead

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 4  # intervals


class StatusLane:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.evidence = Evidence(context)
        self.error: SourceError | None = None  # why the last poll failed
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
        except (SourceError, UsageError) as error:
            self._back_off(error if isinstance(error, SourceError) else AuthFailed(str(error)))
            return
        if self.error:
            log.info("Castform answers again")
        self.error, self._failures = None, 0
        self.evidence.record(self._record_success({info.id: info for info in listing}))

    def _back_off(self, error: SourceError) -> None:
        if str(error) != str(self.error):
            log.warning("Cannot list runs: %s", error)
        self.error, self._failures = error, self._failures + 1
        intervals = min(self._failures, _LONGEST_BACKOFF) - 1  # the next tick comes on top
        backoff = intervals * self._context.settings.poll.status_every
        self._not_before = self._context.clock.steady() + max(backoff, error.retry_after or 0)
        self._record_failure(error)

    def _record_failure(self, error: SourceError) -> None:
        """Time spent backing off is time spent blind, so it counts towards the alert too."""
        context = self._context
        rejected = isinstance(error, AuthFailed | Forbidden)
        with context.announcing() as (db, announcer):
            sight = db.facts.get(SourceHealth, context.source)
            now = context.clock.now()
            sight, findings = after_failure(sight, now, str(error), rejected, context.settings)
            db.facts.put(sight, context.source)
            announcer.about_watcher(findings)

    def _record_success(self, listing: dict[str, RunInfo]) -> list[tuple[Observation, Run]]:
        """Returns what the list says that is new, each with its run as we knew it."""
        context = self._context
        now, steady = context.clock.now(), context.clock.steady()
        # A pending run's status is all there is to know, so for it this is a whole poll.
        waiting = Progress(elapsed=None if self._listed_at is None else steady - self._listed_at)
        self._listed_at = steady
        with context.announcing() as (db, announcer):
            sight = db.facts.get(SourceHealth, context.source)
            sight, findings = after_success(sight, now, context.settings)
            db.facts.put(sight, context.source)
            announcer.about_watcher(findings)
            heads = db.runs.heads(context.source)
            keys = [head.key for head in heads if _is_news(head, listing.get(head.id))]
            runs = list(db.runs.with_keys(keys).values())
        if context.settings.poll.discover:
            unknown = listing.keys() - {head.id for head in heads}
            since = sight.discovering_since or now
            found = (i for i in listing.values() if i.id in unknown and _is_ours(i, since))
            runs += map(context.client.new_run, found)

        def seen(run: Run) -> Observation:
            info = listing.get(run.id)
            progress = waiting if info and info.status == "pending" else None
            return Observation(run.key, now, info, info is not None, progress)

        return [(seen(run), run) for run in runs if not self.evidence.is_awaited(run)]


def _is_ours(info: RunInfo, since: float) -> bool:
    """Ended runs count only if they were launched on our watch."""
    return info.status not in ENDED or (info.created_at or 0) >= since


def _is_news(head: RunHead, info: RunInfo | None) -> bool:
    if not head.watched:
        return False
    if info is None:
        return head.listed
    changed = (info.status, info.name or head.name) != (head.status, head.name)
    return changed or not head.listed or info.status == "pending"  # which only time makes news
