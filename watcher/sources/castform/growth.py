"""Reading only what is new in a scalars reply.

The API has no cursor, so a reply repeats the whole history. But where a scalar's text begins
with exactly the text that we had, only the rest of it needs parsing.
"""

import operator
import zlib
from collections.abc import Mapping
from contextlib import suppress

from watcher.model import Growth, Mark, Series
from watcher.sources import values
from watcher.sources.errors import BadReply
from watcher.sources.http import parse_json
from watcher.text import one_line

Read = tuple[dict[str, Series], dict[str, Growth]]
"""The scalars that were read whole, and the state of each one's text."""


def read_scalars(body: bytes, marks: Mapping[str, Mark], latest_step: int | None) -> Read:
    """A scalar that has only grown since its mark is left out of the whole ones."""
    with suppress(BadReply):
        return _read_by_scalar(body, marks)
    # Repeats, rewinds and anything else out of the ordinary get the full reading.
    return values.scalars(parse_json(body), latest_step), {}


def _read_by_scalar(body: bytes, marks: Mapping[str, Mark]) -> Read:
    whole, growth = {}, {}
    for name, text in _texts(body).items():
        known = marks.get(name)
        if known and len(text) >= known.size and zlib.crc32(text[: known.size]) == known.digest:
            # From the last known point on, which shows that the new ones come after it.
            tail = _ascending(text[text.rfind(b"{", 0, known.size) :])
            mark = Mark(len(text), zlib.crc32(text[known.size :], known.digest))
            growth[name] = Growth(mark, known, Series(tail.steps[1:], tail.values[1:]))
        elif text:
            whole[name] = _ascending(text)
            growth[name] = Growth(Mark(len(text), zlib.crc32(text)))
    return whole, growth


def _texts(body: bytes) -> dict[str, bytes]:
    """What stands between each scalar's brackets."""
    outline, texts, at = [], [], 0
    while (start := body.find(b"[", at)) >= 0 and (end := body.find(b"]", start)) >= 0:
        outline.append(body[at:start] + b"[]")
        texts.append(body[start + 1 : end].strip())
        at = end + 1
    names = values.table(parse_json(b"".join([*outline, body[at:]])), "scalars")
    # A bracket in a name or in a point would have misled us.
    if list(names.values()) != [[]] * len(texts):
        raise BadReply("the reply is not one flat list for each scalar")
    found = dict(zip(map(one_line, names), texts, strict=True))
    if len(found) != len(texts):
        raise BadReply("two scalars read alike")
    return found


def _ascending(text: bytes) -> Series:
    points = parse_json(b"[%b]" % text)
    steps, numbers = values.point_log(points)
    if len(steps) != len(points) or not all(map(operator.lt, steps, steps[1:])):
        raise BadReply("the points are not all sound and in order")
    return Series(steps, numbers)
