"""eval_flat: well into the run, eval has not left the baseline."""

import math
from collections.abc import Iterator
from itertools import pairwise

from watcher.analysis.curves import Summary, Verdict, describe_best, describe_noise
from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.metrics import Metric
from watcher.analysis.noise import mean, pooled
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice, Point
from watcher.text import number, plural

_NAME = Kind.EVAL_FLAT.value
_FEWEST_EVALS = 8
_SHARE_OF_RUN = 0.5
_EVALS_WITHOUT_A_PLAN = 15
_EVALS_WHATEVER_THE_PLAN = 100
_EVALS_FOR_A_TYPICAL_MOVE = 20
_MOVES_APART = 2.0  # between two thirds, that is about 1.6 standard errors
_NEGLIGIBLE = 0.01
_FAR_FROM_PROVEN = 0.75  # of the lead that would beat the baseline


def eval_flat(inputs: DetectorInput) -> Iterator[Finding]:
    if inputs.metric is None:
        return
    if _NAME in inputs.open_conditions:
        if inputs.summary.verdict is Verdict.BEAT_BASELINE:
            yield Cleared(_NAME, _moving(inputs, inputs.metric))
    elif _is_well_into_the_run(inputs) and _is_level(inputs.curve.values):
        summary = inputs.summary
        if summary.baseline and _is_at_baseline(summary, summary.baseline):
            notice = _flat(inputs, inputs.metric, summary.baseline)
            yield Firing(notice, Condition(_NAME, inputs.curve.steps[-1]))


def _is_well_into_the_run(inputs: DetectorInput) -> bool:
    evals, last_step = len(inputs.curve), inputs.run.last_step
    if last_step is None:
        return evals >= _EVALS_WITHOUT_A_PLAN
    if evals < _FEWEST_EVALS:
        return False
    first, latest = inputs.curve.steps[0], inputs.curve.steps[-1]
    is_half_done = latest - first >= _SHARE_OF_RUN * (last_step - first)
    return is_half_done or evals >= _EVALS_WHATEVER_THE_PLAN


def _is_level(values: list[float]) -> bool:
    """The baseline is one noisy eval, so a slow climb shows sooner between thirds of the curve."""
    width = len(values) // 3
    thirds = pooled(values, width)
    move = mean([abs(a - b) for a, b in pairwise(values[-_EVALS_FOR_A_TYPICAL_MOVE:])])
    allowed = _MOVES_APART * move / math.sqrt(width) + _NEGLIGIBLE * abs(thirds[0])
    return max(thirds) - min(thirds) <= allowed


def _is_at_baseline(summary: Summary, baseline: Point) -> bool:
    """Stricter than the verdict `no_change`, which a gain that is not yet proven also gets."""
    if summary.verdict is not Verdict.NO_CHANGE or summary.best is None:
        return False
    lead = abs(summary.best.value - baseline.value)
    return lead <= _FAR_FROM_PROVEN * summary.margin(baseline.value, among=len(summary.curve))


def _flat(inputs: DetectorInput, metric: Metric, baseline: Point) -> Notice:
    summary, values = inputs.summary, inputs.curve.values
    level = number(mean(values[-(len(values) // 3) :]))
    return Notice(
        Kind.EVAL_FLAT,
        f"EVAL FLAT {inputs.run.label}: {metric.short_name} still at {level}",
        non_empty_lines(
            f"After {plural(len(values), 'eval')} it has not left the {summary.baseline_name} "
            f"of {number(baseline.value)}; {describe_noise(summary)}.",
            inputs.describe_progress(),
            "Read some rollouts and audit the reward before changing data or launching again."
            if metric.is_reward
            else "Check the data and the learning rate before launching again.",
        ),
        f"watcher rollouts {RUN} --audit" if metric.is_reward else f"watcher report {RUN}",
    )


def _moving(inputs: DetectorInput, metric: Metric) -> Notice:
    summary = inputs.summary
    return Notice(
        Kind.RECOVERED,
        f"EVAL IMPROVING {inputs.run.label}: {metric.short_name} is no longer flat",
        non_empty_lines(describe_best(summary), inputs.describe_progress()),
        f"watcher report {RUN}",
    )
