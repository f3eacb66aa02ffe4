"""eval_decline: eval is materially worse than at its peak, beyond noise."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from watcher.analysis.curves import best_point, describe_best, describe_noise
from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.falls import Fall, measure_fall
from watcher.analysis.metrics import Metric, find_train, train_series
from watcher.analysis.noise import mean, noise
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice
from watcher.text import number

_NAME = Kind.EVAL_DECLINE.value
_CLEAR_TRAIN_MOVE = 2.0  # standard errors


def eval_decline(inputs: DetectorInput) -> Iterator[Finding]:
    metric, curve = inputs.metric, inputs.curve
    if metric is None or not curve:
        return
    fall, announced = _fall(inputs, metric), inputs.open_conditions.get(_NAME)
    if fall and fall.confirmed:
        if not announced:
            yield Firing(
                _falling(inputs, metric, fall), Condition(_NAME, curve.steps[-1], fall.peak)
            )
    elif announced and curve.steps[-1] < (announced.step or 0):
        yield Cleared(_NAME)  # resumed from an earlier checkpoint: the fall is gone, not made good
    elif announced and fall and fall.regained:
        yield Cleared(_NAME, _recovered(inputs, metric, fall))


def describe_decline(inputs: DetectorInput) -> str | None:
    """The evidence, if eval is in decline."""
    if inputs.metric is None or not (fall := _fall(inputs, inputs.metric)) or not fall.confirmed:
        return None
    return f"The {inputs.metric.label} is past its peak. {_describe_fall(inputs, fall)}"


def _fall(inputs: DetectorInput, metric: Metric) -> Fall | None:
    return measure_fall(inputs.curve, metric, inputs.run.last_step, inputs.overrides.sensitivity)


def _falling(inputs: DetectorInput, metric: Metric, fall: Fall) -> Notice:
    what = "EVAL FALLING" if metric.sign > 0 else "EVAL WORSENING"
    best = best_point(inputs.curve, metric)
    change = f"{metric.short_name} {number(best.value)} → {number(inputs.curve.values[-1])}"
    state = "" if inputs.run.steps_left == 0 else ", still running"
    has_checkpoint = best.step > 0
    return Notice(
        Kind.EVAL_DECLINE,
        f"{what} {inputs.run.label}: {change}{state}",
        non_empty_lines(
            describe_best(inputs.summary),
            _describe_fall(inputs, fall),
            _describe_train(inputs, metric, fall.peak_step),
            None if metric.is_loss else inputs.describe_errors_after(fall.peak_step),
            inputs.describe_progress(),
            "Check that the best checkpoint is served, then consider stopping the run."
            if has_checkpoint
            else "No checkpoint beats the untrained model; consider stopping the run.",
        ),
        f"watcher checkpoint {RUN}" if has_checkpoint else f"watcher report {RUN}",
    )


def _describe_fall(inputs: DetectorInput, fall: Fall) -> str:
    return (
        f"The last {fall.width} evals average {number(fall.level)}, against {number(fall.peak)} "
        f"around step {fall.peak_step}; {describe_noise(inputs.summary)}."
    )


def _describe_train(inputs: DetectorInput, metric: Metric, peak_step: int) -> str | None:
    """Train that improves while eval worsens is overfitting. When both worsen, it is not."""
    choices = (
        (metric.short_name, metric.sign, train_series(inputs.history, metric)),
        ("reward", 1, find_train(inputs.history, "reward")),
        ("loss", -1, find_train(inputs.history, "loss")),
    )
    name, sign, logged = next((choice for choice in choices if choice[2]), choices[0])
    if not logged:
        return None
    train = logged.finite()
    split = max(1, bisect_right(train.steps, peak_step))
    if split >= len(train):
        return None
    width = max(1, (len(train) - split) // 3)
    around_peak = train.values[max(0, split - 1 - width // 2) : split + width // 2]
    then, now = mean(around_peak), mean(train.values[-width:])
    jitter = noise([sign * value for value in train.values])
    if abs(now - then) <= _CLEAR_TRAIN_MOVE * jitter * math.sqrt(2 / width) + 1e-3 * abs(then):
        return f"Train {name} is steady, at about {number(now)}."
    moved = f"Train {name} {'rose' if now > then else 'fell'} {number(then)} → {number(now)}"
    if sign * (now - then) > 0:
        return f"{moved}, so this looks like overfitting."
    return f"{moved} as well, so training itself is going wrong."


def _recovered(inputs: DetectorInput, metric: Metric, fall: Fall) -> Notice:
    return Notice(
        Kind.RECOVERED,
        f"EVAL RECOVERED {inputs.run.label}: {metric.short_name} back at {number(fall.level)}",
        non_empty_lines(
            f"The {metric.label} had been worse than at its peak, and has made that good.",
            describe_best(inputs.summary),
            inputs.describe_progress(),
        ),
        f"watcher report {RUN}",
    )
