"""`watcher run`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer


def run(
    ctx: typer.Context,
    once: Annotated[bool, typer.Option("--once", help="Poll, deliver and exit, for cron.")] = False,
    folders: Annotated[
        list[Path] | None,
        typer.Option("--folder", metavar="PATH", help="Watch the trainers' output under here."),
    ] = None,
    servers: Annotated[
        list[str] | None,
        typer.Option("--mlflow", metavar="URL", help="Watch this MLflow tracking server."),
    ] = None,
) -> None:
    """Watch the runs and send alerts, until stopped.

    --folder and --mlflow can be repeated, and stand in for the config's sources. With --once,
    exits 1 if a source could not be polled or an alert could not be delivered.

    \b
    Examples:
      watcher run
      watcher run --folder ~/runs
    """
    # Before the slow imports, so that a stop during start-up is a clean one too.
    earlier = signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))

    from watcher.cli.sending import composer_for, open_channels
    from watcher.cli.session import open_watcher
    from watcher.config.sources import sources_from_flags
    from watcher.daemon.lock import sole_daemon
    from watcher.daemon.logs import start_logging
    from watcher.daemon.once import run_once
    from watcher.daemon.service import Service

    workspace, flagged = (
        open_watcher(ctx).workspace,
        sources_from_flags(folders or [], servers or []),
    )
    channels, composer = open_channels(workspace), composer_for(workspace)
    if flagged:
        workspace.settings = workspace.settings.model_copy(update={"sources": flagged})
    settings, sources = workspace.settings, list(workspace.sources())
    start_logging(settings.log)
    with sole_daemon(settings.database):
        if once:
            run_once(settings, sources, channels, composer)
            return
        Service(settings, sources, channels, composer).run()
        # A normal exit would wait for hung fetches. Nothing needs them: every change is committed.
        os._exit(0)
