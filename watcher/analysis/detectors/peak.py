"""eval_peak: a best eval that clearly beats the baseline has stood for a while."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from watcher.analysis.curves import Verdict, best_point, describe_best, describe_noise
from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.metrics import Metric
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice, Point, Series
from watcher.text import number, plural

_PREFIX = f"{Kind.EVAL_PEAK}:"
_FEWEST_EVALS_STOOD = 3
_SHARE_OF_EVALS_STOOD = 0.25
_FURTHER_GAIN = 1 / 3  # of the whole gain over the baseline


def eval_peak(inputs: DetectorInput) -> Iterator[Finding]:
    """The announced peak stays open, as the mark that the next one must clearly pass."""
    metric, curve = inputs.metric, inputs.curve
    if metric is None or not curve:
        return
    marks: dict[str, float] = {}
    for name, condition in inputs.open_conditions.items():
        if name.startswith(_PREFIX):
            if (value := _value_at(curve, condition.step)) is None:
                yield Cleared(name)  # the run was resumed from before it
            else:
                marks[name] = value

    best = best_point(curve, metric)
    name, stood = f"{_PREFIX}{best.step}", len(curve) - bisect_right(curve.steps, best.step)
    if name in marks or stood < max(_FEWEST_EVALS_STOOD, _SHARE_OF_EVALS_STOOD * len(curve)):
        return
    if _is_news(inputs, best, list(marks.values())):
        yield from map(Cleared, marks)
        yield Firing(_notice(inputs, metric, best, stood), Condition(name, *best))


def _value_at(curve: Series, step: int | None) -> float | None:
    at = bisect_left(curve.steps, step or 0)
    return curve.values[at] if at < len(curve) and curve.steps[at] == step else None


def _is_news(inputs: DetectorInput, best: Point, earlier_peaks: list[float]) -> bool:
    summary = inputs.summary
    if summary.verdict is not Verdict.BEAT_BASELINE or summary.baseline is None:
        return False
    further = _FURTHER_GAIN * abs(best.value - summary.baseline.value)
    return all(
        abs(best.value - peak) > max(further, summary.margin(peak)) for peak in earlier_peaks
    )


def _notice(inputs: DetectorInput, metric: Metric, best: Point, stood: int) -> Notice:
    latest, value = number(inputs.curve.values[-1]), number(best.value)
    return Notice(
        Kind.EVAL_PEAK,
        f"EVAL PEAK {inputs.run.label}: {metric.short_name} {value} at step {best.step}",
        non_empty_lines(
            describe_best(inputs.summary),
            f"Unbeaten for {plural(stood, 'eval')}; the latest is {latest}, "
            f"with {describe_noise(inputs.summary)}.",
            inputs.describe_progress(),
        ),
        f"watcher checkpoint {RUN}",
    )
