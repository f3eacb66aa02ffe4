"""A run's end, announced once for each time that it happens, and its coming back."""

import math
from dataclasses import replace

from watcher.analysis.curves import VERDICT_WORDS, Verdict, describe_best, describe_outcome
from watcher.analysis.external import describe_external
from watcher.analysis.lifecycle import auto_stop
from watcher.analysis.lifecycle.observation import PollContext, recovery
from watcher.analysis.logs import decisive_line
from watcher.model import (
    LIVE,
    RUN,
    AutoStop,
    Cleared,
    Condition,
    Finding,
    Firing,
    Kind,
    Notice,
    Run,
)
from watcher.text import number

_ENDED = "ended"
_FAR_SHORT = 0.9  # of the planned steps
_EARLY = 0.1
# Undelivered alerts of these say nothing once the run is over.
_MOOT_AT_THE_END = {
    Kind.NO_PROGRESS,
    Kind.PENDING_TOO_LONG,
    Kind.UNKNOWN_STATUS,
    Kind.RUN_MISSING,
    Kind.RUN_UNREADABLE,
    Kind.AUTO_STOP,
}


def ended(run: Run, poll: PollContext) -> tuple[Run, list[Finding]]:
    if not run.has_unannounced_end:
        return run, []
    findings: list[Finding] = [
        Cleared(name, still_news=name not in _MOOT_AT_THE_END) for name in poll.open
    ]
    if _awaits_last_scalars(run, poll):
        return run, findings
    findings.append(Firing(_notice(run, poll), Condition(_ENDED)))
    if run.auto_stop is AutoStop.REQUESTED:
        run = replace(run, auto_stop=AutoStop.DONE if _was_our_stop(run) else AutoStop.OFF)
    return replace(run, announced_status=run.status, stop_in=None), findings


def revived(run: Run, poll: PollContext) -> tuple[Run, list[Finding]]:
    if run.announced_status == run.status:
        return run, []
    run = replace(run, announced_status=run.status)
    if run.status not in LIVE or _ENDED not in poll.open:
        return run, []
    was = poll.before.status.replace("_", " ")
    notice = recovery(f"{run.label}: {run.status} again", f"It had ended; its status was {was}.")
    return replace(run, stop_requested_at=None), [Cleared(_ENDED, notice, still_news=True)]


def headline(run: Run) -> str:
    """What became of a run, which its status alone can misstate."""
    if _was_our_stop(run):
        return "AUTO-STOPPED" if run.auto_stop is AutoStop.DONE else "STOPPED"
    if _ended_early(run):
        return "ENDED EARLY"
    return "RUNNING" if run.status == "active" else run.status.replace("_", " ").upper()


def _ended_early(run: Run) -> bool:
    share = _share_done(run)
    return run.status == "complete" and share is not None and share < _FAR_SHORT


def _awaits_last_scalars(run: Run, poll: PollContext) -> bool:
    if run.status != "complete" or run.settled or _was_our_stop(run):
        return False
    if poll.seen.progress is None:
        return True
    first_sight = run.announced_status is None and poll.before.status == run.status
    return poll.is_good_poll and not first_sight


def _share_done(run: Run) -> float | None:
    if run.latest_step is None:
        return 0.0 if run.polled_at else None
    return (run.latest_step + 1) / run.total_steps if run.total_steps else None


def _was_our_stop(run: Run) -> bool:
    """Stopping a run that has no job makes it `complete`, which is no success."""
    cut_short = run.status == "cancelled" or (run.status == "complete" and run.steps_left != 0)
    return cut_short and run.stop_requested_at is not None


def _notice(run: Run, poll: PollContext) -> Notice:
    if not _was_our_stop(run):
        return _outcome(run, poll) if run.status in ("complete", "cancelled") else _fault(run, poll)
    if run.auto_stop is AutoStop.REQUESTED:
        return auto_stop.outcome(run, poll.summary())
    title = f"STOPPED {run.label}{run.at_step}, as you asked"
    lines = tuple(describe_outcome(poll.summary()))
    return Notice(Kind.CANCELLED, title, lines, f"watcher report {RUN}")


def _outcome(run: Run, poll: PollContext) -> Notice:
    summary = poll.summary()
    lines = [*describe_outcome(summary), *describe_external(summary, poll.seen.external)]
    next_step = f"watcher report {RUN}"
    logged = summary.metric and summary.metric.series(poll.history())
    if logged and not math.isfinite(logged.values[-1]):
        lines.append(
            f"Its very last eval, at step {logged.steps[-1]}, is {number(logged.values[-1])}."
        )
    if not poll.is_good_poll:
        lines.append("Its last scalars could not be fetched, so these figures may be behind.")
    if run.status == "cancelled":
        title = f"CANCELLED {run.label}{run.at_step}"
    elif poll.is_good_poll and _ended_early(run):
        title = f"ENDED EARLY {run.label}{run.at_step}"
        lines.insert(0, "Castform calls it complete, but it ended far short of its steps.")
        next_step = f"watcher logs {RUN}"
    elif summary.baseline and summary.best:
        title = f"COMPLETE {run.label}: {VERDICT_WORDS[summary.verdict]}"
        if summary.verdict is Verdict.BEAT_BASELINE:
            title += f", {number(summary.baseline.value)} → {number(summary.best.value)}"
            title += f" at step {summary.best.step}"
    else:
        title = f"COMPLETE {run.label}{run.at_step if poll.is_good_poll else ''}"
    return Notice(Kind(run.status), title, tuple(lines), next_step)


def _fault(run: Run, poll: PollContext) -> Notice:
    kind = Kind(run.status)
    title = f"{headline(run)} {run.label}{run.at_step}"
    best = describe_best(poll.summary())
    if kind in (Kind.OUT_OF_CREDITS, Kind.BILLING_ERROR):
        advice = "Fix billing on Castform. The account's other runs are at risk too."
        return Notice(kind, title, tuple(filter(None, [advice, best])), "watcher list")

    if poll.seen.logs is None:
        cause = "Its logs could not be fetched."
    else:
        cause = decisive_line(poll.seen.logs) or "Its logs show no error."
    activity = run.activity and f"Last activity: {run.activity}"
    if kind is Kind.STALLED:
        advice = "The worker stopped reporting, which says nothing about the model. Read the logs."
    elif (_share_done(run) or 0) < _EARLY:
        advice = "Look for an import, environment or reward error; fix main.py, validate, relaunch."
    else:
        advice = "Read the logs, fix the cause, then validate and launch again."
    lines = tuple(filter(None, [cause, activity, best, advice]))
    return Notice(kind, title, lines, f"watcher logs {RUN}")
