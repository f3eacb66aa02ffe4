"""The one step: previous state and an observation in, next state and findings out."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from watcher.analysis.curves import Summary
from watcher.analysis.detectors import detect
from watcher.analysis.lifecycle import auto_stop, endings, liveness, stalls
from watcher.analysis.lifecycle.observation import Observation, PollContext
from watcher.config import Rules, Settings
from watcher.model import Condition, Details, EvalSnapshot, Finding, History, Pace, Run
from watcher.text import sparkline
from watcher.times import MINUTE

SETTLE_POLLS = 2
SETTLE_LIMIT = 10 * MINUTE
_REFRESH_POLLS = 20


def wants_scalars(run: Run, details: Details, rules: Rules) -> bool:
    """The API has no cursor, so scalars are fetched only when there is reason to."""
    return (
        details.latest_step is None
        or (details.latest_step, details.modes) != (run.latest_step, run.modes)
        or run.scalars_digest is None
        or run.ended
        or run.stop_in is not None
        or stalls.is_overdue(run, rules)
        # For late and revised points. The key keeps all runs from refreshing in one sweep.
        or run.polls_since_scalars >= _REFRESH_POLLS + run.key % 10
    )


def evaluate(
    before: Run,
    seen: Observation,
    scalars_changed: bool,
    history: Callable[[], History],
    open_conditions: Mapping[str, Condition],
    settings: Settings,
) -> tuple[Run, list[Finding]]:
    poll = PollContext(before, seen, scalars_changed, history, open_conditions, settings)
    run = _with_progress(_with_status(before, seen), poll)
    has_new_scalars = seen.progress is not None and seen.progress.scalars is not None
    if has_new_scalars:
        run = replace(run, glance=glance(poll.summary()))
    if run.ended:
        return endings.ended(_settled(run, poll), poll)

    run, findings = endings.revived(run, poll)
    findings += liveness.findings(run, poll)
    findings += stalls.findings(run, poll)
    if run.status == "active" and has_new_scalars:
        findings += detect(run, history(), open_conditions, settings.rules)
    run, stop_findings = auto_stop.advance(run, poll)
    return run, findings + stop_findings


def glance(summary: Summary) -> EvalSnapshot | None:
    if not (summary.metric and summary.baseline and summary.best and summary.final):
        return None
    shape = sparkline(summary.curve.values, width=10)
    return EvalSnapshot(
        summary.metric.label, summary.baseline, summary.best, summary.final, summary.verdict, shape
    )


def _with_status(before: Run, seen: Observation) -> Run:
    run = before.with_info(seen.info) if seen.info else before
    if seen.listed is not None:
        run = replace(run, listed=seen.listed)
    if run.status != before.status:
        # What was fetched under the old status has not been judged under the new one.
        run = replace(
            run,
            status_since=seen.at,
            settled=False,
            unchanged_polls=0,
            scalars_digest=None,
            attempted_at=None,
            pace=replace(run.pace, quiet_for=0.0, was_overdue=False),
        )
    elif run.status_since is None:
        run = replace(run, status_since=seen.at)
        if run.status == "pending" and run.created_at:
            run = replace(run, pace=Pace(quiet_for=max(0.0, seen.at - run.created_at)))
    return run


def _with_progress(run: Run, poll: PollContext) -> Run:
    progress = poll.seen.progress
    if progress is None:
        return run
    same_status = run.status == poll.before.status
    if progress.details:
        run = liveness.with_error_mark(run.with_details(progress.details), poll.before)
    pace = stalls.next_pace(run, poll) if same_status else run.pace
    if progress.trouble:
        return replace(
            run,
            attempted_at=poll.seen.at,
            pace=pace,
            unchanged_polls=0,
            scalars_digest=None if progress.details else run.scalars_digest,
            unreadable_for=liveness.longer_unreadable(run, poll),
        )
    fetched = progress.scalars_digest is not None
    return replace(
        run,
        attempted_at=poll.seen.at,
        polled_at=poll.seen.at,
        pace=pace,
        unchanged_polls=run.unchanged_polls + 1 if same_status and not poll.moved else 0,
        polls_since_scalars=0 if fetched else run.polls_since_scalars + 1,
        scalars_digest=progress.scalars_digest if fetched else run.scalars_digest,
        unreadable_for=None,
    )


def _settled(run: Run, poll: PollContext) -> Run:
    """Scalars can arrive after the end, so an ended run is polled until they stop."""
    waited = abs(poll.seen.at - (run.status_since or poll.seen.at))
    done = run.unchanged_polls >= SETTLE_POLLS or waited >= SETTLE_LIMIT
    gone = poll.seen.progress is not None and poll.seen.progress.missing
    return replace(run, settled=True) if gone or (poll.is_good_poll and done) else run
