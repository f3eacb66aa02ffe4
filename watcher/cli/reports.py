"""`report` and `compare`: did training help, and which run helped most?"""

import time
from collections.abc import Iterable
from itertools import cycle
from string import ascii_uppercase
from typing import Annotated

import typer

from watcher.analysis.curves import Summary, summarize
from watcher.cli import options
from watcher.cli.output import print_json, print_table, say
from watcher.cli.plot import print_plot
from watcher.cli.workspace import Workspace
from watcher.diagnosis.comparison import Comparison, Entry, add_launch_args, rank
from watcher.diagnosis.examples import Matched
from watcher.diagnosis.report import Report, add_external, add_matched, build_report
from watcher.diagnosis.trajectories import Trajectory
from watcher.errors import UsageError
from watcher.model import Run
from watcher.text import clip, plural, sparkline
from watcher.times import clock_time, duration, iso

_EXTRAS_TIMEOUT = 10.0  # for the parts that a report can do without
_MOST_ROWS = 10
_RUNS_ACROSS = 9


def report(
    ctx: typer.Context,
    run: options.RunArgument,
    metric: options.MetricOption = None,
    direction: options.DirectionOption = None,
    baseline: options.BaselineOption = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Match examples with each external eval's.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Did training beat the baseline? Judged on eval, never on train.

    Shows the baseline, best and final eval, train against eval, the reward's components,
    external evals and the run's alerts.

    \b
    Example:
      watcher report lr3e-5 --baseline 0.41
    """
    asked = options.judging_from(metric, direction, baseline, None)
    workspace = Workspace(ctx)
    loaded = workspace.load(run)
    with workspace.store.reading() as db:
        alerts = db.alerts.of_run(loaded.run.key)
    judging = asked.over(workspace.judging(loaded.run))
    result = build_report(loaded.run, loaded.history, judging, alerts, loaded.stale)
    add_external(result, workspace.client.within(_EXTRAS_TIMEOUT))
    if examples:
        add_matched(result, workspace.client)
    if as_json:
        print_json(_report_json(result))
    else:
        _print_report(result, workspace.handle(loaded.run))


def compare(
    ctx: typer.Context,
    runs: options.RunsArgument,
    metric: options.MetricOption = None,
    direction: options.DirectionOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Rank runs by their best eval, and show how their launches differ.

    Runs that are within noise of each other tie. A loss is never ranked against a reward.

    \b
    Example:
      watcher compare lr1e-5 lr3e-5 lr1e-4
    """
    asked = options.judging_from(metric, direction, None, None)
    workspace, entries = Workspace(ctx), {}
    for loaded in map(workspace.load, runs):
        summary = summarize(loaded.history, asked.over(workspace.judging(loaded.run)))
        entries[loaded.run.id] = Entry(loaded.run, summary, loaded.stale)
    if len(entries) < 2:
        raise UsageError("Give at least two different runs. For one, there is `watcher report`.")
    result = rank(list(entries.values()))
    add_launch_args(result, workspace.client.within(_EXTRAS_TIMEOUT + len(entries)))
    if as_json:
        print_json(_comparison_json(result))
    else:
        _print_comparison(result)


def _judged_json(run: Run, summary: Summary, stale: bool) -> dict[str, object]:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "url": run.url,
        "as_of": iso(run.polled_at),
        "stale": stale,
        "metric": summary.metric and summary.metric.name,
        "direction": summary.metric and summary.metric.direction,
        "baseline": summary.baseline,
        "best": summary.best,
        "final": summary.final,
        "verdict": summary.verdict,
        "noise": summary.noise,
        "curve": summary.curve.points(),
    }


def _trajectory_json(of: Trajectory) -> dict[str, object]:
    names = ("name", "mode", "first", "at_best", "last", "moved")
    return {name: getattr(of, name) for name in names}


def _report_json(result: Report) -> dict[str, object]:
    return _judged_json(result.run, result.summary, result.stale) | {
        "train": result.train and _trajectory_json(result.train),
        "overfit": result.overfit,
        "components": list(map(_trajectory_json, result.components)),
        "moved_after_best": result.mover and result.mover.name,
        "external": [
            {"id": e.id, "name": e.name, "avg": e.average, "examples": result.matched.get(e.id)}
            for e in result.external
        ],
        "alerts": [
            {"id": a.id, "kind": a.notice.kind, "at": iso(a.at), "title": a.notice.title}
            for a in result.alerts
        ],
        "findings": [*result.outcome(), *result.training(), *result.against_external()],
        "missing": result.missing,
    }


def _comparison_json(result: Comparison) -> dict[str, object]:
    return {
        "metric": result.metric and result.metric.name,
        "direction": result.metric and result.metric.direction,
        "runs": [
            {"rank": e.rank, "tied": e.tied} | _judged_json(e.run, e.summary, e.stale)
            for e in result.entries
        ],
        "differing_args": result.differing_args,
        "findings": result.conclusion(),
        "missing": result.missing,
    }


def _paragraph(lines: Iterable[object], title: str | None = None) -> None:
    if lines := list(lines):
        say()
        if title:
            say(title, "bold")
        for line in lines:
            say(str(line))


def _age(run: Run) -> str:
    if run.polled_at is None:
        return "no data fetched yet"
    return f"data {duration(time.time() - run.polled_at)} old"


def _print_report(result: Report, handle: str) -> None:
    run, summary = result.run, result.summary
    say(f"{run.label}: {run.status}, step {run.progress}, {_age(run)}", "bold")
    _paragraph(result.outcome())
    if summary.metric and len(summary.curve) > 1:
        say()
        train = [("·", result.train.curve)] if result.train else []
        print_plot([("●", summary.curve), *train], summary.best)
        legend = f"● {summary.metric.label}   {'· train   ' if train else ''}★ best"
        say(f"{legend}   ({summary.metric.direction} is better)", "dim", indent=7)
    if parts := [*filter(None, [result.train]), *result.components]:
        say()
        print_table(
            ("SCALAR", "MODE", "FIRST", "AT BEST", "LAST", "TREND"),
            (
                (p.name, p.mode, p.first, p.at_best, p.last, sparkline(p.curve.values))
                for p in parts
            ),
            shrink="SCALAR",
        )
    _paragraph(result.training())
    _paragraph(result.against_external(), "External evals")
    for external in result.external:
        if external.id in result.matched:
            _print_matched(external.name, result.matched[external.id])
    now = time.time()
    alerts = [f"#{a.id} {clock_time(a.at, now)}  {a.notice.title}" for a in result.alerts]
    _paragraph(alerts, "Alerts")
    _paragraph(result.missing)
    _paragraph(filter(None, [run.url]))
    print(f"Next: watcher {result.next_command(handle)}")  # never wrapped, so it can be copied


def _print_matched(name: str, pairs: list[Matched]) -> None:
    ahead, behind = (sum(s * (p.trained - p.external) > 0 for p in pairs) for s in (1, -1))
    tally = f"ahead on {ahead}, behind on {behind}, level on {len(pairs) - ahead - behind}"
    _paragraph([f"Against {name}, of {plural(len(pairs), 'matched example')}: {tally}."])
    if behind:
        rows = (
            (p.example_id, p.trained, p.external, p.prompt) for p in pairs[:behind][:_MOST_ROWS]
        )
        print_table(("FURTHEST BEHIND", "OURS", "THEIRS", "PROMPT"), rows, shrink="PROMPT")


def _print_comparison(result: Comparison) -> None:
    marked = list(zip(cycle(ascii_uppercase), result.entries, strict=False))
    if result.metric:
        say(f"By best {result.metric.label} ({result.metric.direction} is better)", "bold")
    rows = [
        (
            f"{entry.rank}{'=' if entry.tied else ''}" if entry.rank else None,
            f"{mark} {entry.label}",
            f"{entry.run.status}{' (stale)' if entry.stale else ''}",
            s.baseline and s.baseline.value,
            *((s.best.value, s.best.step) if s.best else (None, None)),
            s.final and s.final.value,
            s.noise and f"±{s.noise:.2g}",
        )
        for mark, entry in marked
        for s in [entry.summary]
    ]
    headers = ("RANK", "RUN", "STATUS", "BASELINE", "BEST", "STEP", "FINAL", "NOISE")
    print_table(headers, rows, shrink="RUN")
    _paragraph(result.conclusion())
    if aligned := list(result.aligned().items()):
        say()
        shown = marked[:_RUNS_ACROSS]
        print_plot([(mark, entry.summary.curve) for mark, entry in shown])
        say()
        picks = sorted({i * (len(aligned) - 1) // (_MOST_ROWS - 1) for i in range(_MOST_ROWS)})
        print_table(
            ("STEP", *(mark for mark, _ in shown)),
            ((aligned[i][0], *aligned[i][1][:_RUNS_ACROSS]) for i in picks),
        )
    if result.differing_args:
        say()
        print_table(
            ("ARGUMENT THAT DIFFERS", "RUN", "VALUE"),
            (
                (name, f"{mark} {clip(entry.label, 24)}", _argument(values[entry.run.id]))
                for name, values in result.differing_args.items()
                for mark, entry in marked
                if entry.run.id in values
            ),
            shrink="VALUE",
        )
    elif not result.missing:
        _paragraph(["Their launch arguments are the same."])
    _paragraph(result.missing)
    _paragraph([f"Oldest: {_age(min((e.run for e in result.entries), key=_polled_at))}."])


def _polled_at(run: Run) -> float:
    return run.polled_at or 0


def _argument(value: object) -> str:
    return "(not set)" if value is None else clip(str(value), 200)
