"""The core, as a command uses it."""

import typer

from watcher.cli.output import warn
from watcher.core import Watcher


def open_watcher(ctx: typer.Context) -> Watcher:
    """Closed when the command ends. Warnings go to stderr."""
    return ctx.with_resource(Watcher(ctx.obj, on_warning=warn, origin="command line"))
