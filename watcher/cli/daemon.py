"""`watcher run`."""

import os
import signal
from typing import Annotated

import typer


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
    # Before the slow imports, so that a stop during start-up is a clean one too.
    earlier = signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))

    from watcher.cli.sending import composer_for, open_channels
    from watcher.cli.workspace import Workspace
    from watcher.daemon.lock import sole_daemon
    from watcher.daemon.logs import start_logging
    from watcher.daemon.once import run_once
    from watcher.daemon.service import Service

    workspace = Workspace(ctx)
    channels, composer = open_channels(workspace), composer_for(workspace)
    settings, client = workspace.settings, workspace.client
    start_logging(settings.log)
    with sole_daemon(settings.database):
        if once:
            run_once(settings, client, channels, composer)
            return
        Service(settings, client, channels, composer).run()
        # A normal exit would wait for hung fetches. Nothing needs them: every change is committed.
        os._exit(0)
