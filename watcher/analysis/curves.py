"""What an eval curve amounts to: baseline, best, final, and a verdict that respects noise."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from watcher.analysis.metrics import Metric, choose_metric
from watcher.analysis.noise import levels, mean, noise
from watcher.model import EvalOverrides, History, Point, Series
from watcher.text import number, plural

FEWEST_EVALS = 4

_SURE = 2.0  # standard deviations
_NEGLIGIBLE = 0.01  # of a value's size, however clean the curve
_LUCK_OF_A_SCORE = 0.4  # of a value's size, shared among the evals
_LUCK_OF_A_LOSS = 0.1


class Verdict(StrEnum):
    BEAT_BASELINE = auto()
    NO_CHANGE = auto()
    WORSE = auto()
    TOO_FEW_EVALS = auto()


VERDICT_WORDS: dict[str, str] = {
    Verdict.BEAT_BASELINE: "beat the baseline",
    Verdict.NO_CHANGE: "no better than the baseline",
    Verdict.WORSE: "worse than the baseline",
    Verdict.TOO_FEW_EVALS: "too few evals to judge",
}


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

    def margin(self, value: float, among: int = 1, width: int = 1) -> float:
        """How far noise can put the best of `among` means of `width` evals from this one eval."""
        deviations = _SURE + math.sqrt(2 * math.log(max(2, among)) / width)
        # Noise that is estimated from a handful of evals can come out as none at all.
        luck = _LUCK_OF_A_LOSS if self.metric and self.metric.is_loss else _LUCK_OF_A_SCORE
        doubt = max(_NEGLIGIBLE, luck / max(2, len(self.curve) - 2))
        return deviations * (self.noise or 0.0) + doubt * abs(value)


def summarize(history: History, overrides: EvalOverrides) -> Summary:
    metric = choose_metric(history, overrides)
    curve = metric.series(history).finite() if metric else Series([], [])
    return summarize_curve(metric, curve, overrides.baseline)


def summarize_curve(metric: Metric | None, curve: Series, given_baseline: float | None) -> Summary:
    given = None if given_baseline is None else Point(0, given_baseline)
    if metric is None or not curve:
        return Summary(metric, curve, given)
    baseline = given or Point(curve.steps[0], curve.values[0])
    final = Point(curve.steps[-1], curve.values[-1])
    summary = Summary(metric, curve, baseline, best_point(curve, metric), final)
    if len(curve) < FEWEST_EVALS:
        return summary
    scores = curve.values if metric.sign > 0 else [-value for value in curve.values]
    summary = replace(summary, noise=noise(scores))
    trained = scores[1:] if curve.steps[0] == baseline.step else scores
    return replace(summary, verdict=_verdict(summary, metric.sign * baseline.value, trained))


def best_point(curve: Series, metric: Metric) -> Point:
    """Of equals, the earliest."""
    value = max(curve.values) if metric.sign > 0 else min(curve.values)
    return Point(curve.steps[curve.values.index(value)], value)


def differ(a: Summary, b: Summary) -> bool:
    """Whether two runs' best evals are further apart than noise explains."""
    if not a.best or not b.best or a.noise is None or b.noise is None:
        return False
    size = max(abs(a.best.value), abs(b.best.value))
    margin = max(_SURE * math.hypot(a.noise, b.noise), _NEGLIGIBLE * size)
    return abs(a.best.value - b.best.value) > margin


def describe_best(summary: Summary) -> str | None:
    """Such as "Best eval reward 0.58 at step 120; baseline 0.41."."""
    if not (summary.metric and summary.best and summary.baseline):
        return None
    return (
        f"Best {summary.metric.label} {number(summary.best.value)} at step {summary.best.step}; "
        f"{summary.baseline_name} {number(summary.baseline.value)}."
    )


def describe_noise(summary: Summary) -> str:
    """A phrase, such as "noise about ±0.02"."""
    if not summary.noise:
        return "no noise to be seen"
    return f"noise about ±{number(float(f'{summary.noise:.2g}'))}"


def describe_outcome(summary: Summary) -> list[str]:
    """Baseline, best, final and verdict, and a warning if the last checkpoint is the wrong one."""
    best, final, headline = summary.best, summary.final, describe_best(summary)
    if not (best and final and headline):
        return ["There is no eval to judge it by."]
    lines = [f"{headline} Final {number(final.value)} at step {final.step}.", _in_words(summary)]
    is_clearly_past_best = abs(best.value - final.value) > summary.margin(
        best.value, among=len(summary.curve)
    )
    if summary.verdict is Verdict.BEAT_BASELINE and is_clearly_past_best:
        lines.append(f"The last checkpoint is not the one to keep: use step {best.step}.")
    return lines


def _verdict(summary: Summary, baseline: float, trained: list[float]) -> Verdict:
    # Single evals show a sharp peak, and their means a small gain that lasts.
    widths = {1, max(1, len(trained) // 4)}
    for width in widths:
        gain = max(levels(trained, width)) - baseline
        if gain > summary.margin(baseline, len(trained) // width, width):
            return Verdict.BEAT_BASELINE
    width = max(widths)
    loss = baseline - mean(trained[-width:])
    return Verdict.WORSE if loss > summary.margin(baseline, width=width) else Verdict.NO_CHANGE


def _in_words(summary: Summary) -> str:
    baseline, jitter = summary.baseline_name, describe_noise(summary)
    return {
        Verdict.BEAT_BASELINE: f"It beat the {baseline} ({jitter}).",
        Verdict.NO_CHANGE: f"No clear change from the {baseline} ({jitter}).",
        Verdict.WORSE: f"Worse than the {baseline}: no checkpoint clearly beat it ({jitter}).",
        Verdict.TOO_FEW_EVALS: (
            f"Too few evals for a verdict: {plural(len(summary.curve), 'eval')}, "
            f"and it takes {FEWEST_EVALS}."
        ),
    }[summary.verdict]
