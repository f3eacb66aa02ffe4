"""The stored alerts, against what each channel's reader was shown."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

from benchmarks.soak.config import CHAT
from benchmarks.soak.messages import Message, sender_of, whole_messages
from benchmarks.soak.world import CHAT_RUNS
from benchmarks.webhook import Receipt
from watcher.model import Kind

_ALERTS = """
    SELECT alerts.id, runs.id, runs.name, runs.url, kind, title, lines, next_step, follows
    FROM alerts LEFT JOIN runs ON run_key = runs.key ORDER BY alerts.id
"""
_ROWS = "SELECT alert_id, channel, state, last_error FROM deliveries WHERE channel LIKE ? || '%'"


@dataclass(frozen=True)
class Alert:
    run_id: str | None
    run_name: str | None
    link: str | None
    kind: str
    title: str
    lines: str  # JSON
    next_step: str | None
    follows: int | None

    @property
    def is_ending(self) -> bool:
        return Kind(self.kind).is_ending

    def missing_from(self, text: str) -> list[str]:
        """A long line may have been cut at a space, so white space does not count."""
        words = " ".join(text.split())
        lines = [*json.loads(self.lines), self.next_step or "", self.link or ""]
        missing = [line for line in lines if " ".join(line.split()) not in words]
        return missing if self.title in text.splitlines() else [self.title, *missing]


@dataclass(frozen=True)
class _Row:
    name: str
    state: str
    error: str | None

    @property
    def has_cleared(self) -> bool:
        return self.state == "skipped" and "removed" not in (self.error or "")


def stored_alerts(db: sqlite3.Connection) -> dict[int, Alert]:
    return {row[0]: Alert(*row[1:]) for row in db.execute(_ALERTS)}


class DeliveryAudit:
    """A channel stays one channel here through its changes of name."""

    def __init__(
        self,
        db: sqlite3.Connection,
        alerts: Mapping[int, Alert],
        receipts: Mapping[str, Sequence[Receipt]],
    ) -> None:
        self._db, self._alerts = db, alerts
        self.figures: Counter[str] = Counter()
        self.problems: list[str] = []
        self._arrived: defaultdict[int, set[str]] = defaultdict(set)  # whole, under these names
        for channel, received in receipts.items():
            messages = list(whole_messages(received))
            found = (*self._texts(channel, messages), *self._repeats(received, messages))
            self.problems += [f"{channel}: {text}" for text in found]
        for channel in receipts:
            self.problems += [f"{channel}: {text}" for text in self._arrivals(channel)]

    def _texts(self, channel: str, messages: Sequence[Message]) -> Iterator[str]:
        for message in messages:
            self.figures["messages that came in parts"] += message.parts > 1
            if not (texts := message.texts()):
                yield f'"{message.title}" carries no alert id'
            for alert_id, text in texts.items():
                if not (alert := self._alerts.get(alert_id)):
                    yield f'#{alert_id} was sent as "{message.title}", but is not stored'
                elif missing := alert.missing_from(text):
                    yield f'#{alert_id} was sent as "{message.title}", without {missing}'
                else:
                    self._arrived[alert_id].add(message.last_part.token or channel)

    def _repeats(self, receipts: Sequence[Receipt], messages: Sequence[Message]) -> Iterator[str]:
        """A name has one send in flight, so a kill excuses its victim's last message only."""
        last_words = {(sender_of(receipt), receipt.token): receipt for receipt in receipts}
        shown_in: dict[int, Receipt] = {}
        for message in messages:
            for alert_id in message.texts():
                earlier, shown_in[alert_id] = shown_in.get(alert_id), message.last_part
                if earlier is None:
                    continue
                sender = sender_of(earlier)
                was_last = earlier is last_words[sender, earlier.token]
                if was_last and sender != sender_of(message.last_part):
                    self.figures["repeats after a kill"] += 1
                elif not earlier.acknowledged:
                    self.figures["repeats after a failed attempt"] += 1
                else:
                    yield f"#{alert_id} was repeated with no kill or failure to explain it"

    def _arrivals(self, channel: str) -> Iterator[str]:
        rows = defaultdict(list)
        for alert_id, *row in self._db.execute(_ROWS, (channel,)):
            rows[alert_id].append(_Row(*row))
        for alert_id, alert in self._alerts.items():
            if not self._is_owed(alert, channel, has_rows=alert_id in rows):
                continue
            if fate := self._good_fate(alert, rows[alert_id], self._arrived[alert_id]):
                self.figures[fate] += 1
                if fate.endswith("arrived") and len(rows[alert_id]) > 1:
                    self.figures["deliveries that arrived under a new name"] += 1
            else:
                places = sorted(self._arrived[alert_id]) or "no channel"
                yield f'#{alert_id} "{alert.title}" has {rows[alert_id]}, and reached {places}'

    def _is_owed(self, alert: Alert, channel: str, has_rows: bool) -> bool:
        if has_rows:
            return True
        if alert.follows:
            return any(name.startswith(channel) for name in self._arrived[alert.follows])
        if alert.run_name:
            return (channel == CHAT) == any(fnmatch(alert.run_name, runs) for runs in CHAT_RUNS)
        # A channel's own trouble is told to the others.
        return not alert.title.startswith(f"CHANNEL FAILING {channel}")

    @staticmethod
    def _good_fate(alert: Alert, rows: Sequence[_Row], arrived: set[str]) -> str | None:
        sent = {row.name for row in rows if row.state == "sent"}
        if not rows or any(row.state not in ("sent", "skipped") for row in rows):
            return None
        if sent:
            return "deliveries that arrived" if sent <= arrived else None
        if alert.is_ending:
            return None
        if any(row.has_cleared for row in rows):
            return "deliveries skipped, because the condition had cleared"
        return "deliveries skipped at a rename, because others had it" if arrived else None
