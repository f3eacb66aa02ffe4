"""Asking after the daemon."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from watcher.core.workspace import Workspace
from watcher.daemon.doctor import check_overnight
from watcher.daemon.health import Check, check_daemon, check_work
from watcher.daemon.lock import is_running
from watcher.model import DaemonStatus


@dataclass(frozen=True)
class CheckView:
    name: str
    ok: bool
    detail: str
    fix: str | None


@dataclass(frozen=True)
class HealthView:
    ok: bool
    checks: tuple[CheckView, ...]


def health(workspace: Workspace) -> HealthView:
    store, settings = workspace.store, workspace.settings
    running = is_running(store.path)
    with store.reading() as db:
        status, now = db.facts.get(DaemonStatus), time.time()
        return _view([check_daemon(status, running, now), *check_work(db, status, settings, now)])


def doctor(workspace: Workspace) -> HealthView:
    store = workspace.store
    return _view(check_overnight(store, workspace.settings, is_running(store.path), time.time()))


def _view(checks: Sequence[Check]) -> HealthView:
    views = tuple(CheckView(check.name, check.ok, check.detail, check.fix) for check in checks)
    return HealthView(all(view.ok for view in views), views)
