"""What one look at a run found, and what judging it takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from watcher.analysis.curves import Summary, summarize
from watcher.config import Rules, Settings
from watcher.model import (
    Condition,
    Details,
    ExternalEval,
    Growths,
    History,
    Kind,
    LogEntry,
    Notice,
    Run,
    RunInfo,
)


@dataclass(frozen=True, slots=True)
class Progress:
    """An attempt to fetch a run's step and scalars. Whatever it could not get is None."""

    details: Details | None = None
    scalars_digest: int | None = None
    scalars: History | None = None  # also None if not asked for, or the same as last time
    growths: Growths | None = None  # has the new points of series that `scalars` leaves out
    trouble: str | None = None
    missing: bool = False
    elapsed: float | None = None  # since the last attempt, by a clock that nobody can set


@dataclass(frozen=True, slots=True)
class Observation:
    run_key: int  # 0 for a run that has just been discovered
    at: float
    info: RunInfo | None = None
    listed: bool | None = None
    progress: Progress | None = None
    logs: Sequence[LogEntry] | None = None
    external: Sequence[ExternalEval] = ()
    based_on: str | None = None  # the status that the run had when a slow fetch began


@dataclass(frozen=True, slots=True)
class PollContext:
    """Everything about one evaluation that stays fixed while the run's state is worked out."""

    before: Run
    seen: Observation
    scalars_changed: bool
    history: Callable[[], History]  # a function, because most polls never need it
    open: Mapping[str, Condition]
    settings: Settings

    @property
    def rules(self) -> Rules:
        return self.settings.rules

    @property
    def is_good_poll(self) -> bool:
        return self.seen.progress is not None and self.seen.progress.trouble is None

    @property
    def moved(self) -> bool:
        details = self.seen.progress and self.seen.progress.details
        step = details.latest_step if details else None
        return self.scalars_changed or step not in (None, self.before.latest_step)

    @property
    def elapsed(self) -> float:
        """Since the last attempt. Only across a restart does this rest on the wall clock."""
        if self.seen.progress is None or self.before.attempted_at is None:
            return 0.0
        if self.seen.progress.elapsed is not None:
            return self.seen.progress.elapsed
        return max(0.0, self.seen.at - self.before.attempted_at)

    def summary(self) -> Summary:
        return summarize(self.history(), self.before.judging.over(self.rules.overrides))


def recovery(title: str, *lines: str) -> Notice:
    return Notice(Kind.RECOVERED, f"RECOVERED {title}", lines)
