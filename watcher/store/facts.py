"""Small records of which there is one, or one for each source."""

from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, select

from watcher.model import DaemonStatus, DigestMark, SourceHealth
from watcher.store.tables import facts

Fact = TypeVar("Fact", SourceHealth, DaemonStatus, DigestMark)

_NAMES = {SourceHealth: "sight", DaemonStatus: "pulse", DigestMark: "digest"}
_READERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in _NAMES}
_GET = select(facts.c.value).where(facts.c.name == bindparam("fact"))
_UPDATE = facts.update().where(facts.c.name == bindparam("fact"))


class Facts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, kind: type[Fact], source: str = "") -> Fact:
        """Its defaults if it was never stored."""
        stored = self._connection.scalar(_GET, {"fact": _name(kind, source)})
        fact: Fact = _READERS[kind].validate_json(stored or "{}")
        return fact

    def put(self, fact: Fact, source: str = "") -> None:
        name, value = _name(type(fact), source), to_json(fact).decode()
        if not self._connection.execute(_UPDATE, {"fact": name, "value": value}).rowcount:
            self._connection.execute(facts.insert(), {"name": name, "value": value})


def _name(kind: type[Fact], source: str) -> str:
    return f"{_NAMES[kind]} {source}".strip()
