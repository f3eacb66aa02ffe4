"""eval_decline: eval is materially worse than at its peak, beyond noise."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from watcher.analysis.curves import best_point, describe_best, describe_noise
from watcher.analysis.detectors.scene import Scene, said
from watcher.analysis.falls import Fall, measure_fall
from watcher.analysis.metrics import Metric, find_train, train_series
from watcher.analysis.noise import mean, noise
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice
from watcher.text import number

_NAME = Kind.EVAL_DECLINE.value
_CLEAR_TRAIN_MOVE = 2.0  # standard errors


def eval_decline(scene: Scene) -> Iterator[Finding]:
    metric, curve = scene.metric, scene.curve
    if metric is None or not curve:
        return
    fall, announced = _fall(scene, metric), scene.open_conditions.get(_NAME)
    if fall and fall.confirmed:
        if not announced:
            yield Firing(
                _falling(scene, metric, fall), Condition(_NAME, curve.steps[-1], fall.peak)
            )
    elif announced and curve.steps[-1] < (announced.step or 0):
        yield Cleared(_NAME)  # resumed from an earlier checkpoint: the fall is gone, not made good
    elif announced and fall and fall.regained:
        yield Cleared(_NAME, _recovered(scene, metric, fall))


def describe_decline(scene: Scene) -> str | None:
    """The evidence, if eval is in decline."""
    if scene.metric is None or not (fall := _fall(scene, scene.metric)) or not fall.confirmed:
        return None
    return f"The {scene.metric.label} is past its peak. {_describe_fall(scene, fall)}"


def _fall(scene: Scene, metric: Metric) -> Fall | None:
    return measure_fall(scene.curve, metric, scene.run.last_step, scene.judging.sensitivity)


def _falling(scene: Scene, metric: Metric, fall: Fall) -> Notice:
    what = "EVAL FALLING" if metric.sign > 0 else "EVAL WORSENING"
    best = best_point(scene.curve, metric)
    change = f"{metric.short_name} {number(best.value)} → {number(scene.curve.values[-1])}"
    state = "" if scene.run.steps_left == 0 else ", still running"
    has_checkpoint = best.step > 0
    return Notice(
        Kind.EVAL_DECLINE,
        f"{what} {scene.run.label}: {change}{state}",
        said(
            describe_best(scene.summary),
            _describe_fall(scene, fall),
            _describe_train(scene, metric, fall.peak_step),
            None if metric.is_loss else scene.describe_errors_after(fall.peak_step),
            scene.describe_progress(),
            "Check that the best checkpoint is served, then consider stopping the run."
            if has_checkpoint
            else "No checkpoint beats the untrained model; consider stopping the run.",
        ),
        f"watcher checkpoint {RUN}" if has_checkpoint else f"watcher report {RUN}",
    )


def _describe_fall(scene: Scene, fall: Fall) -> str:
    return (
        f"The last {fall.width} evals average {number(fall.level)}, against {number(fall.peak)} "
        f"around step {fall.peak_step}; {describe_noise(scene.summary)}."
    )


def _describe_train(scene: Scene, metric: Metric, peak_step: int) -> str | None:
    """Train that improves while eval worsens is overfitting. When both worsen, it is not."""
    choices = (
        (metric.short_name, metric.sign, train_series(scene.history, metric)),
        ("reward", 1, find_train(scene.history, "reward")),
        ("loss", -1, find_train(scene.history, "loss")),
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


def _recovered(scene: Scene, metric: Metric, fall: Fall) -> Notice:
    return Notice(
        Kind.RECOVERED,
        f"EVAL RECOVERED {scene.run.label}: {metric.short_name} back at {number(fall.level)}",
        said(
            f"The {metric.label} had been worse than at its peak, and has made that good.",
            describe_best(scene.summary),
            scene.describe_progress(),
        ),
        f"watcher report {RUN}",
    )
