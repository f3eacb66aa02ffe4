"""Scalar histories. What is written follows what changed, not how long the history is."""

import math
import struct
import zlib
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from watcher.model import History, Point, Series
from watcher.store.tables import points, series

# Straight to the driver, and many points to a statement: each execution gives up the
# interpreter, and beside busy threads it takes longer to get it back than to write a point.
_UPSERT = (
    "INSERT INTO points (series_key, step, value) VALUES {} "
    "ON CONFLICT (series_key, step) DO UPDATE SET value = excluded.value"
)
_POINTS_A_STATEMENT = 250
_DELETE = "DELETE FROM points WHERE series_key = ? AND step = ?"
_OF_RUN = select(series).where(series.c.run_key == bindparam("run_key"))
_CREATE = series.insert().returning(series)
_RESTAMP = series.update().where(series.c.key == bindparam("series_key"))


class Scalars:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def history(self, run_key: int, known: History | None = None) -> History:
        """The run's whole history. Series that the caller already has are not read again."""
        history = {mode: dict(scalars) for mode, scalars in (known or {}).items() if scalars}
        for row in self._connection.execute(_OF_RUN, {"run_key": run_key}).all():
            if row.name not in history.setdefault(row.mode, {}):
                history[row.mode][row.name] = self._read(row.key)
        return history

    def merge(self, run_key: int, reply: History) -> bool:
        """Mirror each series that the reply has, and leave the rest. True if any changed."""
        stored = self._series_for(run_key, reply)
        upserts: list[tuple[int, int, float]] = []
        stamps = []
        for mode, scalars in reply.items():
            for name, new in scalars.items():
                row = stored[mode, name]
                key, length, digest = row.key, row.length, row.digest
                head_digest, whole_digest = _digests(new, length)
                if (len(new), whole_digest) == (length, digest):
                    continue
                if len(new) > length and head_digest == digest:
                    upserts.extend(zip(repeat(key), new.steps[length:], new.values[length:]))
                else:
                    upserts.extend((key, *point) for point in self._revise(key, new))
                stamps.append({"series_key": key, "length": len(new), "digest": whole_digest})
        self._upsert(upserts)
        if stamps:
            self._connection.execute(_RESTAMP, stamps)
        return bool(stamps)

    def delete(self, run_key: int) -> None:
        of_run = series.c.run_key == run_key
        keys = select(series.c.key).where(of_run)
        self._connection.execute(points.delete().where(points.c.series_key.in_(keys)))
        self._connection.execute(series.delete().where(of_run))

    def _series_for(self, run_key: int, reply: History) -> dict[tuple[str, str], Row[Any]]:
        """By mode and name. Those that the reply is the first to have are created, empty."""
        rows = self._connection.execute(_OF_RUN, {"run_key": run_key})
        stored = {(row.mode, row.name): row for row in rows}
        if missing := [
            {"run_key": run_key, "mode": mode, "name": name, "length": 0, "digest": 0}
            for mode, scalars in reply.items()
            for name in scalars
            if (mode, name) not in stored
        ]:
            created = self._connection.execute(_CREATE, missing)
            stored |= {(row.mode, row.name): row for row in created}
        return stored

    def _upsert(self, rows: list[tuple[int, int, float]]) -> None:
        """Only two lengths of statement, since the driver keeps each one that it has seen."""
        size = _POINTS_A_STATEMENT
        whole = len(rows) - len(rows) % size
        batches = [tuple(chain.from_iterable(rows[i : i + size])) for i in range(0, whole, size)]
        self._execute_many(_UPSERT.format(", ".join(["(?, ?, ?)"] * size)), batches)
        self._execute_many(_UPSERT.format("(?, ?, ?)"), rows[whole:])

    def _revise(self, key: int, new: Series) -> Iterable[Point]:
        """Deletes the points that are gone, and returns those that differ."""
        old = dict(self._read(key).points())
        self._execute_many(_DELETE, [(key, step) for step in old.keys() - set(new.steps)])
        return [point for point in new.points() if not _same(old.get(point.step), point.value)]

    def _read(self, key: int) -> Series:
        query = "SELECT step, value FROM points WHERE series_key = ? ORDER BY step"
        rows = self._connection.exec_driver_sql(query, (key,)).all()
        return Series(
            [step for step, _ in rows], [math.nan if value is None else value for _, value in rows]
        )

    def _execute_many(self, statement: str, rows: list[Any]) -> None:
        if rows:
            self._connection.exec_driver_sql(statement, rows)


def _digests(of: Series, head: int) -> tuple[int, int]:
    """Checksums of the first `head` points and of all: they tell an append from a revision."""
    head_digest = whole_digest = 0
    for code, column in (("q", of.steps), ("d", of.values)):
        packed = struct.Struct(f"{len(column)}{code}").pack(*column)  # faster than an array
        first = zlib.crc32(packed[: 8 * head])
        head_digest = head_digest << 31 ^ first
        whole_digest = whole_digest << 31 ^ zlib.crc32(packed[8 * head :], first)
    return head_digest, whole_digest


def _same(old: float | None, new: float) -> bool:
    return old is not None and (old == new or (math.isnan(old) and math.isnan(new)))
