"""The alerts that have been raised."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from watcher.model import ENDED, Alert, Kind, Notice, Run, Severity
from watcher.store.tables import alerts, runs

WITH_RUN = select(
    alerts, runs.c.id.label("run_id"), runs.c.name, runs.c.status, runs.c.url
).select_from(alerts.outerjoin(runs))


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
        return self._connection.execute(alerts.insert(), row).lastrowid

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
        run_has_ended=row.status in ENDED,
        url=row.url or None,
        step=row.step,
        follows=row.follows,
    )
