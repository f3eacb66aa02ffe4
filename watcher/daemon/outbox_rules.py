"""Which rows share a message, and what becomes of a row with each attempt."""

import random
from collections.abc import Sequence
from dataclasses import replace

from watcher.daemon.health import failing_condition
from watcher.model import (
    Alert,
    Condition,
    Delivery,
    DeliveryState,
    Firing,
    Kind,
    Notice,
)
from watcher.text import plural
from watcher.times import HOUR, MINUTE, duration

_FIRST_RETRY, _LONGEST_RETRY = 2.0, 15 * MINUTE
EXPIRES_AFTER = 72 * HOUR
_MOST_IN_A_MESSAGE = 50


def grouped(deliveries: Sequence[Delivery]) -> list[list[Delivery]]:
    """One message for each kind, except that each run's own alerts keep their order."""
    messages: list[list[Delivery]] = []
    latest_of_kind: dict[Kind, int] = {}
    latest_of_run: dict[int | None, int] = {}
    for delivery in deliveries:
        kind, run_key = delivery.alert.notice.kind, delivery.alert.run_key
        at = latest_of_kind.get(kind, -1)
        if at <= latest_of_run.get(run_key, -1) or len(messages[at]) == _MOST_IN_A_MESSAGE:
            at = latest_of_kind[kind] = len(messages)
            messages.append([])
        messages[at].append(delivery)
        latest_of_run[run_key] = at
    return messages


def bare(alert: Alert) -> Alert:
    """Without the log lines, which are what a content filter or a size limit would object to."""
    lines = ("This channel refused the whole text; `watcher alerts` has it.",)
    return replace(alert, notice=replace(alert.notice, lines=lines))


def attempted(delivery: Delivery, now: float) -> Delivery:
    # Only time spent trying counts towards expiry; days with the watcher off do not.
    since = 0.0 if delivery.attempted_at is None else now - delivery.attempted_at
    return replace(
        delivery,
        attempts=delivery.attempts + 1,
        attempted_at=now,
        retry_in=0.0,
        failing_for=delivery.failing_for + min(max(since, 0.0), HOUR),
    )


def failed(delivery: Delivery, error: str, now: float) -> Delivery:
    if delivery.failing_for >= EXPIRES_AFTER:
        return replace(delivery, state=DeliveryState.EXPIRED, last_error=error)
    backoff = _FIRST_RETRY * 2 ** min(delivery.attempts - 1, 20) * random.uniform(1, 1.25)
    sending_took = max(0.0, now - (delivery.attempted_at or now))
    return replace(delivery, retry_in=sending_took + min(backoff, _LONGEST_RETRY), last_error=error)


def channel_failing(name: str, error: str, failing_for: float, waiting: int) -> Firing:
    title = f"CHANNEL FAILING {name}: nothing delivered for {duration(failing_for)}"
    lines = (
        f"Cause: {error}.",
        f"{plural(waiting, 'alert')} waiting; each is retried for {EXPIRES_AFTER / HOUR:.0f} h.",
    )
    notice = Notice(Kind.CHANNEL_FAILING, title, lines, "watcher alerts")
    return Firing(notice, Condition(failing_condition(name)))
