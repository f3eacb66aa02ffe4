"""The stall clock: an active run whose step and scalars have stopped moving."""

from dataclasses import replace

from watcher.analysis.lifecycle.observation import PollContext, recovery
from watcher.config import Rules
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice, Pace, Run
from watcher.times import MINUTE, duration

_UNTIL_PACE_IS_KNOWN = 45 * MINUTE
_SHORTEST_LIMIT = 15 * MINUTE
_GAPS_OF_PATIENCE = 4
_MOVES_TO_KNOW_PACE = 5
# "Recent" is one to two blocks: long enough to remember the last eval, which pauses training.
_MOVES_PER_BLOCK = 100


def limit(pace: Pace, rules: Rules) -> float:
    if rules.stall_after is not None:
        return rules.stall_after
    if pace.moves < _MOVES_TO_KNOW_PACE:
        return _UNTIL_PACE_IS_KNOWN
    return max(_SHORTEST_LIMIT, _GAPS_OF_PATIENCE * max(pace.longest_gaps))


def is_overdue(run: Run, rules: Rules) -> bool:
    return run.status == "active" and run.pace.quiet_for >= limit(run.pace, rules)


def next_pace(run: Run, poll: PollContext) -> Pace:
    pace, last_step = run.pace, poll.before.latest_step
    if not poll.moved:
        quiet_for = pace.quiet_for + poll.elapsed
        is_late = poll.is_good_poll and quiet_for >= limit(pace, poll.rules)
        return replace(pace, quiet_for=quiet_for, was_overdue=pace.was_overdue or is_late)
    if last_step is None or not poll.elapsed or Kind.NO_PROGRESS in poll.open:
        # Neither start-up nor a stall is the run's pace.
        return replace(pace, quiet_for=0.0, was_overdue=False)
    # After downtime the run may have moved many times, so that much of the gap is not known.
    gap = pace.quiet_for + min(poll.elapsed, poll.settings.poll.progress_every)
    earlier, recent = pace.longest_gaps
    if pace.moves and pace.moves % _MOVES_PER_BLOCK == 0:
        earlier, recent = recent, 0.0
    steps = max(0, (run.latest_step or 0) - last_step)
    return Pace(
        moves=pace.moves + 1,
        longest_gaps=(earlier, max(recent, gap)),
        timed_seconds=pace.timed_seconds + pace.quiet_for + poll.elapsed,
        timed_steps=pace.timed_steps + steps,
    )


def findings(run: Run, poll: PollContext) -> list[Finding]:
    if poll.moved:
        return [Cleared(Kind.NO_PROGRESS, _moving_again(run, poll))]
    if run.status == "pending":
        return [Cleared(Kind.NO_PROGRESS)]
    # Overdue at two good polls, so that downtime alone never makes a stall.
    if poll.is_good_poll and poll.before.pace.was_overdue and is_overdue(run, poll.rules):
        return [Firing(_no_progress(run), Condition(Kind.NO_PROGRESS))]
    return []


def _no_progress(run: Run) -> Notice:
    quiet = duration(run.pace.quiet_for)
    where = "no first step" if run.latest_step is None else f"stuck at step {run.progress}"
    lines = ["Castform says that it is active, so it may still be spending credits."]
    if run.pace.moves >= _MOVES_TO_KNOW_PACE:
        lines.append(f"Its longest recent pause was {duration(max(run.pace.longest_gaps))}.")
    if run.activity:
        lines.append(f"Last activity: {run.activity}")
    title = f"NO PROGRESS {run.label}: {where} for {quiet}"
    return Notice(Kind.NO_PROGRESS, title, tuple(lines), f"watcher logs {RUN}")


def _moving_again(run: Run, poll: PollContext) -> Notice:
    return recovery(
        f"{run.label}: moving again{run.at_step}",
        f"It had made no progress for at least {duration(poll.before.pace.quiet_for)}.",
    )
