"""Auto-stop: announce, wait out the grace, look again, and only then ask for the stop."""

from dataclasses import replace

from watcher.analysis.curves import Summary, describe_best
from watcher.analysis.detectors import reason_to_stop
from watcher.analysis.lifecycle.observation import PollContext
from watcher.model import RUN, AutoStop, Cleared, Condition, Finding, Firing, Kind, Notice, Run
from watcher.text import plural
from watcher.times import MINUTE, duration

_CONFIRM_WITHIN = 5 * MINUTE
_WITHDRAWN = Cleared(Kind.AUTO_STOP)


def advance(run: Run, poll: PollContext) -> tuple[Run, list[Finding]]:
    """The caller sends the request when, and only when, this turns a run REQUESTED."""
    if run.auto_stop in (AutoStop.OFF, AutoStop.DONE):
        return run, [_WITHDRAWN]
    progress = poll.seen.progress
    is_fresh = poll.is_good_poll and run.status == "active" and progress is not None
    if run.stop_in is None:
        if is_fresh and progress and progress.scalars is not None:
            return _announce(run, poll)
        return run, [_WITHDRAWN]

    stop_in = run.stop_in - poll.elapsed
    if stop_in > 0 or not (is_fresh and progress and progress.scalars_digest is not None):
        return replace(run, stop_in=stop_in), []
    if run.auto_stop is AutoStop.REQUESTED:
        # We may have died before asking. Asking again could be twice, so a person decides.
        return give_up(run, f"it is still running {duration(_CONFIRM_WITHIN)} after the request")
    return _decide(replace(run, stop_in=None), poll)


def give_up(run: Run, cause: str) -> tuple[Run, list[Finding]]:
    title = f"AUTO-STOP FAILED {run.label}: it may still be running"
    lines = (f"Cause: {cause}.", "The watcher will not try again.")
    notice = Notice(Kind.AUTO_STOP, title, lines, f"watcher stop {RUN}")
    return replace(run, auto_stop=AutoStop.OFF, stop_in=None), [Firing(notice)]


def outcome(run: Run, summary: Summary) -> Notice:
    title = f"AUTO-STOPPED {run.label} at step {run.progress}"
    return Notice(Kind.AUTO_STOP, title, _savings(run, summary), f"watcher checkpoint {RUN}")


def _savings(run: Run, summary: Summary) -> tuple[str, ...]:
    saved = run.steps_left is not None and f"{plural(run.steps_left, 'step')} not spent."
    return tuple(filter(None, [describe_best(summary), saved or None]))


def _announce(run: Run, poll: PollContext) -> tuple[Run, list[Finding]]:
    reason = reason_to_stop(run, poll.history(), poll.rules)
    if reason is None:
        return run, [_WITHDRAWN]
    grace = poll.rules.auto_stop_grace
    title = f"AUTO-STOP {run.label} in {duration(grace)}"
    plan = "If that still holds then, the run is stopped. To let it train on, run the line below."
    if run.auto_stop is AutoStop.DRY_RUN:
        title, plan = f"{title} (dry run)", "This is a dry run: nothing will be stopped."
    notice = Notice(Kind.AUTO_STOP, title, (reason, plan), f"watcher keep {RUN}")
    return replace(run, stop_in=grace), [_WITHDRAWN, Firing(notice, Condition(Kind.AUTO_STOP))]


def _decide(run: Run, poll: PollContext) -> tuple[Run, list[Finding]]:
    reason = reason_to_stop(run, poll.history(), poll.rules)
    if reason is None:
        title = f"AUTO-STOP CALLED OFF {run.label}: the finding no longer holds"
        lines = (f"It trains on, at step {run.progress}, and stays armed.",)
        notice = Notice(Kind.AUTO_STOP, title, lines, f"watcher report {RUN}")
        return run, [_WITHDRAWN, Firing(notice)]
    if run.auto_stop is AutoStop.DRY_RUN:
        title = f"WOULD HAVE STOPPED {run.label} at step {run.progress} (dry run)"
        evidence = (reason, *_savings(run, poll.summary()))
        notice = Notice(Kind.AUTO_STOP, title, evidence, f"watcher stop {RUN}")
        return replace(run, auto_stop=AutoStop.OFF), [_WITHDRAWN, Firing(notice)]
    requested = replace(
        run, auto_stop=AutoStop.REQUESTED, stop_requested_at=poll.seen.at, stop_in=_CONFIRM_WITHIN
    )
    return requested, [_WITHDRAWN]
