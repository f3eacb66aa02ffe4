"""eval_decline: eval is materially worse than at its peak, beyond noise."""

from collections.abc import Iterator
from dataclasses import dataclass

from watcher.analysis.curves import (
    Summary,
    describe_best,
    is_overfitting,
    summarize,
    summarize_curve,
)
from watcher.analysis.curves.training import train_move
from watcher.analysis.curves.wording import describe_task_gain
from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.falls import Fall
from watcher.analysis.metrics import Metric, task_scores
from watcher.model import RUN, Ability, Cleared, Condition, Finding, Firing, Kind, Notice, Point
from watcher.text import number

DECLINE = Kind.EVAL_DECLINE.value
# Its own condition, so that the real decline is still announced if the task score gives way too.
LOSS_ALONE = f"{DECLINE}:loss_alone"


@dataclass(frozen=True, slots=True)
class _Decline:
    inputs: DetectorInput
    summary: Summary
    metric: Metric
    best: Point
    fall: Fall

    @property
    def peak_step(self) -> int:
        return self.summary.curve.steps[self.fall.peak_index]

    @property
    def outage(self) -> str | None:
        """A failing judge scores zero, so a sudden fall while errors climb may be the judge's."""
        curve = self.summary.curve
        if self.metric.sign < 0 or not (self.fall.is_cliff or curve.values[-1] == 0):
            return None
        halfway = (self.fall.peak + self.fall.level) / 2
        last_good = max(step for step, value in curve.points() if value >= halfway)
        return self.inputs.describe_errors_after(last_good)

    def describe(self) -> str:
        sign, fall = self.metric.sign, self.fall
        return (
            f"The last {fall.width} evals average {number(sign * fall.level)}, "
            f"against {number(sign * fall.peak)} around step {self.peak_step}."
        )


def eval_decline(inputs: DetectorInput) -> Iterator[Finding]:
    metric, curve = inputs.metric, inputs.curve
    if metric is None or not curve:
        return
    held = [inputs.open_conditions.get(name) for name in (DECLINE, LOSS_ALONE)]
    announced = {condition.name: condition.step or 0 for condition in held if condition}
    if decline := _find(inputs):
        name = LOSS_ALONE if decline.summary.is_task_improving else DECLINE
        if name not in announced and DECLINE not in announced:
            notice = _loss_alone(decline) if name == LOSS_ALONE else _falling(decline)
            yield from map(Cleared, announced)
            yield Firing(notice, Condition(name, curve.steps[-1], metric.sign * decline.fall.peak))
        return
    for name, step in announced.items():
        if curve.steps[-1] < step:
            yield Cleared(name)  # resumed from before it: the fall is gone, not made good
        elif has_recovered(inputs):
            yield Cleared(name, _recovered(inputs, metric))


def describe_decline(inputs: DetectorInput) -> str | None:
    """The evidence, if eval is in a decline that is a reason to stop the run.

    A loss that worsens while a task score improves is none, nor is a suspected judge outage.
    """
    decline = _find(inputs)
    if decline is None or decline.summary.is_task_improving or decline.outage:
        return None
    return f"The {decline.metric.label} is past its peak. {decline.describe()}"


def describe_outage(inputs: DetectorInput) -> str | None:
    """The evidence, if eval has fallen in the way that a failing judge would explain."""
    decline = _find(inputs)
    return decline.outage if decline else None


def has_recovered(inputs: DetectorInput) -> bool:
    """Whether eval is back at its peak. A decline that is merely hard to see has not recovered."""
    summary = inputs.summary
    if summary.scores is None or not summary.scores.is_back_at_peak():
        return False
    return _find(inputs) is None


def _find(inputs: DetectorInput) -> _Decline | None:
    overrides = inputs.overrides
    alone = summarize_curve(inputs.metric, inputs.curve, overrides.baseline, overrides.sensitivity)
    fall = alone.fall(inputs.run.last_step)
    if not (fall and alone.metric and alone.best):
        return None
    # Only now is the rest of the history worth reading.
    return _Decline(inputs, summarize(inputs.history, overrides), alone.metric, alone.best, fall)


def _falling(decline: _Decline) -> Notice:
    inputs, summary, metric = decline.inputs, decline.summary, decline.metric
    if outage := decline.outage:
        causes = [outage]
        advice = "Check the judge and the environment first. Auto-stop does not act on this."
        command = "logs" if inputs.run.can(Ability.LOGS) else "report"
    else:
        errors = None if metric.is_loss else inputs.describe_errors_after(decline.peak_step)
        causes = [*non_empty_lines(_describe_task(decline), _describe_train(decline), errors)]
        advice, command = _advice(decline)
    return Notice(
        Kind.EVAL_DECLINE,
        _title(decline, "" if inputs.run.steps_left == 0 else ", still running"),
        non_empty_lines(
            describe_best(summary), decline.describe(), *causes, inputs.describe_progress(), advice
        ),
        f"watcher {command} {RUN}",
    )


def _loss_alone(decline: _Decline) -> Notice:
    inputs, task = decline.inputs, decline.summary.task_gain
    assert task is not None
    return Notice(
        Kind.EVAL_DECLINE,
        _title(decline, f", but {task.name} is improving"),
        non_empty_lines(
            decline.describe(),
            describe_task_gain(task),
            inputs.describe_progress(),
            f"A model can grow overconfident and still answer better. If {task.name} is what "
            "counts, let it train on.",
        ),
        f"watcher report {RUN}",
    )


def _title(decline: _Decline, ending: str) -> str:
    metric, latest = decline.metric, decline.summary.curve.values[-1]
    what = "EVAL FALLING" if metric.sign > 0 else "EVAL WORSENING"
    change = f"{metric.short_name} {number(decline.best.value)} → {number(latest)}"
    return f"{what} {decline.inputs.run.label}: {change}{ending}"


def _advice(decline: _Decline) -> tuple[str, str]:
    """What to do, and the command that helps with it."""
    run, summary = decline.inputs.run, decline.summary
    step = decline.best.step
    if summary.divergence or summary.overruling_task:
        step = summary.keep_step or 0
    stop = "" if run.steps_left == 0 else ", and consider stopping the run"
    if step == 0:
        return f"No checkpoint beats the untrained model. Check the setup{stop}.", "report"
    if run.can(Ability.CHECKPOINT):
        return f"Check that the checkpoint of step {step} is served{stop}.", "checkpoint"
    return f"Keep the checkpoint nearest to step {step}{stop}.", "report"


def _describe_task(decline: _Decline) -> str | None:
    if task := decline.summary.task_gain:
        return f"Eval {task.name} is past its best of {number(task.now)} too."
    scores = task_scores(decline.inputs.history, decline.metric)
    return f"Eval {scores[0].short_name} has not improved since then." if scores else None


def _describe_train(decline: _Decline) -> str | None:
    history = decline.inputs.history
    if (move := train_move(decline.summary, history, decline.fall)) is None:
        return None
    if not (move.has_improved or move.has_worsened):
        return f"Train {move.name} is steady, at about {number(move.now)}."
    way = "rose" if move.now > move.then else "fell"
    moved = f"Train {move.name} {way} {number(move.then)} → {number(move.now)}"
    if move.has_worsened:
        return f"{moved} as well, so training itself is going wrong."
    if is_overfitting(decline.summary, history, decline.inputs.run.last_step):
        return f"{moved}, so this looks like overfitting."
    return f"{moved} meanwhile."


def _recovered(inputs: DetectorInput, metric: Metric) -> Notice:
    latest = number(inputs.curve.values[-1])
    return Notice(
        Kind.RECOVERED,
        f"EVAL RECOVERED {inputs.run.label}: {metric.short_name} back at {latest}",
        non_empty_lines(
            f"The {metric.label} had been worse than at its peak, and has made that good.",
            describe_best(inputs.summary),
            inputs.describe_progress(),
        ),
        f"watcher report {RUN}",
    )
