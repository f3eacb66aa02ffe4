"""What every detector is shown, and the sentences of evidence that they share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from watcher.analysis.curves import Summary, summarize_curve
from watcher.analysis.metrics import Metric, choose_metric
from watcher.config.settings import Rules
from watcher.model import Condition, EvalOverrides, Finding, History, LogEntry, Run, Series
from watcher.text import plural
from watcher.times import duration


@dataclass(frozen=True)
class DetectorInput:
    """Each part is worked out when a detector first asks, because most polls need few of them."""

    run: Run
    history: History
    open_conditions: Mapping[str, Condition]
    rules: Rules
    logs: Sequence[LogEntry] = ()

    @cached_property
    def overrides(self) -> EvalOverrides:
        return self.run.overrides.over(self.rules.overrides)

    @cached_property
    def metric(self) -> Metric | None:
        return choose_metric(self.history, self.overrides)

    @cached_property
    def curve(self) -> Series:
        """The finite evals of the judged metric."""
        metric = self.metric
        return metric.series(self.history).finite() if metric else Series([], [])

    @cached_property
    def summary(self) -> Summary:
        return summarize_curve(self.metric, self.curve, self.overrides.baseline)

    def describe_progress(self) -> str | None:
        """Such as "Now at step 240/399: 159 steps left, about 2 h 40 min."."""
        run = self.run
        if run.latest_step is None:
            return None
        left = f": {plural(run.steps_left, 'step')} left" if run.steps_left else ""
        time = f", about {duration(run.seconds_left)}" if run.seconds_left else ""
        return f"Now at step {run.progress}{left}{time}."

    def describe_errors_after(self, step: int) -> str | None:
        """A failing judge scores zero, which looks just like a model gone wrong."""
        marks = self.run.error_marks
        if not marks:
            return None
        before = next((count for at, count in reversed(marks) if at <= step), marks[0][1])
        now = max(marks[-1][1], self.run.error_count)
        if now <= before:
            return None
        return (
            f"Environment errors rose {before:,} → {now:,} meanwhile, "
            "so a failing judge may be the cause, and not the model."
        )


Detector = Callable[[DetectorInput], Iterable[Finding]]


def non_empty_lines(*lines: str | None) -> tuple[str, ...]:
    return tuple(filter(None, lines))
