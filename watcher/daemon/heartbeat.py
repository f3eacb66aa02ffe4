"""Signs of life: the status in the database, and the ping to a dead-man switch."""

import logging
import os
from collections.abc import Sequence

import httpx

from watcher.daemon.context import Context
from watcher.daemon.health import check_work
from watcher.model import DaemonStatus
from watcher.sources.http import connections_for

log = logging.getLogger(__name__)

_PING_TIMEOUT = 10.0


class Heartbeat:
    def __init__(self, context: Context, source_ids: Sequence[str]) -> None:
        self._context, self._source_ids = context, tuple(source_ids)
        secret = context.settings.heartbeat_url
        self._url = secret.get_secret_value() if secret else None
        # Its own client, which has never seen the bearer token.
        self._http = self._url and httpx.Client(transport=connections_for(httpx.URL(self._url)))
        self._pinged_at: float | None = None
        self._pinged_for: float | None = None
        self._error: str | None = None

    def record_status(self, stuck: Sequence[str] = ()) -> None:
        context, settings = self._context, self._context.settings
        status = DaemonStatus(
            at=context.clock.now(),
            pid=os.getpid(),
            sources=self._source_ids,
            status_every=settings.poll.status_every,
            channels=tuple(channel.name for channel in settings.channels),
            stuck=tuple(stuck),
            has_heartbeat=self._url is not None,
            heartbeat_at=self._pinged_at,
            heartbeat_error=self._error,
        )
        with context.store.writing() as db:
            db.facts.put(status)

    def ping_if_well(self) -> None:
        """At most once for each good poll, and only while delivery works too."""
        if not (self._url and self._http):
            return
        context, now = self._context, self._context.clock.now()
        with context.store.reading() as db:
            status, healths = (
                db.facts.get(DaemonStatus),
                list(map(db.sources.health, self._source_ids)),
            )
            checks = check_work(db, status, context.settings, now)
        is_well = not status.stuck and all(check.ok for check in checks)
        good_at = min((health.good_at or 0 for health in healths), default=now)
        if not is_well or any(health.failures for health in healths) or good_at == self._pinged_for:
            return
        self._pinged_for = good_at
        try:
            with self._http.stream("GET", self._url, timeout=_PING_TIMEOUT) as response:
                error = None if response.is_success else f"HTTP {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as failure:
            error = type(failure).__name__  # its text may quote the URL
        if error and error != self._error:
            log.warning("The heartbeat ping failed: %s", error)
        self._pinged_at, self._error = self._pinged_at if error else now, error
