"""What every detector is shown."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from watcher.analysis.curves import Summary, summarize
from watcher.config.settings import Rules
from watcher.model import Condition, Finding, History, Judging, Run
from watcher.text import plural
from watcher.times import duration


@dataclass(frozen=True)
class Scene:
    run: Run
    history: History
    open_conditions: Mapping[str, Condition]
    rules: Rules

    @cached_property
    def judging(self) -> Judging:
        return self.run.judging.over(self.rules.judging)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.history, self.judging)

    def describe_progress(self) -> str:
        """Such as "Now at step 240/399: 159 steps left, about 2 h 40 min."."""
        run = self.run
        if run.latest_step is None:
            return "The run has not reported its step."
        left = f": {plural(run.steps_left, 'step')} left" if run.steps_left else ""
        time = f", about {duration(run.seconds_left)}" if run.seconds_left else ""
        return f"Now at step {run.progress}{left}{time}."


Detector = Callable[[Scene], Iterable[Finding]]
