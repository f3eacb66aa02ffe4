"""Shortening names so that they keep the words in which they differ from one another."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from operator import eq

from watcher.text import clip_name

# "lr1e-5" is one word. A long stretch with no separator is cut into pieces.
_WORD = re.compile(r"((?:[^-_/\s,;:|+]|(?<=\d[eE])[-+](?=\d)){1,16})")
LONGEST_LABEL = 60  # a run's name in a title or a sentence
LONGEST_IN_LIST = 40  # where one title names several runs
_ALIKE = 1 / 3  # of the room: names that share this much of an end are not told apart by clipping


class Names:
    """Names that are shown together. Nothing is worked out until one of them is too long."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = frozenset(names)

    def short(self, name: str, limit: int, width: Callable[[str], int] = len) -> str:
        """Such as "qwen3…lr3e-5-kl0.01…seed42". `width` measures a text against the limit."""
        if width(name) <= limit:
            return name
        alike = [other for other, shared in self._nearest.get(name, ()) if shared >= limit * _ALIKE]
        parts = _WORD.split(name)  # separators, with the words at the odd places
        wanted = self._telling_words(name, alike) if alike else []
        kept: set[int] = set()
        for word in wanted:
            if width(_joined(parts, kept | {word})) <= limit:
                kept.add(word)
            elif not kept:
                return clip_name(parts[2 * word + 1], limit)
        return _joined(parts, kept) if kept else clip_name(name, limit)

    def _telling_words(self, name: str, alike: Sequence[str]) -> list[int]:
        """The places of the words to keep, the most needed first."""
        words, node, forks = _WORD.findall(name), self._tree, []
        for place, word in enumerate(words):
            if len(node) > 1:
                forks.append(place)
            node = node[word]
        others = [set(_WORD.findall(other)) for other in alike]
        own = [place for place, word in enumerate(words) if any(word not in o for o in others)]
        last = [len(words) - 1] if words else []
        # A name that another one continues is known by where it ends.
        telling = [*(last if len(node) > 1 else []), *reversed(forks), *own]
        captions = [place - 1 for place in telling if place and words[place][0].isdigit()]
        return [*telling, *captions, 0, *last] if words else []

    @cached_property
    def _tree(self) -> "_Tree":
        """The names word by word, so that a node with several branches is where they part."""
        root: _Tree = {}
        for name in self._names:
            node = root
            for word in (*_WORD.findall(name), ""):
                node = node.setdefault(word, {})
        return root

    @cached_property
    def _nearest(self) -> dict[str, list[tuple[str, int]]]:
        """Those that start or end most like each name, and how many characters they share."""
        found: dict[str, list[tuple[str, int]]] = {name: [] for name in self._names}
        for way in (1, -1):
            for one, other in pairwise(sorted(name[::way] for name in self._names)):
                shared = sum(1 for _ in takewhile(bool, map(eq, one, other)))
                found[one[::way]].append((other[::way], shared))
                found[other[::way]].append((one[::way], shared))
        return found


_Tree = dict[str, "_Tree"]


def _joined(parts: Sequence[str], kept: set[int]) -> str:
    """The kept words, with their own separators between neighbours and "…" for each gap."""
    text, previous = "", -1
    for word in sorted(kept):
        text += (parts[2 * word] if word == previous + 1 else "…") + parts[2 * word + 1]
        previous = word
    return re.sub("…+", "…", text + (parts[-1] if 2 * previous + 3 == len(parts) else "…"))
