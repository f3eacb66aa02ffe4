"""How long a run has been active, and what the user pays for that."""

from dataclasses import dataclass
from enum import StrEnum, auto


class TimeBasis(StrEnum):
    """How a run's active time is known."""

    WATCHED = auto()
    CREATION = auto()  # it had started when we first looked, so any wait in a queue counts too
    FIRST_SIGHT = auto()  # nothing says when it started, so the time before we looked is missing
    PARTLY_UNSEEN = auto()  # it started or ended while we could not look


@dataclass(frozen=True, slots=True)
class ActiveTime:
    seconds: float
    until: float  # the moment up to which they are counted
    basis: TimeBasis = TimeBasis.WATCHED


@dataclass(frozen=True, slots=True)
class Price:
    per_hour: float | None = None
    unit: str = "credits"
