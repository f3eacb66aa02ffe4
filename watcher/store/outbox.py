"""One row for each alert and channel, and the mutes that hold rows back."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, or_, select

from watcher.model import Delivery, DeliveryState, Kind, Mute
from watcher.store.alerts import WITH_RUN, alert_from
from watcher.store.tables import alerts, deliveries, mutes

_DELIVERIES = WITH_RUN.add_columns(deliveries).join(deliveries)
_IS_PENDING = deliveries.c.state == DeliveryState.PENDING


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def enqueue(self, alert_id: int, channels: Iterable[str]) -> None:
        fresh = {"state": DeliveryState.PENDING, "attempts": 0, "retry_in": 0, "failing_for": 0}
        if rows := [fresh | {"alert_id": alert_id, "channel": name} for name in channels]:
            self._connection.execute(deliveries.insert(), rows)

    def pending(self, channel: str | None = None) -> list[Delivery]:
        """Oldest first."""
        if channel is None:
            return self._where(_IS_PENDING)
        return self._where(_IS_PENDING & (deliveries.c.channel == channel))

    def of_thread(self, alert_id: int) -> list[Delivery]:
        """Those of an alert and of the alerts that follow it."""
        return self._where(or_(alerts.c.id == alert_id, alerts.c.follows == alert_id))

    def after(self, alert_id: int) -> list[Delivery]:
        return self._where(alerts.c.id > alert_id)

    def has_reached_anyone(self, alert_id: int) -> bool:
        """Whether at least one channel has taken the alert."""
        sent = deliveries.c.state == DeliveryState.SENT
        query = select(deliveries.c.channel).where(deliveries.c.alert_id == alert_id, sent)
        return self._connection.scalar(query.limit(1)) is not None

    def save(self, *changed: Delivery) -> None:
        for delivery in changed:
            update = deliveries.update().where(
                deliveries.c.alert_id == delivery.alert.id, deliveries.c.channel == delivery.channel
            )
            self._connection.execute(
                update.values(
                    state=delivery.state,
                    attempts=delivery.attempts,
                    attempted_at=delivery.attempted_at,
                    retry_in=delivery.retry_in,
                    failing_for=delivery.failing_for,
                    last_error=delivery.last_error,
                )
            )

    def make_due(self, channel: str) -> None:
        update = deliveries.update().where(_IS_PENDING, deliveries.c.channel == channel)
        self._connection.execute(update.values(retry_in=0))

    def _where(self, match: ColumnElement[bool]) -> list[Delivery]:
        query = _DELIVERIES.where(match).order_by(alerts.c.id, deliveries.c.channel)
        return [
            Delivery(
                alert=alert_from(row),
                channel=row.channel,
                state=DeliveryState(row.state),
                attempts=row.attempts,
                attempted_at=row.attempted_at,
                retry_in=row.retry_in,
                failing_for=row.failing_for,
                last_error=row.last_error,
            )
            for row in self._connection.execute(query)
        ]


class Mutes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def active(self, now: float) -> list[Mute]:
        rows = self._connection.execute(select(mutes).where(mutes.c.until > now))
        return [Mute(row.until, row.run_key, Kind(row.kind) if row.kind else None) for row in rows]

    def set(self, mute: Mute) -> None:
        """Replaces an earlier mute of the same scope."""
        same_scope = (mutes.c.run_key == mute.run_key) & (mutes.c.kind == mute.kind)
        self._connection.execute(mutes.delete().where(same_scope))
        row = {"run_key": mute.run_key, "kind": mute.kind, "until": mute.until}
        self._connection.execute(mutes.insert(), row)

    def lift(self, run_key: int | None = None, kind: Kind | None = None) -> None:
        """Those of a run, of a kind, of both, or all of them."""
        delete = mutes.delete()
        if run_key is not None:
            delete = delete.where(mutes.c.run_key == run_key)
        if kind is not None:
            delete = delete.where(mutes.c.kind == kind)
        self._connection.execute(delete)
