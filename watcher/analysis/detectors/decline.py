"""eval_decline: eval is materially below its peak, beyond noise."""

from collections.abc import Iterator

from watcher.analysis.curves import describe_best
from watcher.analysis.detectors.scene import Scene
from watcher.analysis.noise import levels
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice
from watcher.text import number


def eval_decline(scene: Scene) -> Iterator[Finding]:
    summary = scene.summary
    if not (summary.metric and summary.best and summary.final) or summary.noise is None:
        return
    means = levels([summary.metric.sign * value for value in summary.curve.values], 2)
    drop, needed = max(means) - means[-1], max(0.06 * abs(max(means)), 4 * summary.noise)
    change = f"{number(summary.best.value)} → {number(summary.final.value)}"
    if drop > needed:
        notice = Notice(
            Kind.EVAL_DECLINE,
            f"EVAL FALLING {scene.run.label}: {change}",
            (describe_best(summary) or "", scene.describe_progress()),
            f"watcher checkpoint {RUN}",
        )
        yield Firing(notice, Condition(Kind.EVAL_DECLINE.value, *summary.best))
    elif drop <= needed / 3:
        title = f"EVAL RECOVERED {scene.run.label}: back at {number(summary.final.value)}"
        yield Cleared(Kind.EVAL_DECLINE.value, Notice(Kind.RECOVERED, title))
