"""Reading alerts, and holding them back."""

import time
from collections import defaultdict
from functools import partial
from typing import Annotated

import typer

from watcher.cli.options import JsonOption, parsed
from watcher.cli.output import print_json, say, warn
from watcher.cli.workspace import Workspace
from watcher.config.values import parse_choice
from watcher.model import (
    Alert,
    DaemonStatus,
    Delivery,
    DeliveryState,
    Kind,
    Mute,
    Severity,
    SourceHealth,
)
from watcher.text import plural
from watcher.times import clock_time, duration, iso, parse_duration

_STYLES = {Severity.INFO: "bold", Severity.WARNING: "bold yellow", Severity.CRITICAL: "bold red"}
_LARGEST_ID = 2**63 - 1

OptionalRun = Annotated[str | None, typer.Argument(metavar="RUN", help="Default: every run.")]
KindOption = Annotated[
    str | None, typer.Option("--kind", metavar="KIND", help="Such as eval_peak. Default: all.")
]


def alerts(
    ctx: typer.Context,
    since: Annotated[
        int, typer.Option(metavar="ID", min=0, max=_LARGEST_ID, help="Only alerts after this one.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Show alerts, oldest first, with each delivery's state and last error.

    \b
    Example:
      watcher alerts --since 40
    """
    workspace, now = Workspace(ctx), time.time()
    deliveries = defaultdict(list)
    with workspace.store.reading() as db:
        found, mutes = db.alerts.after(since), db.mutes.active(now)
        for delivery in db.outbox.after(since):
            deliveries[delivery.alert.id].append(delivery)
        polled_at = db.facts.get(SourceHealth, db.facts.get(DaemonStatus).source).good_at
    if as_json:
        print_json([_facts(alert, deliveries[alert.id]) for alert in found])
    else:
        for alert in found:
            is_muted = any(mute.holds(alert) for mute in mutes)
            at = clock_time(alert.at, now, workspace.settings.timezone)
            _print(alert, at, [_state(delivery, is_muted) for delivery in deliveries[alert.id]])
        if not found:
            say("No alerts.")
    if polled_at and now - polled_at > workspace.settings.poll.stale_after:
        warn(
            f"Stale: the last good poll was {duration(now - polled_at)} ago. See `watcher health`."
        )


def _facts(alert: Alert, deliveries: list[Delivery]) -> dict[str, object]:
    return {
        "id": alert.id,
        "kind": alert.notice.kind,
        "severity": alert.severity,
        "run_id": alert.run_id,
        "at": iso(alert.at),
        "title": alert.notice.title,
        "body": "\n".join(alert.notice.lines),
        "next": alert.notice.next_step,
        "url": alert.url,
        "step": alert.step,
        "follows": alert.follows,
        "deliveries": [
            {
                "channel": d.channel,
                "state": d.state,
                "attempts": d.attempts,
                "last_error": d.last_error,
            }
            for d in deliveries
        ],
    }


def _print(alert: Alert, at: str, states: list[str]) -> None:
    style = "bold green" if alert.notice.kind is Kind.RECOVERED else _STYLES[alert.severity]
    say(f"#{alert.id}, {at}  {alert.notice.title}", style)
    for line in alert.notice.lines:
        say(line, indent=2)
    if alert.notice.next_step:
        say(f"Next: {alert.notice.next_step}", indent=2)
    for state in states or ["No channel takes this alert."]:
        say(state, "dim", indent=2)
    say()


def _state(delivery: Delivery, is_muted: bool) -> str:
    text = f"{delivery.channel}: {delivery.state}"
    if delivery.state is DeliveryState.PENDING and is_muted:
        text += " (muted)"
    if delivery.attempts > 1 or (delivery.attempts and delivery.last_error):
        text += f" after {plural(delivery.attempts, 'attempt')}"
    if delivery.last_error:
        label = "because" if delivery.state is DeliveryState.SKIPPED else "last error:"
        text += f"; {label} {delivery.last_error}"
    return text


def mute(
    ctx: typer.Context,
    reference: OptionalRun = None,
    kind: KindOption = None,
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long.")] = "1h",
) -> None:
    """Hold alerts back, critical ones too. What still matters afterwards is sent then.

    \b
    Example:
      watcher mute lr3e-5 --kind eval_decline --for 8h
    """
    workspace, now = Workspace(ctx), time.time()
    until = now + parsed("--for", parse_duration, length)
    run_key, of_kind, scope = _scope(workspace, reference, kind)
    with workspace.store.writing() as db:
        db.mutes.set(Mute(until, run_key, of_kind))
    say(f"Muted {scope} until {clock_time(until, now, workspace.settings.timezone)}.")


def unmute(ctx: typer.Context, reference: OptionalRun = None, kind: KindOption = None) -> None:
    """Lift the mutes of a run, of a kind, or all of them.

    \b
    Example:
      watcher unmute lr3e-5
    """
    workspace, now = Workspace(ctx), time.time()
    run_key, of_kind, scope = _scope(workspace, reference, kind)
    with workspace.store.writing() as db:
        before = db.mutes.active(now)
        db.mutes.lift(run_key, of_kind)
        left = db.mutes.active(now)
    say(f"Unmuted {scope}." if left != before else f"There was no mute on {scope}.")
    if left:
        say(f"{plural(len(left), 'other mute')} still in force; `watcher unmute` lifts all.")


def _scope(
    workspace: Workspace, reference: str | None, kind: str | None
) -> tuple[int | None, Kind | None, str]:
    of_kind = None if kind is None else parsed("--kind", partial(parse_choice, Kind), kind)
    run = None if reference is None else workspace.registered(reference)
    words = f"{of_kind or 'all'} alerts" + (f" of {run.label}" if run else "")
    return run.key if run else None, of_kind, words
