"""What an eval curve amounts to: baseline, best, final, and a verdict that respects noise."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

from watcher.analysis.metrics import Metric, choose_metric
from watcher.analysis.noise import noise
from watcher.model import History, Judging, Point, Series
from watcher.text import number, plural

FEWEST_EVALS = 4


class Verdict(StrEnum):
    BEAT_BASELINE = auto()
    NO_CHANGE = auto()
    WORSE = auto()
    TOO_FEW_EVALS = auto()


@dataclass(frozen=True, slots=True)
class Summary:
    metric: Metric | None
    curve: Series  # the finite evals of the judged metric
    baseline: Point | None = None
    best: Point | None = None
    final: Point | None = None
    noise: float | None = None  # the standard deviation of one eval
    verdict: Verdict = Verdict.TOO_FEW_EVALS

    @property
    def baseline_name(self) -> str:
        """An eval taken after training began is no true baseline, and is not called one."""
        return "first eval" if self.baseline and self.baseline.step > 0 else "baseline"


def summarize(history: History, judging: Judging) -> Summary:
    metric = choose_metric(history, judging)
    curve = history[metric.mode][metric.name].finite() if metric else Series([], [])
    given = None if judging.baseline is None else Point(0, judging.baseline)
    if metric is None or not curve:
        return Summary(metric, curve, given)
    scores = [metric.sign * value for value in curve.values]
    top = scores.index(max(scores))
    baseline = given or Point(curve.steps[0], curve.values[0])
    best, final = (Point(curve.steps[i], curve.values[i]) for i in (top, -1))
    if len(curve) < FEWEST_EVALS:
        return Summary(metric, curve, baseline, best, final)
    jitter, start = noise(scores), metric.sign * baseline.value
    verdict = Verdict.NO_CHANGE
    if scores[top] - start > jitter * (2 + math.sqrt(2 * math.log(len(scores)))):
        verdict = Verdict.BEAT_BASELINE
    elif start - scores[-1] > 3 * jitter:
        verdict = Verdict.WORSE
    return Summary(metric, curve, baseline, best, final, jitter, verdict)


def differ(a: Summary, b: Summary) -> bool:
    """Whether two runs' best evals are further apart than noise explains."""
    if not a.best or not b.best or a.noise is None or b.noise is None:
        return False
    return abs(a.best.value - b.best.value) > 2 * math.hypot(a.noise, b.noise)


def describe_best(summary: Summary) -> str | None:
    if not (summary.metric and summary.best and summary.baseline):
        return None
    return (
        f"Best {summary.metric.label} {number(summary.best.value)} at step {summary.best.step}; "
        f"{summary.baseline_name} {number(summary.baseline.value)}."
    )


def describe_outcome(summary: Summary) -> list[str]:
    best = describe_best(summary)
    if not best or not summary.final:
        return ["There is no eval to judge it by."]
    return [
        best,
        f"Final {number(summary.final.value)} at step {summary.final.step}.",
        f"{summary.verdict} after {plural(len(summary.curve), 'eval')}.",
    ]
