"""Cutting a message that is too long for its service into several that are not."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from watcher.notify.messages import Message, Section
from watcher.text import clip

_WIDEST_COUNTER = " (999/999)"
_SHORTEST_TITLE = 8
_LONGEST_PART = 40_000  # characters; it only bounds the search


def most_that_fit(count: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to `count` that fits, or else 1."""
    if fits(count):
        return count
    return max(1, bisect_left(range(1, count), True, key=lambda tried: not fits(tried)))


def split(message: Message, fits: Callable[[Message], bool]) -> list[Message]:
    """Parts that hold all of the text between them, cut at lines or words where possible."""
    if fits(message):
        return [message]

    def part(title: str, text: str) -> Message:
        return replace(message, title=title, sections=(Section(lines=(text,)),))

    def leaves_room(length: int) -> bool:
        title = clip(message.title, length) + _WIDEST_COUNTER
        return fits(part(title, "x" * 2 * len(title)))

    title = clip(
        message.title, max(_SHORTEST_TITLE, most_that_fit(len(message.title), leaves_room))
    )
    rest = message.body if title == message.title else f"{message.title}\n{message.body}"
    texts = []
    while rest:
        text = _start_of(rest, lambda text: fits(part(title + _WIDEST_COUNTER, text)))
        texts.append(text.strip())
        rest = rest[len(text) :].lstrip()
    if len(texts) == 1:
        return [part(title, texts[0])]
    first, *others = (part(f"{title} ({n}/{len(texts)})", t) for n, t in enumerate(texts, 1))
    return [first, *(replace(other, chart=None, incident=None) for other in others)]


def _start_of(text: str, fits: Callable[[str], bool]) -> str:
    start = text[: most_that_fit(min(len(text), _LONGEST_PART), lambda n: fits(text[:n]))]
    if start == text or text[len(start)] == "\n":
        return start
    return start.rpartition("\n")[0] or start.rpartition(" ")[0] or start
