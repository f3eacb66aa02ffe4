"""The stored form of a summary, and what can be said from either form."""

from watcher.analysis.curves.summary import Summary
from watcher.analysis.curves.wording import conclusion
from watcher.model.evals import EvalSnapshot
from watcher.text import number, sparkline

_MOST_RECORDS = 10

Judged = Summary | EvalSnapshot


def snapshot(summary: Summary) -> EvalSnapshot | None:
    """None for a run that has given nothing to judge it by."""
    if not summary.has_result:
        return None
    return EvalSnapshot(
        metric=summary.metric.label if summary.metric else None,
        baseline=summary.baseline,
        best=summary.best,
        latest=summary.final,
        verdict=summary.verdict,
        sparkline=sparkline(summary.curve.values, width=10),
        outcome=summary.outcome,
        keep=summary.keep,
        phrase=conclusion(summary),
        direction=summary.metric.direction if summary.metric else None,
        error=summary.error,
        records=_records(summary),
    )


def _records(summary: Summary) -> tuple[tuple[int, float], ...]:
    """The first eval, the best, and between them each that adds a fair share of the gain."""
    if not (summary.metric and summary.best and summary.curve):
        return ()
    curve, sign = summary.curve, summary.metric.sign
    points = zip(curve.steps, curve.values, strict=True)
    found, least = [next(points)], abs(summary.best.value - curve.values[0]) / _MOST_RECORDS
    for step, value in points:
        if sign * (value - found[-1][1]) > least or step == summary.best.step:
            found.append((step, value))
    return tuple(found)


def outcome_phrase(judged: Judged) -> str:
    """For titles and digest lines, such as "keep step 90 (0.64), not the last (0.43)"."""
    return conclusion(judged) if isinstance(judged, Summary) else judged.phrase


def salvage_phrase(judged: Judged) -> str | None:
    """What is left of a failed or stuck run, in words that do not call the run a success."""
    if (keep := judged.keep) is None:
        return None
    return f"step {keep.step} ({number(keep.value)}) is worth keeping, if it was saved"
