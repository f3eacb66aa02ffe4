"""Channel URLs: checked without ever being quoted, since each one is a secret."""

import os
import re
from urllib.parse import unquote

from watcher import secrets
from watcher.errors import UsageError

_AUTHORITY = re.compile(r"[\w+-]+://([^/?]*)")
_SECRET_PARAMETER = re.compile(r"[?&][^=&]*(?:pass|token|key|secret|sig|auth)[^=&]*=([^&]+)", re.I)
_THIS_MACHINE = "localhost,127.0.0.1,::1"


def remember_secrets(url: str) -> None:
    if not (found := _AUTHORITY.match(url)):
        return  # no URL at all, and refused without being quoted
    authority = found[1]
    login, _, host = authority.rpartition("@")
    password = login.partition(":")[2]
    pieces = [login, *re.split(r"[/?&=]", url[found.end() :])]
    if not re.search(r"[.:]|localhost", host):  # as in slack://TOKEN/TOKEN/TOKEN
        pieces.append(host)
    tokens = [piece for piece in pieces if _looks_random(piece)]
    for secret in (url, password, *_SECRET_PARAMETER.findall(url), *tokens):
        secrets.remember(secret)
        secrets.remember(unquote(secret))


def _looks_random(piece: str) -> bool:
    """Not a word, a host or a mail address, whose masking would garble messages and links."""
    if len(piece) >= 32:
        return True
    return len(piece) >= 9 and not re.fullmatch(r"[a-z_-]{1,15}|.*(?:[.@]|%40).*", piece)


def check_mail_url(url: str) -> None:
    """An unencoded character in the password would send the mail, and it, to another host."""
    authority = found[1] if (found := _AUTHORITY.match(url)) else ""
    host = authority.rpartition("@")[2]
    has_sound_port = re.fullmatch(r"(\[[^\]]+\]|[^:]*)(:\d+)?", host)
    has_later_login = re.search(r"^[^?]*://[^/]*:[^?]*@[^/?]*/[^?]*@[^/?]*:\d", url)
    if "#" in url or authority.count("@") > 1 or not has_sound_port or has_later_login:
        raise UsageError(
            "in a mail URL's user name and password, write @ as %40, / as %2F, ? as %3F, # as %23"
        )


def exempt_this_machine_from_proxies() -> None:
    """apprise obeys HTTP_PROXY even for loopback, and has no setting for it."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if _THIS_MACHINE not in exempt and exempt != "*":
        os.environ["no_proxy"] = f"{exempt},{_THIS_MACHINE}".lstrip(",")
