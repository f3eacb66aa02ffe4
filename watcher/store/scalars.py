"""Scalar histories. What is written follows what changed, not how long the history is."""

import math
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, repeat
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from watcher.model import Growths, History, Mark, Marks, Series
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
_RESTAMP = "UPDATE series SET length = ?, digest = ?, text_size = ?, text_digest = ? WHERE key = ?"


class Scalars:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def history(self, run_key: int, known: History | None = None) -> History:
        """The run's whole history. Series that the caller already has are not read again."""
        return {mode: dict(scalars) for mode, scalars in self.view(run_key, known).items()}

    def view(self, run_key: int, known: History | None = None) -> History:
        """The same, but each series is read when first asked for, within this transaction."""
        known = known or {}
        keys: dict[str, dict[str, int]] = {mode: {} for mode in known if known[mode]}
        for row in self._connection.execute(_OF_RUN, {"run_key": run_key}).all():
            keys.setdefault(row.mode, {})[row.name] = row.key
        return {mode: _Mode(keys[mode], known.get(mode, {}), self._read) for mode in keys}

    def marks(self, run_key: int) -> Marks:
        marks: dict[str, dict[str, Mark]] = {}
        for row in self._connection.execute(_OF_RUN, {"run_key": run_key}).all():
            if mark := _mark(row):
                marks.setdefault(row.mode, {})[row.name] = mark
        return marks

    def merge(self, run_key: int, whole: History, growths: Growths | None = None) -> bool:
        """Mirror each series that a reply has, and leave the rest. True if any point changed."""
        upserts: list[tuple[int, int, float]] = []
        stamps, changed = [], False
        for (mode, name), row in self._series_for(run_key, whole).items():
            new, growth = whole.get(mode, {}).get(name), (growths or {}).get(mode, {}).get(name)
            if new:
                news, length, digest = self._differences(row, new)
            elif growth and growth.added and growth.after == _mark(row):
                news, length, digest = growth.added, row.length + len(growth.added), 0
            else:
                continue
            upserts.extend(zip(repeat(row.key), news.steps, news.values))
            mark = growth.mark if growth else None
            changed = changed or bool(news) or length != row.length
            if (length, digest, mark) != (row.length, row.digest, _mark(row)):
                stamps.append((length, digest, *(mark or (None, None)), row.key))
        self._upsert(upserts)
        self._execute_many(_RESTAMP, stamps)
        return changed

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

    def _differences(self, row: Row[Any], new: Series) -> tuple[Series, int, int]:
        """Deletes the points that are gone. Returns those to write, and the length and digest."""
        known = row.length
        head_digest, digest = _digests(new, known)
        if len(new) >= known and head_digest == row.digest:
            return Series(new.steps[known:], new.values[known:]), len(new), digest
        old = dict(self._read(row.key).points())
        self._execute_many(_DELETE, [(row.key, step) for step in old.keys() - set(new.steps)])
        revised = [point for point in new.points() if not _same(old.get(point.step), point.value)]
        return Series([p.step for p in revised], [p.value for p in revised]), len(new), digest

    def _read(self, key: int) -> Series:
        query = "SELECT step, value FROM points WHERE series_key = ? ORDER BY step"
        rows = self._connection.exec_driver_sql(query, (key,)).all()
        return Series(
            [step for step, _ in rows], [math.nan if value is None else value for _, value in rows]
        )

    def _execute_many(self, statement: str, rows: list[Any]) -> None:
        if rows:
            self._connection.exec_driver_sql(statement, rows)


class _Mode(Mapping[str, Series]):
    def __init__(
        self, keys: dict[str, int], known: Mapping[str, Series], read: Callable[[int], Series]
    ) -> None:
        self._keys, self._known, self._read = keys, dict(known), read
        self._names = list(dict.fromkeys([*known, *keys]))

    def __getitem__(self, name: str) -> Series:
        if name not in self._known:
            self._known[name] = self._read(self._keys[name])
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _mark(row: Row[Any]) -> Mark | None:
    return None if row.text_size is None else Mark(row.text_size, row.text_digest)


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
