"""Masking of secrets: those we hold ourselves, and whatever looks like one in a run's logs."""

import re
import threading
from collections import deque
from functools import lru_cache

MASK = "[hidden]"
_LONGEST_CACHED = 200
_SHORTEST = 6  # masking anything shorter would garble ordinary words

_TOKEN_SHAPES = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        sk_[\w-]{8,}
      | sk-(?=[\w-]{24}|[\w-]{0,24}[A-Za-z0-9]{12})[\w-]+
      | (?:hf|gh[opsur]|gsk|wandb_v1)_[A-Za-z0-9]{16,}\w*
      | github_pat_\w{16,}
      | xox[a-z]-[\w-]{8,}
      | A[KS]IA[0-9A-Z]{16}
      | AIza[\w-]{30,}
      | eyJ[\w-]{5,2000}\.[\w-]{5,}\.[\w-]*
    )""",
    re.VERBOSE,
)
# The first group is the label, which stays.
_LABELLED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(\bbearer\s+|authorization\W{1,4}(?:basic|token)\s+)[\w.~+/=-]{8,}",
        r"(hooks\.slack(?:-gov)?\.com/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
        r"(://[^\s/:@]{0,100}:)[^\s/]{1,200}(?=@)",
        r"((?:api[ _-]?key(?: provided)?|(?:access|secret|[_?&])key|secret|signature|passw(?:or)?d"
        r"|token)[\"']?\s?[=:]\s?[\"']?|--(?:api-key|password|token) )"
        r"[^\s\"'&,;)}<]{8,}",
    )
]


class KnownSecrets:
    """The exact secrets that this process has met. Of those that rotate, the latest are kept."""

    def __init__(self) -> None:
        self._lasting: set[str] = set()
        self._rotating: deque[str] = deque(maxlen=16)
        self._lock = threading.Lock()

    def add(self, secret: str, rotates: bool) -> None:
        with self._lock:
            if not rotates:
                self._lasting.add(secret)
            elif secret not in self._rotating:
                self._rotating.append(secret)

    def found_in(self, text: str) -> list[str]:
        with self._lock:
            return [secret for secret in (*self._lasting, *self._rotating) if secret in text]


known = KnownSecrets()


def remember(secret: str, *, rotates: bool = False) -> None:
    """Mask this exact text wherever it turns up."""
    if len(secret) >= _SHORTEST:
        known.add(secret, rotates)


def mask(text: str) -> str:
    for secret in sorted(known.found_in(text), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _mask_by_shape_cached(text) if len(text) <= _LONGEST_CACHED else _mask_by_shape(text)


def _mask_by_shape(text: str) -> str:
    text = _TOKEN_SHAPES.sub(MASK, text)
    for pattern in _LABELLED:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


_mask_by_shape_cached = lru_cache(4096)(_mask_by_shape)  # the same names come with every poll
