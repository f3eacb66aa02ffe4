"""Registered runs."""

import re
import shlex
from collections.abc import Collection
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Connection, bindparam, func, or_, select

from watcher.errors import UsageError
from watcher.model import Run
from watcher.store.tables import runs
from watcher.text import one_line

_RUN = TypeAdapter(Run)
_COLUMNS = [column.name for column in runs.columns if column.name != "state"]
_IN_STATE = [field.name for field in fields(Run) if field.name not in _COLUMNS]
_WITH_KEYS = select(runs).where(runs.c.key.in_(bindparam("keys", expanding=True)))
_ADD = runs.insert().returning(runs.c.key)
_UPDATE = runs.update().where(runs.c.key == bindparam("run_key"))
_SHELL_WORD = re.compile(r"[A-Za-z0-9_][\w.+:@=-]{0,59}", re.ASCII)


class RunHead(NamedTuple):
    """What deciding whether to look closer takes, without reading a run's whole state."""

    key: int
    id: str
    name: str | None
    status: str
    watched: bool
    listed: bool
    settled: bool


_HEADS = select(*(runs.c[name] for name in RunHead._fields)).where(
    runs.c.source == bindparam("source")
)
_TO_POLL = _HEADS.where(runs.c.watched, ~(runs.c.settled & runs.c.listed))


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def heads(self, source: str) -> list[RunHead]:
        """Removed runs too, so that discovery does not bring them back."""
        return list(map(RunHead._make, self._connection.execute(_HEADS, {"source": source})))

    def heads_to_poll(self, source: str) -> list[RunHead]:
        """All but the ended runs that the list keeps us informed about."""
        return list(map(RunHead._make, self._connection.execute(_TO_POLL, {"source": source})))

    def watched(self) -> list[Run]:
        return self._where(runs.c.watched)

    def with_keys(self, keys: Collection[int]) -> dict[int, Run]:
        rows = self._connection.execute(_WITH_KEYS, {"keys": padded(keys)})
        return {row.key: _run(*row) for row in rows}

    def get(self, source: str, run_id: str) -> Run | None:
        return next(iter(self._where((runs.c.source == source) & (runs.c.id == run_id))), None)

    def find(self, reference: str) -> Run | None:
        """By id, else by name, else by the start of an id. Refuses to choose between several."""
        if not reference or not reference.isprintable():
            return None
        for match in (
            runs.c.id == reference,
            runs.c.watched & (runs.c.name == reference),
            runs.c.watched & runs.c.id.startswith(reference, autoescape=True),
            runs.c.name == reference,
            runs.c.id.startswith(reference, autoescape=True),
        ):
            found = self._where(match)
            if len(found) > 1:
                choices = "".join(f"\n  {run.id}  {run.label} ({run.status})" for run in found[:10])
                raise UsageError(
                    f'"{one_line(reference, 60)}" fits {len(found)} runs; give one id:{choices}'
                )
            if found:
                return found[0]
        return None

    def handle(self, run: Run) -> str:
        """What to call the run on a command line: its name, if that is plain and unambiguous."""
        if run.key and run.name and _SHELL_WORD.fullmatch(run.name):
            namesakes = or_(runs.c.name == run.name, runs.c.id == run.name)
            if self._connection.scalar(select(func.count()).where(namesakes)) == 1:
                return run.name
        return run.id if _SHELL_WORD.fullmatch(run.id) else shlex.quote(run.id)

    def add(self, run: Run) -> Run:
        key = self._connection.execute(_ADD, _row(run)).scalar_one()
        return replace(run, key=key)

    def save(self, *changed: Run) -> None:
        """Only runs that were read in this transaction, or another's update would be lost."""
        if changed:
            self._connection.execute(_UPDATE, [_row(run) | {"run_key": run.key} for run in changed])

    def _where(self, match: ColumnElement[bool]) -> list[Run]:
        query = select(runs).where(match).order_by(runs.c.key)
        return [_run(*row) for row in self._connection.execute(query)]


def padded(keys: Collection[int]) -> list[int]:
    """To a power of two, since SQLite keeps a large compiled statement for each length of list."""
    return [*keys, *[0] * (2 ** len(keys).bit_length() - len(keys))]


def _row(run: Run) -> dict[str, Any]:
    state = to_json({name: getattr(run, name) for name in _IN_STATE}).decode()
    return {name: getattr(run, name) for name in _COLUMNS if name != "key"} | {"state": state}


@lru_cache(256)  # a poll reads its run again to save it, and mostly finds it unchanged
def _run(*row: Any) -> Run:
    *columns, state = row
    return _RUN.validate_python(from_json(state) | dict(zip(_COLUMNS, columns, strict=True)))
