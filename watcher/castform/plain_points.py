"""A short cut through the one reply that is large.

Most of the time that scalars take goes into making an object for each point. Where every point
is spelled the usual way, the text can be cut down to its numbers before it is parsed.
"""

import re
from contextlib import suppress

from pydantic_core import from_json

_FIRST_POINT = re.compile(rb'\{"step": ?\d+, ?"value":')
_NUMERALS = b"0123456789.+-e "
_OUTLINE = b'{"step":,"value":},'.translate(None, _NUMERALS)
_WORDING = _OUTLINE.replace(b",", b" ")


def plain_columns(body: bytes) -> dict[str, tuple[list[int], list[float]]] | None:
    """Each scalar's steps and values, or None if the reply needs a proper reading."""
    pieces, start = [], 0
    while (end := body.find(b"]", start)) >= 0:
        name, _, points = body[start:end].partition(b"[")
        if not _are_plain(points):
            return None
        # An "e" may be an exponent's, so those of "step" and "value" go separately.
        numbers = points.translate(None, _WORDING).replace(b",e", b", ")[1:]
        pieces.append(b"%b[%b]" % (name, numbers))
        start = end + 1
    with suppress(ValueError, OverflowError):
        reply = from_json(b"".join([*pieces, body[start:]]))
        if isinstance(reply, dict) and all(isinstance(flat, list) for flat in reply.values()):
            return {name: (flat[::2], list(map(float, flat[1::2]))) for name, flat in reply.items()}
    return None


def _are_plain(points: bytes) -> bool:
    if not _FIRST_POINT.match(points):
        return False
    outline = points.translate(None, _NUMERALS) + b","
    return outline == _OUTLINE * (len(outline) // len(_OUTLINE))
