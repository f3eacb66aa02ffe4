"""A run's life-cycle events. Their fields are unconfirmed, so the likely names are all tried."""

import json
from dataclasses import dataclass
from typing import Any

from watcher.sources import values
from watcher.sources.castform.client import Client
from watcher.text import one_line

_TIME_FIELDS = ("createdAt", "timestamp", "occurredAt", "at")
_KIND_FIELDS = ("type", "eventType", "event", "name", "kind")
_MESSAGE_FIELDS = ("message", "content", "description")
_LONGEST_MESSAGE = 500


@dataclass(frozen=True, slots=True)
class Event:
    at: float | None
    kind: str
    message: str


def events(client: Client, run_id: str) -> list[Event]:
    """Oldest first."""
    return list(map(_event, values.rows(client.get(run_id, "/events"), "events", "events")))


def _event(row: dict[str, Any]) -> Event:
    def first(fields: tuple[str, ...]) -> str | None:
        return next(filter(None, (values.line(row.get(f), _LONGEST_MESSAGE) for f in fields)), None)

    known = {"id", "runId", *_TIME_FIELDS, *_KIND_FIELDS}
    rest = {name: value for name, value in row.items() if name not in known and value is not None}
    unlabelled = one_line(json.dumps(rest, ensure_ascii=False), _LONGEST_MESSAGE) if rest else ""
    at = values.instant(first(_TIME_FIELDS))
    return Event(at, first(_KIND_FIELDS) or "event", first(_MESSAGE_FIELDS) or unlabelled)
