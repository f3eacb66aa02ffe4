"""Views as JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from watcher.text import number


def to_json(document: object, indent: int | None = 2) -> str:
    """Strict JSON: dataclasses and named tuples become objects, NaN and infinity strings.

    A field that is left out of its dataclass's repr is left out here too.
    """
    return json.dumps(plain(document), indent=indent, allow_nan=False)


def plain(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else number(value)
    if value is None or isinstance(value, str | int):
        return value
    if hasattr(value, "_asdict"):
        return {name: plain(item) for name, item in value._asdict().items()}
    if dataclasses.is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in _shown_fields(value.__class__)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


@cache
def _shown_fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if field.repr)
