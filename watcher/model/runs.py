"""A run: what the platform says about it, and what we remember."""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from watcher.model.alerts import Kind
from watcher.model.evals import EvalSnapshot
from watcher.model.scalars import EvalOverrides
from watcher.text import clip_name

# Statuses stay plain text, because the platform may invent new ones.
LIVE = frozenset({"pending", "active"})
ENDED = frozenset({"complete", "cancelled", "failed", "stalled", "out_of_credits", "billing_error"})


class Phase(StrEnum):
    """What a source's status means for watching."""

    PENDING = auto()
    RUNNING = auto()
    COMPLETE = auto()
    CANCELLED = auto()
    FAILED = auto()
    UNKNOWN = auto()

    @property
    def has_ended(self) -> bool:
        return self in (Phase.COMPLETE, Phase.CANCELLED, Phase.FAILED)


class Ability(StrEnum):
    """What only some sources can do. Each is named for the command that needs it."""

    LOGS = auto()
    STOP = auto()
    ROLLOUTS = auto()
    CHECKPOINT = auto()


@dataclass(frozen=True, slots=True)
class SourceInfo:
    """How a source describes itself. It is stored, so that its runs can be shown offline."""

    id: str  # such as "castform/prod"; with a run's id it identifies the run
    name: str  # the user's name for it, or else its id
    title: str  # for use in a sentence, such as "Castform" or "the folder /data/runs"
    abilities: frozenset[Ability] = frozenset()
    reports_crashes: bool = False  # if not, a run that died looks like one that hangs
    login_fix: str | None = None  # what to do when its credential is rejected


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What a source says about a run. A field at its default was left out, and unsets nothing."""

    id: str
    status: str = ""  # the source's own word; a list leaves it out if only a read can tell
    phase: Phase = Phase.RUNNING
    failure: Kind = Kind.FAILED  # the alert for the phase FAILED
    crashed: bool = False  # it is called complete, but the trainer never closed its log
    name: str | None = None
    url: str = ""
    created_at: float | None = None
    updated_at: float | None = None  # when it last logged anything
    revision: str | None = None  # changes whenever there is something new to read
    total_steps: int | None = None  # steps count from 0, so this is the last planned step plus 1
    latest_step: int | None = None
    error_count: int | None = None
    activity: str | None = None
    launch_args: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Details:
    latest_step: int | None
    modes: tuple[str, ...]
    error_count: int


@dataclass(frozen=True, slots=True)
class LogEntry:
    at: float | None
    level: str
    content: str
    traceback: str | None = None


@dataclass(frozen=True, slots=True)
class ExternalEval:
    """Another model's average on the run's eval examples; None if it could not be fetched."""

    id: str
    name: str
    average: float | None


@dataclass(frozen=True, slots=True)
class Pace:
    """The stall clock, and how fast the run has been going."""

    quiet_for: float = 0.0  # for a pending run, the time that it has waited
    was_overdue: bool = False  # at a good poll
    moves: int = 0
    longest_gaps: tuple[float, float] = (0.0, 0.0)  # in the previous block of moves, and this one
    timed_seconds: float = 0.0
    timed_steps: int = 0


class AutoStop(StrEnum):
    OFF = "off"
    DRY_RUN = "dry_run"
    ARMED = "armed"
    REQUESTED = "requested"  # the one request is out, and its outcome not yet reported
    DONE = "done"


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    source: str = ""
    key: int = 0  # in the database; 0 for a run that is not registered
    url: str = ""

    # As the platform last reported it.
    name: str | None = None
    status: str = "active"
    created_at: float | None = None
    total_steps: int | None = None
    activity: str | None = None
    latest_step: int | None = None
    modes: tuple[str, ...] = ()
    error_count: int = 0

    # The user's choices.
    watched: bool = True
    judging: EvalOverrides = field(default_factory=EvalOverrides)
    auto_stop: AutoStop = AutoStop.OFF
    stop_requested_at: float | None = None

    # What polling has learned.
    listed: bool = True  # False: the account's list lacks it, so its status is fetched by id
    status_since: float | None = None
    announced_status: str | None = None  # differs from `status` while an alert may be owed
    settled: bool = False  # ended, and its last scalars are in
    attempted_at: float | None = None
    polled_at: float | None = None  # the last poll that got all it asked for
    unchanged_polls: int = 0
    polls_since_scalars: int = 0
    scalars_digest: int | None = None
    pace: Pace = field(default_factory=Pace)
    error_marks: tuple[tuple[int, int], ...] = ()  # recent (step, error count), oldest first
    unreadable_for: float | None = None
    stop_in: float | None = None  # what is left of an announced auto-stop's grace
    glance: EvalSnapshot | None = None

    def with_info(self, info: RunInfo) -> "Run":
        """Updated from a reply. The list leaves fields out, which does not unset them."""
        return replace(
            self,
            status=info.status,
            name=info.name or self.name,
            created_at=info.created_at or self.created_at,
            total_steps=info.total_steps or self.total_steps,
            activity=info.activity or (self.activity if info.status == self.status else None),
        )

    def with_details(self, details: Details) -> "Run":
        return replace(
            self,
            latest_step=self.latest_step if details.latest_step is None else details.latest_step,
            modes=details.modes,
            error_count=details.error_count,
        )

    def with_step(self, step: int) -> "Run":
        return replace(self, latest_step=step)

    def can(self, ability: Ability) -> bool:
        return self.source.startswith("castform/")

    @property
    def overrides(self) -> EvalOverrides:
        return self.judging

    def is_stale(self, now: float, limit: float) -> bool:
        """An ended run's last scalars stay true; a live run's should be renewed every poll."""
        return self.polled_at is None or (not self.settled and abs(now - self.polled_at) > limit)

    @property
    def label(self) -> str:
        return clip_name(self.name or self.id, 60)

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def has_unannounced_end(self) -> bool:
        return self.ended and self.status != self.announced_status

    @property
    def last_step(self) -> int | None:
        """Steps count from 0."""
        return self.total_steps - 1 if self.total_steps else None

    @property
    def progress(self) -> str:
        """Such as "142/299"."""
        step = "-" if self.latest_step is None else str(self.latest_step)
        return step if self.last_step is None else f"{step}/{self.last_step}"

    @property
    def at_step(self) -> str:
        """A phrase to append, such as " at step 142/299"; empty if nothing is known."""
        if self.latest_step is None:
            return " before its first step" if self.polled_at else ""
        return f" at step {self.progress}"

    @property
    def steps_left(self) -> int | None:
        if self.last_step is None or self.latest_step is None:
            return None
        return max(0, self.last_step - self.latest_step)

    @property
    def seconds_left(self) -> float | None:
        if self.status != "active" or self.steps_left is None or not self.pace.timed_steps:
            return None
        if self.pace.quiet_for > 4 * max(self.pace.longest_gaps):
            return None  # at this standstill any figure would be a false comfort
        return self.steps_left * self.pace.timed_seconds / self.pace.timed_steps
