"""The watcher in numbers, for monitoring."""

from collections import Counter
from dataclasses import dataclass

from watcher.core.workspace import Workspace
from watcher.model import DaemonStatus, Kind, Phase


@dataclass(frozen=True)
class Counts:
    pending: dict[str, int]  # deliveries, by channel
    alerts: dict[Kind, int]
    runs: dict[Phase, int]


def counts(workspace: Workspace) -> Counts:
    """Zeros are included, since a series that is absent cannot be alerted on."""
    with workspace.store.reading() as db:
        channels = db.facts.get(DaemonStatus).channels
        waiting = {name: backlog.waiting for name, backlog in db.outbox.backlogs().items()}
        raised, phases = db.alerts.counts(), Counter(run.phase for run in db.runs.watched())
    return Counts(
        pending=dict.fromkeys(channels, 0) | waiting,
        alerts={kind: raised.get(kind, 0) for kind in Kind},
        runs={phase: phases[phase] for phase in Phase},
    )


def last_good_polls(workspace: Workspace) -> dict[str, float | None]:
    """By the name of each source that the daemon watches; None if there has been none."""
    with workspace.store.reading() as db:
        known = db.sources.all()
        watched = [known[i] for i in db.facts.get(DaemonStatus).sources if i in known]
        return {source.name: db.sources.health(source.id).good_at for source in watched}
