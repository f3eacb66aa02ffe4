"""Making a database safe to go on with, when it lacks the latest part of its history."""

from dataclasses import replace

from watcher.model import AutoStop, Run
from watcher.store import Transaction


def turn_off_auto_stops(db: Transaction, now: float) -> list[Run]:
    """A `keep` may be among what was lost. Returns the runs that were armed."""
    armed = [run for run in db.runs.watched() if run.auto_stop is AutoStop.ARMED and not run.ended]
    for run in armed:
        choices = replace(run.choices, auto_stop=AutoStop.OFF, auto_stop_chosen_at=now)
        db.runs.save_choices(run.key, choices)
    return armed
