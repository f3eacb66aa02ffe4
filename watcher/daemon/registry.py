"""Starting and ending the watch on a run. A running daemon sees the change at its next poll."""

from dataclasses import replace

from watcher.model import AutoStop, EvalOverrides, Run
from watcher.store import Transaction


def register(
    db: Transaction, seen: Run, judging: EvalOverrides, reset: bool, auto_stop: AutoStop | None
) -> Run:
    """Harmless to repeat: only the choices that are given replace earlier ones."""
    run = db.runs.get(seen.source, seen.id) or db.runs.add(seen)
    if not run.watched:  # nobody was looking, so this is a first sight again
        run = replace(seen, key=run.key, judging=run.judging)
    wanted = replace(run, judging=judging if reset else judging.over(run.judging))
    if auto_stop not in (None, run.auto_stop) and run.auto_stop is not AutoStop.REQUESTED:
        wanted = replace(wanted, auto_stop=auto_stop or run.auto_stop, stop_in=None)
    if wanted != run:
        wanted = replace(wanted, scalars_digest=None)  # which has the next poll judge it anew
    db.runs.save(wanted)
    return wanted


def unregister(db: Transaction, run: Run, purge: bool) -> None:
    """The run's row stays even after a purge, or discovery would bring it back."""
    for condition in db.conditions.of_runs([run.key])[run.key].values():
        db.conditions.close(condition)
    db.mutes.lift(run.key)
    if purge:
        db.scalars.delete(run.key)
        db.alerts.delete_of_run(run.key)
        run = Run(run.id, run.source, run.key, run.url, status=run.status)
    db.runs.save(replace(run, watched=False, auto_stop=AutoStop.OFF, stop_in=None))
