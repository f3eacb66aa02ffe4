"""`watcher run`."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from watcher.cli.sending import composer_for, open_channels
from watcher.cli.workspace import Workspace
from watcher.daemon.context import Context
from watcher.daemon.daemon import Daemon
from watcher.daemon.lock import sole_daemon
from watcher.daemon.logs import start_logging
from watcher.daemon.service import Service
from watcher.errors import WatcherError


def run(
    ctx: typer.Context,
    once: Annotated[bool, typer.Option("--once", help="Poll, deliver and exit, for cron.")] = False,
) -> None:
    """Watch the runs and send alerts, until stopped.

    With --once, exits 1 if the platform could not be polled or an alert could not be delivered.

    \b
    Example:
      watcher run
    """
    workspace = Workspace(ctx)
    channels, composer = open_channels(workspace), composer_for(workspace)
    settings, client = workspace.settings, workspace.client
    start_logging(settings.log)
    with sole_daemon(settings.database):
        if once:
            workspace.store.verify()
            _run_once(Daemon(Context(settings, workspace.store, client), channels, composer))
            return
        Service(settings, client, channels, composer).run()
        with suppress(OSError):
            sys.stdout.flush()
        # A normal exit would wait for hung fetches. Nothing needs them: every change is committed.
        os._exit(0)


def _run_once(daemon: Daemon) -> None:
    daemon.once()
    if error := daemon.status.error:
        raise WatcherError(f"Could not poll Castform: {error}.")
    with daemon.context.store.reading() as db:
        failing = sorted({d.channel for d in db.outbox.pending() if d.last_error})
    if failing:
        raise WatcherError(f"Could not deliver to {', '.join(failing)}; the next run tries again.")
