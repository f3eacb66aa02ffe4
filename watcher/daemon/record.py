"""The last stage of a poll: judge observations, and save the changes with their alerts."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial

from watcher.analysis.lifecycle import Observation, Progress, auto_stop, evaluate
from watcher.daemon.context import Context
from watcher.model import AutoStop, Run
from watcher.sources.errors import SourceError
from watcher.store import Transaction

log = logging.getLogger(__name__)

_NO_QUEUE = nullcontext()


def record(
    context: Context,
    observations: Sequence[Observation],
    queue: AbstractContextManager[object] = _NO_QUEUE,
) -> None:
    if not observations:
        return
    to_stop, faults = [], []
    settings = context.settings
    with queue, context.announcing() as (db, announcer):
        observations = [_registered(db, context, seen) for seen in observations]
        # Read again under the write lock: a command or the other lane may have changed them.
        keys = {seen.run_key for seen in observations}
        runs = {key: run for key, run in db.runs.with_keys(keys).items() if run.watched}
        opened = db.conditions.of_runs(keys)
        for seen in sorted(observations, key=lambda seen: seen.run_key):
            before = runs.get(seen.run_key)
            # A fetch that the other lane overtook could undo its news. The next poll makes up.
            if before is None or seen.based_on not in (None, before.status):
                continue
            progress = seen.progress or Progress()
            reply = progress.scalars
            changed = bool(reply and db.scalars.merge(before.key, reply, progress.growths))
            history = cache(partial(db.scalars.view, before.key, reply))
            conditions = {name: found.condition for name, found in opened[before.key].items()}
            try:
                run, findings = evaluate(before, seen, changed, history, conditions, settings)
            except Exception as fault:  # a bug that one run trips must not cost the others' news
                faults.append(fault)
                continue
            announcer.about_run(run, findings, opened[run.key])
            runs[run.key] = run
            if run.auto_stop is AutoStop.REQUESTED and before.auto_stop is not AutoStop.REQUESTED:
                to_stop.append(run)
        db.runs.save(*runs.values())
    for run in to_stop:
        _stop(context, run)
    if faults:
        raise faults[0]


def _registered(db: Transaction, context: Context, seen: Observation) -> Observation:
    """A discovered run is added here, so that it too is saved together with its alert."""
    if seen.run_key or seen.info is None:
        return seen
    run = db.runs.get(context.source, seen.info.id)  # in case `add` got there first
    if run is None:
        run = db.runs.add(context.client.new_run(seen.info))
        log.info("Watching %s", run.label)
    return replace(seen, run_key=run.key)


def _stop(context: Context, run: Run) -> None:
    """Called after the intent is committed, so that not even a crash can make it twice."""
    try:
        log.info("Auto-stop of %s: %s", run.label, context.client.cancel(run.id))
    except SourceError as error:
        with context.announcing() as (db, announcer):
            run = db.runs.with_keys([run.key])[run.key]
            if run.auto_stop is AutoStop.REQUESTED:
                run, findings = auto_stop.give_up(run, str(error))
                announcer.about_run(run, findings)
                db.runs.save(run)
