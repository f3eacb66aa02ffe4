"""The watched runs, as stored."""

import time

import typer

from watcher.analysis.standing import describe_trouble, is_broken, result_phrase
from watcher.cli.options import JsonOption, RunArgument
from watcher.cli.output import print_fields, print_json, print_table, say, warn
from watcher.cli.session import open_watcher
from watcher.core.runs import RunView
from watcher.model import AutoStop, Outcome, Point, Run, StopStage
from watcher.text import number, plural, sparkline
from watcher.times import brief_duration, clock_time, duration

AUTO_STOP_WORDS = {
    AutoStop.ARMED: "armed; `watcher keep` disarms it",
    AutoStop.DRY_RUN: "dry run; it announces, but never stops",
    AutoStop.DONE: "it stopped this run",
    AutoStop.REQUESTED: "the stop has been requested",
}
_HEADERS = ("RUN", "STATUS", "STEP", "LEFT", "OUTCOME", "KEEP", "BEST", "LAST", "EVAL", "AGE")
_RECENT_ALERTS = 5


def list_runs(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Show the watched runs: status, progress, time left, evals, and the age of the data.

    \b
    Example:
      watcher list
    """
    views, now = open_watcher(ctx).runs(), time.time()
    if as_json:
        print_json(views)
    elif views:
        print_table(
            _HEADERS,
            (_row(view, now) for view in views),
            shrink="RUN",
            spare=("EVAL", "LAST", "LEFT"),
        )
    else:
        say("No runs are watched yet. The daemon discovers them, or use `watcher add RUN`.")
    if stale := sum(view.stale for view in views):
        warn(f"Stale (!): the data on {plural(stale, 'run')}. See `watcher health`.")


def _row(view: RunView, now: float) -> list[object]:
    run, left = view.run, view.seconds_left
    age = "never" if run.state.polled_at is None else brief_duration(now - run.state.polled_at)
    outcome: str | None = view.outcome
    if outcome is Outcome.UNKNOWN or (outcome is Outcome.IMPROVED and is_broken(run, view.trouble)):
        outcome = next(iter(view.trouble), None)
    return [
        run.label,
        "ended_early" if run.ended_early and not run.was_stopped_by_us else run.status,
        run.progress,
        None if left is None else brief_duration(left),
        outcome,
        view.keep_step,
        view.best and view.best.value,
        view.latest and view.latest.value,
        run.snapshot and run.snapshot.sparkline,
        f"{age}!" if view.stale else age,
    ]


def status(ctx: typer.Context, reference: RunArgument, as_json: JsonOption = False) -> None:
    """Show one run: where it is, how it is judged, and its latest alerts.

    \b
    Example:
      watcher status lr3e-5
    """
    watcher, now = open_watcher(ctx), time.time()
    view = watcher.status(reference)
    if as_json:
        print_json(view)
        return
    run, polled_at = view.run, view.run.state.polled_at
    left = f", about {duration(run.seconds_left)} left" if run.seconds_left else ""
    age = f"{duration(now - polled_at)} old" if polled_at else "not fetched yet"
    shape = sparkline(view.summary.curve.values, 30)
    status = run.status + (", but ended early" if run.ended_early else "")
    say(run.label, "bold")
    print_fields(
        {
            "Id": run.id,
            "Source": view.source,
            "Status": status + ("" if run.key and run.is_watched else " (not watched)"),
            "Trouble": describe_trouble(view.trouble) or run.state.failure_cause,
            "Outcome": result_phrase(run, view.trouble),
            "Step": run.progress + left,
            "Activity": run.info.activity,
            "Errors": f"{run.error_count:,}" if run.error_count else None,
            "Judged by": view.judged_by,
            "Baseline": _point(view.baseline),
            "Best": _point(view.best),
            "Latest": view.latest and f"{_point(view.latest)}  {shape}",
            "Auto-stop": _auto_stop(run),
            "Data": age + (", stale" if view.stale else ""),
            "Link": view.url,
        }
    )
    for alert in view.loaded.alerts[-_RECENT_ALERTS:]:
        at = clock_time(alert.at, now, watcher.workspace.settings.timezone)
        say(f"#{alert.id}, {at}  {alert.notice.title}")


def _point(point: Point | None) -> str | None:
    return f"{number(point.value)} at step {point.step}" if point else None


def _auto_stop(run: Run) -> str | None:
    words = AUTO_STOP_WORDS.get(run.auto_stop)
    if run.stop_stage is StopStage.ANNOUNCED:
        return f"announced, and its grace starts once a channel has the news; {words}"
    if run.stopping and run.stop_stage is StopStage.IN_GRACE:
        return f"due in {duration(run.stopping.seconds_left)}; {words}"
    return words
