"""`logs`: what the environment code wrote, and what the platform did."""

import time
from functools import partial
from typing import Annotated

import typer

from watcher.analysis.logs import decisive_line
from watcher.cli import options
from watcher.cli.output import print_json, say
from watcher.cli.workspace import Workspace
from watcher.config.values import parse_choice
from watcher.diagnosis.logs import Folded, Level, at_least, fold, level_of
from watcher.diagnosis.missing import Missing, optional
from watcher.errors import WatcherError
from watcher.model import LogEntry
from watcher.sources.castform.events import Event, events
from watcher.times import clock_time, iso

_STYLES = {Level.ERROR: "red", Level.WARNING: "yellow", Level.DEBUG: "dim"}


def logs(
    ctx: typer.Context,
    run: options.RunArgument,
    level: Annotated[
        str, typer.Option(metavar="debug|info|warning|error", help="This level and above.")
    ] = "debug",
    rollout: Annotated[
        str | None, typer.Option("--rollout", "--rollout-id", metavar="ID", help="Only its logs.")
    ] = None,
    unfolded: Annotated[bool, typer.Option("--all", help="Do not fold repeats.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Show the platform's events for a run, and the logs of its environment code.

    A repeated warning or error is shown once, with a count. For transcripts, see `rollout`.

    \b
    Example:
      watcher logs lr3e-5 --level error
    """
    level = "warning" if level.lower() == "warn" else level
    lowest = options.parsed("--level", partial(parse_choice, Level), level)
    workspace = Workspace(ctx)
    found, client = workspace.resolve(run), workspace.client
    missing: list[Missing] = []
    entries: list[LogEntry] | None = None
    happenings: list[Event] | None = None
    with optional("logs", missing):
        entries = at_least(client.logs(found.id, rollout), lowest)
    if not rollout:
        with optional("events", missing):
            happenings = events(client, found.id)
    if entries is None and happenings is None:
        raise WatcherError(f"Cannot fetch the logs of {found.label}: {missing[0].reason}.")
    folded = [Folded(e, e.at) for e in entries or []] if unfolded else fold(entries or [])
    last_error = decisive_line(entries or [])
    if as_json:
        print_json(
            {
                "logs": list(map(_log_json, folded)),
                "events": [
                    {"at": iso(e.at), "kind": e.kind, "message": e.message}
                    for e in happenings or []
                ],
                "decisive_line": last_error,
                "missing": missing,
            }
        )
        return
    if happenings:
        say("Events", "bold")
        for event in happenings:
            say(f"{_time(event.at)}  {event.kind}  {event.message}".rstrip())
        say()
    if entries is not None:
        say("Logs", "bold")
        for group in folded:
            _print_entry(group)
        if not folded:
            say("None." if lowest is Level.DEBUG else f"None at {lowest} or above.")
    for line in filter(None, [last_error, *missing]):
        say()
        say(str(line))


def _log_json(group: Folded) -> dict[str, object]:
    return {
        "at": iso(group.entry.at),
        "level": group.entry.level,
        "content": group.entry.content,
        "traceback": group.entry.traceback,
        "count": group.count,
        "first_at": iso(group.first_at),
    }


def _print_entry(group: Folded) -> None:
    entry = group.entry
    first, *rest = entry.content.split("\n")
    repeats = f"  (×{group.count} since {_time(group.first_at)})" if group.count > 1 else ""
    style = _STYLES.get(level_of(entry), "")
    say(f"{_time(entry.at)}  {entry.level.upper():<7}  {first}{repeats}", style)
    for line in [*rest, *(entry.traceback or "").splitlines()]:
        say(line, indent=4)


def _time(at: float | None) -> str:
    return clock_time(at, time.time()) if at else "--:--"
