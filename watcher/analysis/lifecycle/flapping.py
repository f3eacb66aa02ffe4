"""A status that keeps changing back and forth must hold for a while before it is news."""

from watcher.analysis.lifecycle.observation import PollContext
from watcher.model import Flapping, Phase, Run
from watcher.times import HOUR, duration

_STATUSES_KEPT = 8


def after_status_change(run: Run, poll: PollContext) -> Flapping:
    flapping, lasted = run.state.flapping, poll.status_age(poll.before)
    if lasted > max(HOUR, _patience(flapping, poll)):
        flapping = Flapping()
    if not (run.ended or run.phase is Phase.UNKNOWN):
        return flapping
    life = lasted if flapping.statuses and not poll.before.ended else 0.0
    statuses = (*flapping.statuses, run.info.status)[-_STATUSES_KEPT:]
    return Flapping(statuses, max(flapping.longest_life, life))


def must_wait(run: Run, poll: PollContext) -> bool:
    """Whether the run's status is too fresh to be believed. One of a new sort never is."""
    flapping = run.state.flapping
    is_new = flapping.statuses.count(run.info.status) == 1
    return flapping.is_on and not is_new and poll.status_age(run) < _patience(flapping, poll)


def describe(run: Run, poll: PollContext) -> list[str]:
    if not (flapping := run.state.flapping).is_on:
        return []
    patience = duration(_patience(flapping, poll))
    return [f"Its status keeps changing. The next change is reported once it holds for {patience}."]


def _patience(flapping: Flapping, poll: PollContext) -> float:
    return max(3 * poll.rules.blind_after, 2 * flapping.longest_life)
