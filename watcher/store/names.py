"""The names that a stored run's own must be told apart from."""

from collections.abc import Collection
from functools import lru_cache

from sqlalchemy import Connection, bindparam, select

from watcher.labels import Names
from watcher.store.tables import runs

_NEAR = 200  # runs added before and after; a sweep's are added together, and all would be slow
_BETWEEN = select(runs.c.name).where(
    runs.c.key.between(bindparam("first"), bindparam("last")), runs.c.name.is_not(None)
)
_names = lru_cache(4)(Names)  # polls ask for the same ones again


def names_near(connection: Connection, keys: Collection[int]) -> Names:
    if not keys:
        return Names()
    span = {"first": min(keys) - _NEAR, "last": max(keys) + _NEAR}
    return _names(frozenset(connection.scalars(_BETWEEN, span)))
