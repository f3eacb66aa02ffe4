"""What the watcher knows about itself."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Outage:
    start: float
    end: float
    reason: str


@dataclass(frozen=True, slots=True)
class SourceHealth:
    """How well we can see one source."""

    discovering_since: float | None = None
    attempted_at: float | None = None
    good_at: float | None = None
    failures: int = 0
    failing_for: float = 0.0
    error: str | None = None
    rejections: int = 0  # the latest failures in a row that were about the credential
    blind_spells: tuple[Outage, ...] = ()


@dataclass(frozen=True, slots=True)
class DaemonStatus:
    """The daemon's account of itself, for commands that do not share its environment."""

    at: float = 0.0
    pid: int = 0
    source: str = ""
    status_every: float = 0.0
    channels: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    credential: str | None = None  # where it comes from, never the credential itself
    credential_expires_at: float | None = None
    has_heartbeat: bool = False
    heartbeat_at: float | None = None
    heartbeat_error: str | None = None


@dataclass(frozen=True, slots=True)
class DigestMark:
    """The moment up to which a digest has told the story."""

    at: float | None = None
