"""Alerts, and the conditions that are open because of one."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, select

from watcher.model import Alert, Condition, Kind, Notice, OpenCondition, Run, Severity
from watcher.store.runs import padded
from watcher.store.tables import alerts, conditions, runs

WITH_RUN = select(
    alerts, runs.c.id.label("run_id"), runs.c.name, runs.c.status, runs.c.url
).select_from(alerts.outerjoin(runs))
_OF_RUNS = select(conditions).where(conditions.c.run_key.in_(bindparam("keys", expanding=True)))


class Alerts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self, notice: Notice, severity: Severity, at: float, run: Run | None, follows: int | None
    ) -> int:
        row = {
            "run_key": run.key if run else None,
            "step": run.latest_step if run else None,
            "at": at,
            "kind": notice.kind,
            "severity": severity,
            "title": notice.title,
            "lines": notice.lines,
            "next_step": notice.next_step,
            "follows": follows,
        }
        alert_id: int = self._connection.execute(
            alerts.insert().returning(alerts.c.id), row
        ).scalar_one()
        return alert_id

    def get(self, alert_id: int) -> Alert:
        return self._where(alerts.c.id == alert_id)[0]

    def after(self, alert_id: int) -> list[Alert]:
        return self._where(alerts.c.id > alert_id)

    def of_run(self, run_key: int) -> list[Alert]:
        return self._where(alerts.c.run_key == run_key)

    def delete_of_run(self, run_key: int) -> None:
        self._connection.execute(alerts.delete().where(alerts.c.run_key == run_key))

    def _where(self, match: ColumnElement[bool]) -> list[Alert]:
        query = WITH_RUN.where(match).order_by(alerts.c.id)
        return [alert_from(row) for row in self._connection.execute(query)]


def alert_from(row: Row[Any]) -> Alert:
    return Alert(
        id=row.id,
        at=row.at,
        severity=Severity(row.severity),
        notice=Notice(Kind(row.kind), row.title, tuple(row.lines), row.next_step),
        run_key=row.run_key,
        run_id=row.run_id,
        run_name=row.name,
        run_status=row.status,
        url=row.url or None,
        step=row.step,
        follows=row.follows,
    )


class Conditions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of_runs(self, keys: Collection[int]) -> defaultdict[int, dict[str, OpenCondition]]:
        found: defaultdict[int, dict[str, OpenCondition]] = defaultdict(dict)
        for row in self._connection.execute(_OF_RUNS, {"keys": padded(keys)}):
            found[row.run_key][row.name] = _open_condition(row)
        return found

    def of_watcher(self) -> dict[str, OpenCondition]:
        """Those about no one run."""
        return {c.condition.name: c for c in self._where(conditions.c.run_key.is_(None))}

    def named(self, *names: str) -> list[OpenCondition]:
        return self._where(conditions.c.name.in_(names))

    def open(self, opened: OpenCondition) -> None:
        row = {
            "alert_id": opened.alert_id,
            "run_key": opened.run_key,
            "name": opened.condition.name,
            "step": opened.condition.step,
            "value": opened.condition.value,
            "announced_at": opened.announced_at,
            "repeats": opened.repeats,
        }
        self._connection.execute(conditions.insert(), row)

    def note_repeat(self, repeated: OpenCondition, now: float) -> None:
        update = conditions.update().where(conditions.c.alert_id == repeated.alert_id)
        self._connection.execute(update.values(announced_at=now, repeats=repeated.repeats + 1))

    def close(self, closed: OpenCondition) -> None:
        delete = conditions.delete().where(conditions.c.alert_id == closed.alert_id)
        self._connection.execute(delete)

    def _where(self, match: ColumnElement[bool]) -> list[OpenCondition]:
        query = select(conditions).where(match).order_by(conditions.c.alert_id)
        return [_open_condition(row) for row in self._connection.execute(query)]


def _open_condition(row: Row[Any]) -> OpenCondition:
    condition = Condition(row.name, row.step, row.value)
    return OpenCondition(condition, row.alert_id, row.run_key, row.announced_at, row.repeats)
