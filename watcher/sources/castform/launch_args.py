"""The arguments that a run was launched with, flattened and fit to be shown."""

import json
import re
from collections.abc import Iterator, Mapping

from watcher.secrets import MASK
from watcher.sources.castform.client import Client
from watcher.text import one_line

_SECRET_NAME = re.compile(r"(?:key|token|authorization)$|secret|passw|credential|webhook", re.I)
_DEEPEST = 4
_LONGEST_VALUE = 10_000  # long enough that two system prompts still differ


def launch_args(client: Client, run_id: str) -> dict[str, object]:
    """Nested names are joined with dots. Values are text, numbers, booleans or None."""
    return dict(_flatten(client.run_info(run_id, with_launch_args=True).launch_args, ()))


def _flatten(table: Mapping[str, object], path: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        name = one_line(".".join((*path, key)))
        if _SECRET_NAME.search(key) and isinstance(value, str | list | dict):
            yield name, MASK
        elif isinstance(value, dict) and value and len(path) < _DEEPEST:
            yield from _flatten(value, (*path, key))
        elif isinstance(value, str | list | dict):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield name, one_line(text, _LONGEST_VALUE)
        else:
            yield name, value
