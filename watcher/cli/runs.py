"""The watched runs, as stored."""

import time

import typer

from watcher.analysis.curves import summarize
from watcher.cli.options import JsonOption, RunArgument
from watcher.cli.output import print_fields, print_json, print_table, say, warn
from watcher.cli.run_facts import AUTO_STOP_WORDS, judged_by, run_facts
from watcher.cli.workspace import Workspace
from watcher.model import Point, Run
from watcher.text import number, plural, sparkline
from watcher.times import brief_duration, clock_time, duration

_HEADERS = ("RUN", "STATUS", "STEP", "LEFT", "BEST", "LAST", "EVAL", "AGE")
_RECENT_ALERTS = 5


def list_runs(ctx: typer.Context, as_json: JsonOption = False) -> None:
    """Show the watched runs: status, progress, time left, evals, and the age of the data.

    \b
    Example:
      watcher list
    """
    workspace, now = Workspace(ctx), time.time()
    with workspace.store.reading() as db:
        runs = db.runs.watched()
    stale = {run.key for run in runs if workspace.is_stale(run, now)}
    if as_json:
        print_json([run_facts(run, run.key in stale) for run in runs])
    elif runs:
        print_table(_HEADERS, (_row(run, run.key in stale, now) for run in runs), shrink="RUN")
    else:
        say("No runs are watched yet. The daemon discovers them, or use `watcher add RUN`.")
    if stale:
        warn(f"Stale (!): the data on {plural(len(stale), 'run')}. See `watcher health`.")


def _row(run: Run, stale: bool, now: float) -> list[object]:
    glance, left = run.glance, run.seconds_left
    age = "never" if run.polled_at is None else brief_duration(now - run.polled_at)
    return [
        run.label,
        run.status,
        run.progress,
        None if left is None else brief_duration(left),
        glance and glance.best.value,
        glance and glance.latest.value,
        glance and glance.sparkline,
        f"{age}!" if stale else age,
    ]


def status(ctx: typer.Context, reference: RunArgument, as_json: JsonOption = False) -> None:
    """Show one run: where it is, how it is judged, and its latest alerts.

    \b
    Example:
      watcher status lr3e-5
    """
    workspace = Workspace(ctx)
    loaded, now = workspace.stored(reference), time.time()
    run, judging = loaded.run, workspace.judging(loaded.run)
    summary = summarize(loaded.history, judging)
    metric, final = summary.metric, summary.final
    with workspace.store.reading() as db:
        alerts = db.alerts.of_run(run.key)
    if as_json:
        judged = {
            "metric": metric and metric.name,
            "direction": metric and metric.direction,
            "baseline": summary.baseline,
            "best": summary.best,
            "latest": final,
            "verdict": summary.verdict,
            "alerts": [alert.id for alert in alerts],
        }
        print_json(run_facts(run, loaded.stale) | judged)
        return
    left = f", about {duration(run.seconds_left)} left" if run.seconds_left else ""
    age = f"{duration(now - run.polled_at)} old" if run.polled_at else "not fetched yet"
    shape = sparkline(summary.curve.values, 30)
    say(run.label, "bold")
    print_fields(
        {
            "Id": run.id,
            "Status": run.status + ("" if run.key and run.watched else " (not watched)"),
            "Step": run.progress + left,
            "Activity": run.activity,
            "Errors": f"{run.error_count:,}" if run.error_count else None,
            "Judged by": judged_by(loaded.history, judging),
            "Baseline": _point(summary.baseline),
            "Best": _point(summary.best),
            "Latest": final and f"{_point(final)}  {shape}",
            "Auto-stop": _auto_stop(run),
            "Data": age + (", stale" if loaded.stale else ""),
            "Link": run.url,
        }
    )
    for alert in alerts[-_RECENT_ALERTS:]:
        at = clock_time(alert.at, now, workspace.settings.timezone)
        say(f"#{alert.id}, {at}  {alert.notice.title}")


def _point(point: Point | None) -> str | None:
    return f"{number(point.value)} at step {point.step}" if point else None


def _auto_stop(run: Run) -> str | None:
    words = AUTO_STOP_WORDS.get(run.auto_stop)
    if words and run.stop_in is not None and run.stop_requested_at is None:
        return f"due in {duration(run.stop_in)}; {words}"
    return words
