"""What a run's evals amount to, in the form that is stored beside the run."""

from dataclasses import dataclass

from watcher.model.scalars import Point


@dataclass(frozen=True, slots=True)
class EvalSnapshot:
    """The eval curve in brief, kept so that listing runs reads no history."""

    metric: str
    baseline: Point
    best: Point
    latest: Point
    verdict: str
    sparkline: str
