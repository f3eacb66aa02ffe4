"""Choosing which runs are watched, and how."""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import typer

from watcher.analysis.curves import summarize
from watcher.analysis.lifecycle import glance
from watcher.cli import options
from watcher.cli.output import say, warn
from watcher.cli.run_facts import AUTO_STOP_WORDS, judged_by
from watcher.cli.workspace import Workspace
from watcher.daemon.lock import is_running
from watcher.daemon.registry import register, unregister
from watcher.errors import UsageError, WatcherError
from watcher.model import AutoStop, DaemonStatus, History, Run, RunInfo
from watcher.sources.castform.profile import run_id_in
from watcher.sources.errors import AuthFailed, SourceError, Unreachable
from watcher.text import decode

_MOST_FETCHED_AT_ONCE = 20  # beyond this, histories are left to the daemon


def add(
    ctx: typer.Context,
    references: Annotated[
        list[str],
        typer.Argument(metavar="RUN", help="Ids or run URLs; - reads them from stdin."),
    ],
    metric: options.MetricOption = None,
    direction: options.DirectionOption = None,
    baseline: options.BaselineOption = None,
    sensitivity: options.SensitivityOption = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget those four as they were given earlier.")
    ] = False,
    auto_stop: Annotated[
        bool | None,
        typer.Option(help="Stop the run, after a warning, if eval declines or turns NaN."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --auto-stop: announce, but never stop.")
    ] = False,
) -> None:
    """Watch runs. Adding a run again is harmless, and changes only the options given.

    \b
    Example:
      watcher add https://app.castform.com/train/RUN_ID --baseline 0.41
    """
    if dry_run and not auto_stop:
        raise UsageError("--dry-run goes with --auto-stop.")
    judging = options.overrides_from(metric, direction, baseline, sensitivity)
    armed = AutoStop.DRY_RUN if dry_run else AutoStop.ARMED if auto_stop else AutoStop.OFF
    workspace, references = Workspace(ctx), _with_stdin(references)
    is_bulk = len(references) > _MOST_FETCHED_AT_ONCE
    listed = _listing(workspace) if is_bulk else {}
    refused = False
    for reference in references:
        try:
            seen = _identify(workspace, reference, listed)
        except (AuthFailed, Unreachable):
            raise  # the same would happen to all the rest
        except WatcherError as error:
            warn(f"Not added: {error}")
            refused = True
            continue
        with workspace.store.writing() as db:
            run = register(db, seen, judging, reset, None if auto_stop is None else armed)
        say(f"Watching {run.label} ({run.status})")
        if not is_bulk or run.polled_at:
            history = _judge_now(workspace, run)
            say(f"Judged by: {judged_by(history, workspace.judging(run))}", indent=2)
        if run.auto_stop is not AutoStop.OFF:
            say(f"Auto-stop: {AUTO_STOP_WORDS[run.auto_stop]}", indent=2)
    if refused:
        raise typer.Exit(1)
    _check_daemon(workspace)


def _with_stdin(references: list[str]) -> list[str]:
    piped = decode(sys.stdin.buffer.read()).replace(",", " ").split() if "-" in references else []
    found = [reference for reference in (*references, *piped) if reference != "-"]
    if not found:
        raise UsageError("There were no run ids on stdin.")
    return list(dict.fromkeys(found))


def _listing(workspace: Workspace) -> dict[str, RunInfo]:
    with suppress(SourceError):  # then each run is asked for by its id
        return {info.id: info for info in workspace.client.list_runs()}
    return {}


def _identify(workspace: Workspace, reference: str, listed: dict[str, RunInfo]) -> Run:
    run_id, known = run_id_in(reference), workspace.find(reference)
    if run_id in listed:
        return workspace.client.new_run(listed[run_id])
    if known and known.id != run_id:
        with suppress(WatcherError):  # the whole id of a new run may be the start of a known one
            return workspace.client.new_run(workspace.ask_platform(run_id))
    if known and known.watched and known.source == workspace.source:
        return known
    return workspace.client.new_run(workspace.ask_platform(known.id if known else run_id))


def _judge_now(workspace: Workspace, run: Run) -> History:
    """Stores a new run's history and its brief, so that every command can use them at once."""
    fetched = None
    if run.polled_at is None:
        try:
            fetched = workspace.fetch(run)
        except SourceError as error:
            warn(f"Could not fetch its scalars yet: {error}.")
    with workspace.store.writing() as db:
        run = db.runs.with_keys([run.key])[run.key]
        if fetched and run.polled_at is None:  # or the daemon got there first
            db.scalars.merge(run.key, fetched.history)
            run = replace(run, latest_step=fetched.run.latest_step, polled_at=time.time())
        history = db.scalars.history(run.key)
        db.runs.save(replace(run, glance=glance(summarize(history, workspace.judging(run)))))
    return history


def _check_daemon(workspace: Workspace) -> None:
    with workspace.store.reading() as db:
        theirs = db.facts.get(DaemonStatus).source
    if not is_running(workspace.store.path):
        warn("No daemon is running yet: `watcher service install`, or `watcher run`.")
    elif theirs and theirs != workspace.source:
        warn(f"The daemon watches the profile {theirs}, so it will not see {workspace.source}.")


def remove(
    ctx: typer.Context,
    references: options.RunsArgument,
    purge: Annotated[
        bool, typer.Option("--purge", help="Delete its scalars and alerts too.")
    ] = False,
) -> None:
    """Stop watching runs. Training goes on, and discovery will not add them again.

    \b
    Example:
      watcher remove lr3e-5 --purge
    """
    workspace = Workspace(ctx)
    for run in [workspace.registered(reference) for reference in references]:
        with workspace.store.writing() as db:
            unregister(db, db.runs.with_keys([run.key])[run.key], purge)
        say(f"No longer watching {run.label}; its history is {'deleted' if purge else 'kept'}.")


def keep(ctx: typer.Context, reference: options.RunArgument) -> None:
    """Cancel a run's auto-stop, announced or not, and let it train on.

    \b
    Example:
      watcher keep lr1e-4
    """
    workspace = Workspace(ctx)
    key = workspace.registered(reference).key
    with workspace.store.writing() as db:
        run = db.runs.with_keys([key])[key]
        if run.auto_stop is AutoStop.REQUESTED:
            raise WatcherError(f"Too late: Castform has been asked to stop {run.label}.")
        db.runs.save(replace(run, auto_stop=AutoStop.OFF, stop_in=None))
    say(f"Auto-stop is off for {run.label}, which is {run.status}.")
