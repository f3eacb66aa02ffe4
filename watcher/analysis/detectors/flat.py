"""eval_flat: well into the run, eval has not left the baseline."""

import math
from collections.abc import Iterator

from watcher.analysis.curves import Summary, Verdict, describe_best, describe_noise
from watcher.analysis.detectors.scene import Scene, said
from watcher.analysis.metrics import Metric
from watcher.analysis.noise import mean
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice, Point
from watcher.text import number, plural

_NAME = Kind.EVAL_FLAT.value
_FEWEST_EVALS = 8
_SHARE_OF_RUN = 0.5
_EVALS_WITHOUT_A_PLAN = 15
_EVALS_WHATEVER_THE_PLAN = 100


def eval_flat(scene: Scene) -> Iterator[Finding]:
    is_open = _NAME in scene.open_conditions
    if scene.metric is None or not (is_open or _is_well_into_the_run(scene)):
        return
    summary = scene.summary
    if is_open and summary.verdict is Verdict.BEAT_BASELINE:
        yield Cleared(_NAME, _moving(scene, scene.metric))
    elif not is_open and summary.baseline and _is_flat(summary, summary.baseline):
        notice = _flat(scene, scene.metric, summary.baseline)
        yield Firing(notice, Condition(_NAME, scene.curve.steps[-1]))


def _is_well_into_the_run(scene: Scene) -> bool:
    evals, last_step = len(scene.curve), scene.run.last_step
    if last_step is None:
        return evals >= _EVALS_WITHOUT_A_PLAN
    if evals < _FEWEST_EVALS:
        return False
    return scene.curve.steps[-1] >= _SHARE_OF_RUN * last_step or evals >= _EVALS_WHATEVER_THE_PLAN


def _is_flat(summary: Summary, baseline: Point) -> bool:
    """Stricter than the verdict `no_change`, which a gain that is not yet proven also gets."""
    if summary.verdict is not Verdict.NO_CHANGE:
        return False
    values = summary.curve.values
    width = len(values) // 3
    early, late = mean(values[:width]), mean(values[-width:])
    margin = summary.margin(baseline.value)
    # The baseline is one noisy eval, so a slow climb shows sooner between early and late evals.
    is_level = abs(late - early) <= margin / math.sqrt(2 * width)
    return is_level and abs(late - baseline.value) <= margin / 2


def _flat(scene: Scene, metric: Metric, baseline: Point) -> Notice:
    summary, values = scene.summary, scene.curve.values
    level = number(mean(values[-(len(values) // 3) :]))
    return Notice(
        Kind.EVAL_FLAT,
        f"EVAL FLAT {scene.run.label}: {metric.short_name} still at {level}",
        said(
            f"After {plural(len(values), 'eval')} it has not left the {summary.baseline_name} "
            f"of {number(baseline.value)}; {describe_noise(summary)}.",
            scene.describe_progress(),
            "Read some rollouts and audit the reward before changing data or launching again."
            if metric.is_reward
            else "Check the data and the learning rate before launching again.",
        ),
        f"watcher rollouts {RUN} --audit" if metric.is_reward else f"watcher report {RUN}",
    )


def _moving(scene: Scene, metric: Metric) -> Notice:
    summary = scene.summary
    return Notice(
        Kind.RECOVERED,
        f"EVAL IMPROVING {scene.run.label}: {metric.short_name} is no longer flat",
        said(describe_best(summary), scene.describe_progress()),
        f"watcher report {RUN}",
    )
