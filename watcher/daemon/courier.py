"""Delivery to one channel: claim, send, mark. Each channel has a courier of its own."""

import logging
import threading
import time
from dataclasses import replace

from watcher.analysis.curves import summarize
from watcher.analysis.metrics import train_series
from watcher.daemon import outbox_rules
from watcher.daemon.context import Context
from watcher.daemon.health import failing_condition
from watcher.model import (
    Alert,
    Cleared,
    Delivery,
    DeliveryState,
    Kind,
    Notice,
    Severity,
)
from watcher.notify.channels import Channel, SendFailed, blames_the_text
from watcher.notify.charts import run_chart
from watcher.notify.messages import Composer
from watcher.store import Transaction
from watcher.times import MINUTE

log = logging.getLogger(__name__)

_NEVER_WAIT = {kind for kind in Kind if kind.is_ending} | {Kind.AUTO_STOP}
_CHARTED = (Kind.EVAL_PEAK, Kind.EVAL_DECLINE, Kind.COMPLETE)


class Courier:
    def __init__(self, context: Context, channel: Channel, composer: Composer) -> None:
        self._context, self.channel, self._composer = context, channel, composer
        self.news = threading.Event()
        context.listeners.append(self.news)
        self.has_pending = True
        self._unmarked: tuple[list[Delivery], str | None] | None = None
        self._next_send = 0.0
        self._sent_at: dict[Kind, float] = {}

    def deliver_all(self) -> None:
        """Bounded, because on a slow, dead channel some retry is always due."""
        with self._context.store.reading() as db:
            most = len(db.outbox.pending(self.channel.name))
        for _ in range(most):
            if not self.deliver_next():
                return

    def deliver_next(self) -> bool:
        """Tries one message, if one is due. Says whether it did."""
        # A send that the database could not record is marked first, or it would be repeated.
        self._mark()
        time.sleep(max(0.0, self._next_send - time.monotonic()))
        claimed = self._claim()
        if not claimed:
            return False
        alerts = [delivery.alert for delivery in claimed]
        attempt = claimed[0]
        if attempt.attempts % 2 == 0 and blames_the_text(attempt.last_error):
            alerts = list(map(outbox_rules.bare, alerts))
        message = self._composer.compose(alerts, self._context.clock.now())
        # Every other try goes without, in case it is the chart that the channel refuses.
        if len(alerts) == 1 and alerts[0].notice.kind in _CHARTED and attempt.attempts % 2:
            message = replace(message, chart=self._chart(alerts[0]))
        try:
            caveat = self.channel.send(message)
            self._unmarked = [replace(delivery, last_error=caveat) for delivery in claimed], None
            self._sent_at[attempt.alert.notice.kind] = self._context.clock.now()
        except SendFailed as error:
            log.warning("Cannot send to %s: %s", self.channel.name, error)
            self._unmarked = claimed, str(error)
        self._next_send = time.monotonic() + self.channel.spacing
        self._mark()
        return True

    def _claim(self) -> list[Delivery]:
        store, now = self._context.store, self._context.clock.now()
        with store.reading() as db:
            if not self._next_message(db, now):
                return []
        with store.writing() as db:
            claimed = [
                outbox_rules.attempted(delivery, now) for delivery in self._next_message(db, now)
            ]
            db.outbox.save(*claimed)
        return claimed

    def _next_message(self, db: Transaction, now: float) -> list[Delivery]:
        pending = db.outbox.pending(self.channel.name)
        self.has_pending = bool(pending)
        if not pending:
            return []
        mutes, waiting = db.mutes.active(now), {delivery.alert.id for delivery in pending}
        is_quiet = self.channel.settings.is_quiet(now, self._context.settings.timezone)

        def is_held(alert: Alert) -> bool:
            return (
                (
                    is_quiet
                    and alert.severity is not Severity.CRITICAL
                    and alert.notice.kind.can_be_held
                )
                or any(mute.holds(alert) for mute in mutes)
                or self._held_for_batching(alert, now)
                or alert.follows in waiting  # a recovery must not overtake its alert
            )

        messages = outbox_rules.grouped(
            [delivery for delivery in pending if not is_held(delivery.alert)]
        )
        return next((rows for rows in messages if any(row.is_due(now) for row in rows)), [])

    def _held_for_batching(self, alert: Alert, now: float) -> bool:
        """Polls are spread over an interval, so trouble that many runs share is found run by run.

        The first is told at once, and those found in the same sweep follow in one message.
        """
        kind = alert.notice.kind
        if alert.run_key is None or kind in _NEVER_WAIT or kind not in self._sent_at:
            return False
        sweep = min(self._context.settings.poll.progress_every, MINUTE)
        return self._sent_at[kind] < alert.at <= now < self._sent_at[kind] + sweep

    def _mark(self) -> None:
        if self._unmarked is None:
            return
        (claimed, error), name = self._unmarked, self.channel.name
        with self._context.announcing() as (db, announcer):
            if error is None:
                db.outbox.save(*(replace(d, state=DeliveryState.SENT) for d in claimed))
                db.outbox.make_due(name)
                notice = Notice(Kind.RECOVERED, f"RECOVERED: the channel {name} works again")
                announcer.about_watcher([Cleared(failing_condition(name), notice)])
            else:
                # Some may have been skipped while we were sending.
                pending = {d.alert.id: d for d in db.outbox.pending(name)}
                now = self._context.clock.now()
                db.outbox.save(
                    *(outbox_rules.failed(d, error, now) for d in claimed if d.alert.id in pending)
                )
                failing_for = max(delivery.failing_for for delivery in claimed)
                if failing_for >= self._context.settings.rules.blind_after:
                    failing = outbox_rules.channel_failing(name, error, failing_for, len(pending))
                    others = {c.name for c in self._context.settings.channels} - {name}
                    announcer.about_watcher([failing], only_on=others)
        self._unmarked = None

    def _chart(self, alert: Alert) -> bytes | None:
        if not self.channel.takes_charts or alert.run_key is None:
            return None
        try:
            with self._context.store.reading() as db:
                run = db.runs.with_keys([alert.run_key])[alert.run_key]
                history = db.scalars.history(run.key)
            summary = summarize(history, run.overrides.over(self._context.settings.rules.overrides))
            if summary.metric and len(summary.curve) > 1:
                return run_chart(summary, train_series(history, summary.metric))
        except Exception as error:  # nothing about a chart may hold back its alert
            log.warning("No chart for alert #%d: %s", alert.id, error)
        return None
