"""The watcher's database and the channels' receipts, against what really happened."""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.installation import Installation
from benchmarks.soak.world import Story
from benchmarks.webhook import Receipt
from watcher.model import Kind

ENDED = {kind for kind in Kind if kind.is_ending}

_POINTS = """
    SELECT mode, series.name, step, value
    FROM runs JOIN series ON run_key = runs.key JOIN points ON series_key = series.key
    WHERE runs.id = ?
"""
_ALERTS = """
    SELECT alerts.id, runs.id, kind, title, follows
    FROM alerts LEFT JOIN runs ON run_key = runs.key ORDER BY alerts.id
"""


@dataclass(frozen=True)
class _Alert:
    run_id: str | None
    kind: str
    title: str
    follows: int | None


def life_prefix(life: int) -> str:
    """The title prefix of one start of the daemon, by which a receipt shows who sent it."""
    return f"[life-{life}]"


def sender_of(receipt: Receipt) -> str:
    return receipt.title.partition(" ")[0]


class Audit:
    def __init__(
        self,
        db: sqlite3.Connection,
        stories: Sequence[Story],
        receipts: Mapping[str, Sequence[Receipt]],
    ) -> None:
        self._db = db
        self._alerts = {row[0]: _Alert(*row[1:]) for row in db.execute(_ALERTS)}
        self.figures: Counter[str] = Counter(runs=len(stories), alerts=len(self._alerts))
        self.problems = [*self._endings(stories), *self._scalars(stories)]
        for channel, received in receipts.items():
            found = (*self._arrivals(channel, received), *self._ids(received))
            self.problems += [f"{channel}: {text}" for text in (*found, *self._repeats(received))]

    def _endings(self, stories: Sequence[Story]) -> Iterator[str]:
        announced = defaultdict(list)
        for alert in self._alerts.values():
            if alert.kind in ENDED:
                announced[alert.run_id].append(alert.kind)
        for story in stories:
            self.figures["endings that lasted"] += sum(e.lasted for e in story.endings)
            self.figures["fleeting endings"] += sum(not e.lasted for e in story.endings)
            kinds = announced[story.run.id]
            self.figures["alerts of an ending"] += len(kinds)
            owed = "".join(f"({e.status} ){'' if e.lasted else '?'}" for e in story.endings)
            if not re.fullmatch(owed, "".join(f"{kind} " for kind in kinds)):
                yield f"{story.run.name} had {story.endings}, but its alerts are {kinds}"

    def _scalars(self, stories: Sequence[Story]) -> Iterator[str]:
        for run in (story.run for story in stories):
            true = {
                (mode, name, *point)
                for mode, scalars in run.scalars.items()
                for name, points in scalars.items()
                for point in points
            }
            self.figures["points compared"] += len(true)
            if differing := true ^ set(self._db.execute(_POINTS, (run.id,))):
                yield f"{run.name}: {len(differing)} points differ, such as {min(differing)}"

    def _arrivals(self, channel: str, receipts: Sequence[Receipt]) -> Iterator[str]:
        query = "SELECT alert_id, state FROM deliveries WHERE channel = ?"
        states = dict(self._db.execute(query, (channel,)))
        arrived = {alert_id for r in receipts if r.shown for alert_id in r.headlines()}
        for alert_id, alert in self._alerts.items():
            state, first = states.get(alert_id), self._alerts[alert.follows or alert_id]
            if first.kind == "channel_failing" and f" {channel}:" in first.title:
                continue  # a channel's own trouble is told to the others
            if state == "sent" and alert_id in arrived:
                self.figures["deliveries that arrived"] += 1
            elif state == "skipped" and alert.kind not in ENDED:
                self.figures["deliveries visibly skipped"] += 1
            else:
                fate = "arrived" if alert_id in arrived else "never arrived"
                yield f'#{alert_id} "{alert.title}" is {state} and {fate}'

    def _ids(self, receipts: Sequence[Receipt]) -> Iterator[str]:
        for receipt in receipts:
            if not (headlines := receipt.headlines()):
                yield f'"{receipt.title}" carries no alert id'
            for alert_id, headline in headlines.items():
                alert = self._alerts.get(alert_id)
                if not alert or alert.title != headline.removeprefix(f"{sender_of(receipt)} "):
                    yield f'#{alert_id} was sent as "{headline}", but is stored as {alert}'

    def _repeats(self, receipts: Sequence[Receipt]) -> Iterator[str]:
        """A channel has one send in flight, so a kill excuses its victim's last message only."""
        last_words = {sender_of(receipt): receipt for receipt in receipts}
        shown_in: dict[int, Receipt] = {}
        for receipt in (receipt for receipt in receipts if receipt.shown):
            for alert_id in receipt.headlines():
                earlier, shown_in[alert_id] = shown_in.get(alert_id), receipt
                if earlier is None:
                    continue
                sender = sender_of(earlier)
                if sender != sender_of(receipt) and earlier is last_words[sender]:
                    self.figures["repeats after a kill"] += 1
                elif not earlier.acknowledged:
                    self.figures["repeats after a failed attempt"] += 1
                else:
                    yield f"#{alert_id} was repeated with no kill or failure to explain it"


def damage(installation: Installation) -> Iterator[str]:
    if (verdict := installation.query("PRAGMA integrity_check")) != [("ok",)]:
        yield f"The integrity check says {verdict}"
    if orphans := installation.query("PRAGMA foreign_key_check"):
        yield f"Rows refer to nothing: {orphans[:5]}"
    _, traceback, rest = installation.log.partition("Traceback")
    if traceback:
        yield f"The log has a {traceback}{rest[:3000]}"
