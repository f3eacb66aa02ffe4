"""What is due by the clock rather than by a poll: reminders, the digest, expiry and retention."""

import logging

from watcher.analysis.digest import blind_spells, digest, last_due, runs_of_interest
from watcher.analysis.outages import login_expiry
from watcher.config import Settings
from watcher.daemon.announce import Announcer
from watcher.daemon.channel_changes import adopt_channels
from watcher.daemon.context import Context
from watcher.daemon.registry import unregister
from watcher.model import (
    DigestMark,
    Firing,
    Kind,
    Notice,
    Run,
    Severity,
    SourceHealth,
)
from watcher.sources.errors import AuthFailed
from watcher.store import Transaction
from watcher.times import DAY, HOUR

log = logging.getLogger(__name__)

_CRITICAL = [kind for kind in Kind if kind.severity is Severity.CRITICAL]


class Chores:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_started = False
        self._digest_waiting_since: float | None = None
        self._next_purge = 0.0

    def step(self, may_wait: bool = True) -> None:
        """Without `may_wait` there is no later step, so a due digest goes out as things stand."""
        context = self._context
        now = context.clock.now()
        with context.announcing() as (db, announcer):
            if not self._has_started:
                adopt_channels(db, announcer, context.settings)
            self._warn_of_expiry(db, announcer, now)
            self._remind(db, announcer, now)
            self._send_digest(db, announcer, now, may_wait)
        self._has_started = True
        if context.settings.retention and context.clock.steady() >= self._next_purge:
            self._next_purge = context.clock.steady() + min(context.settings.retention, HOUR)
            self._purge(now - context.settings.retention)

    def _warn_of_expiry(self, db: Transaction, announcer: Announcer, now: float) -> None:
        try:
            expires_at = self._context.client.tokens.credential().expires_at
        except AuthFailed:
            return
        opened = db.conditions.of_watcher().get(Kind.LOGIN_EXPIRING)
        warned, rules = opened.condition if opened else None, self._context.settings.rules
        announcer.about_watcher(login_expiry(expires_at, warned, now, rules))

    def _remind(self, db: Transaction, announcer: Announcer, now: float) -> None:
        context = self._context
        rules = context.settings.rules
        for condition in db.conditions.named(*_CRITICAL):
            is_due = now - condition.announced_at >= rules.repeat_every
            if not is_due or condition.repeats >= rules.max_repeats:
                continue
            if condition.run_key is None:
                sight = db.facts.get(SourceHealth, context.source)
                if sight.failures and now - (sight.attempted_at or 0) <= context.settings.blind_gap:
                    announcer.repeat(condition, None)
                continue
            run = db.runs.with_keys([condition.run_key])[condition.run_key]
            # Only what a fresh poll bears out; after a night's suspend it may be long over.
            is_readable = run.status == "active" and run.unreadable_for is None
            if is_readable and not run.is_stale(now, context.settings.poll.stale_after):
                announcer.repeat(condition, run)

    def _send_digest(
        self, db: Transaction, announcer: Announcer, now: float, may_wait: bool
    ) -> None:
        context, settings = self._context, self._context.settings
        if settings.digest.at is None:
            return
        told_until = db.facts.get(DigestMark).at
        if told_until is None or told_until > now + DAY:  # a new digest, or a clock far off
            db.facts.put(DigestMark(now))
            return
        if last_due(settings.digest.at, now, settings.timezone) <= told_until:
            return
        if may_wait and self._polls_may_catch_up(db, now):
            return
        self._digest_waiting_since = None
        announcer.about_watcher(
            [Firing(write_digest(db, context.source, told_until, now, settings))]
        )
        db.facts.put(DigestMark(now))

    def _polls_may_catch_up(self, db: Transaction, now: float) -> bool:
        """After downtime, a digest written at once would tell of last night's state."""
        context, patience = self._context, self._context.settings.poll.stale_after
        steady = context.clock.steady()
        self._digest_waiting_since = self._digest_waiting_since or steady
        if steady - self._digest_waiting_since > patience:
            return False
        listed_at = db.facts.get(SourceHealth, context.source).good_at or 0
        return now - listed_at > patience or any(
            run.is_stale(now, patience) for run in db.runs.watched()
        )

    def _purge(self, ended_before: float) -> None:
        store = self._context.store
        with store.reading() as db:
            keys = [run.key for run in db.runs.watched() if _is_old(run, ended_before)]
        for key in keys:  # one transaction each, so that polls get their turn
            with store.writing() as db:
                run = db.runs.with_keys([key])[key]
                undelivered = any(d.alert.run_key == key for d in db.outbox.pending())
                if _is_old(run, ended_before) and not undelivered:
                    log.info("Purging %s, which ended before the retention period", run.label)
                    unregister(db, run, purge=True)


def _is_old(run: Run, ended_before: float) -> bool:
    return run.settled and (run.status_since or ended_before) < ended_before


def write_digest(
    db: Transaction, source: str, since: float, now: float, settings: Settings
) -> Notice:
    spells = blind_spells(db.facts.get(SourceHealth, source), since, now, settings)
    runs = runs_of_interest(db.runs.watched(), since)
    return digest(runs, db.conditions.of_runs([run.key for run in runs]), spells, now, settings)
