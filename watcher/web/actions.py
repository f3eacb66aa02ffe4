"""What a person who is signed in can do. Each is a form, and leads back to where it stood."""

import math
from urllib.parse import urlsplit

from flask import Blueprint, abort, redirect, render_template, request
from werkzeug import Response

from watcher.core import alerts, arguments, registry, stopping
from watcher.core.overview import mark_seen
from watcher.core.runs import run_views
from watcher.model import Ability, AutoStop, Kind, Run
from watcher.web.access import local_path
from watcher.web.run import address
from watcher.web.site import run_called, site, workspace

routes = Blueprint("actions", __name__)

DONE = {
    "keep": "Auto-stop is off. The run trains on.",
    "arm": "Auto-stop is armed.",
    "stop": "The stop has been requested.",
    "ended": "The run had already ended, so nothing was stopped.",
    "mute": "Muted.",
    "unmute": "Unmuted. Alerts that were held back are on their way.",
    "seen": "Marked as seen.",
}


@routes.post("/runs/<reference>/keep")
def keep(reference: str) -> Response:
    registry.set_auto_stop(workspace(), _live_run(reference), AutoStop.OFF)
    return _back("keep")


@routes.post("/runs/<reference>/arm")
def arm(reference: str) -> Response:
    if (run := _live_run(reference)).auto_stop is not AutoStop.ARMED:  # or its grace would restart
        registry.set_auto_stop(workspace(), run, AutoStop.ARMED)
    return _back("arm")


@routes.get("/runs/<reference>/stop")
def ask_before_stop(reference: str) -> str:
    run = run_called(reference)
    workspace().source_that_can(run, Ability.STOP)
    view = run_views(workspace(), [run])[0]
    return render_template("stop.html", run=run, view=view, warning=stopping.WHAT_A_STOP_KEEPS)


@routes.post("/runs/<reference>/stop")
def stop(reference: str) -> Response:
    run = run_called(reference)
    with site().acting_on(run.key, "stop"):
        stopped = stopping.stop_if_live(workspace(), run)
    return redirect(address(run, done="stop" if stopped.requested else "ended"), 303)


@routes.post("/mute")
def mute() -> Response:
    alerts.mute(workspace(), *_scope(), arguments.length("for", request.form.get("for", "1h")))
    return _back("mute")


@routes.post("/unmute")
def unmute() -> Response:
    alerts.lift_one(workspace(), *_scope())
    return _back("unmute")


@routes.post("/seen")
def seen() -> Response:
    until = request.form.get("until", math.nan, type=float)
    mark_seen(workspace(), until if math.isfinite(until) else abort(400))
    return _back("seen")


def _live_run(reference: str) -> Run:
    run = run_called(reference)
    return abort(409, f"{run.label} has already ended.") if run.ended else run


def _scope() -> tuple[Run | None, Kind | None]:
    run, kind = request.form.get("run"), request.form.get("kind")
    return run_called(run) if run else None, arguments.choice("kind", Kind, kind) if kind else None


def _back(done: str) -> Response:
    page = urlsplit(local_path(request.form.get("then")))
    query = [pair for pair in page.query.split("&") if pair and not pair.startswith("done=")]
    return redirect(f"{page.path}?{'&'.join([*query, f'done={done}'])}", 303)
