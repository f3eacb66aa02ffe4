"""What a source hands over: a reading of a run, and the state of its login."""

from dataclasses import dataclass, field

from watcher.model.runs import RunInfo
from watcher.model.scalars import History


@dataclass(frozen=True, slots=True)
class Reading:
    """What is new in one run since a cursor. The store applies the three changes in this order."""

    info: RunInfo  # the run as it now stands, with its latest step
    cursor: str | None  # to be passed to the next read; saved together with the points
    discard_from: int | None = None  # every stored point at this step or later is void
    replaced: History = field(default_factory=dict)  # whole series
    appended: History = field(default_factory=dict)  # each replaces its series from its first step
    is_partial: bool = False  # there is more to read at once; a long log comes in pieces
    problem: str | None = None  # why a part could not be read; the rest still counts
    retry_after: float | None = None  # seconds that the source asked us to wait

    @property
    def has_points(self) -> bool:
        """Whether applying it could change the stored history."""
        return self.discard_from is not None or bool(self.replaced or self.appended)


@dataclass(frozen=True, slots=True)
class Login:
    """The credential that a source uses, without the secret itself."""

    origin: str  # such as "CASTFORM_API_KEY"
    expires_at: float | None = None
