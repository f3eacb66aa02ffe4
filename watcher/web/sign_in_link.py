"""A link that signs a browser in, so that the token itself is never in an address."""

from watcher.signing import sign
from watcher.times import HOUR

SIGN_IN = "sign in"
SIGN_IN_LIFE = HOUR


def sign_in_link(base: str, token: str, now: float) -> str:
    return f"{base}/login/{sign(token, SIGN_IN, '0', now + SIGN_IN_LIFE)}"
