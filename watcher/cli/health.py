"""Asking after the daemon."""

import time

import typer

from watcher.cli.options import JsonOption
from watcher.cli.output import print_json, say
from watcher.cli.workspace import Workspace
from watcher.daemon.doctor import check_overnight
from watcher.daemon.health import Check, check_daemon, check_work
from watcher.daemon.lock import is_running
from watcher.model import DaemonStatus


def health(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Exit 1, with the reason, if the daemon is dead, blind or cannot deliver.

    \b
    Example:
      watcher health || echo "nobody is watching"
    """
    store = Workspace(ctx).store
    running = is_running(store.path)
    with store.reading() as db:
        pulse, now = db.facts.get(DaemonStatus), time.time()
        checks = [check_daemon(pulse, running, now), *check_work(db, pulse, now)]
    _report(checks, as_json, "Healthy.", "Not healthy.")


def doctor(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Is it safe to go to sleep? Each failed line has its fix; exits 1 if any fails.

    It reports on the daemon's own login and channels, which may differ from this shell's.

    \b
    Example:
      watcher doctor
    """
    workspace = Workspace(ctx)
    store = workspace.store
    checks = check_overnight(store, workspace.settings, is_running(store.path), time.time())
    _report(checks, as_json, "Safe to go to sleep.", "Not safe to go to sleep yet.")


def _report(checks: list[Check], as_json: bool, if_well: str, if_not: str) -> None:
    is_well = all(check.ok for check in checks)
    if as_json:
        facts = [{"name": c.name, "ok": c.ok, "detail": c.detail, "fix": c.fix} for c in checks]
        print_json({"ok": is_well, "checks": facts})
    else:
        for check in checks:
            mark, style = ("ok  ", "") if check.ok else ("FAIL", "bold red")
            say(f"{mark}  {check.name}: {check.detail}", style)
            if check.fix:
                say(f"Fix: {check.fix}", indent=6)
        say(if_well if is_well else if_not, "bold")
    if not is_well:
        raise typer.Exit(1)
