"""`watcher report`: did training help?"""

import time
from datetime import tzinfo
from typing import Annotated

import typer

from watcher.cli import options
from watcher.cli.output import paragraph, print_json, print_table, say, write_page
from watcher.cli.plot import print_plot
from watcher.cli.run_facts import data_age, judged_facts
from watcher.cli.workspace import Workspace
from watcher.diagnosis import pages
from watcher.diagnosis.examples import Matched
from watcher.diagnosis.missing import EXTRAS_TIMEOUT
from watcher.diagnosis.report import Report, add_external, add_matched, build_report
from watcher.diagnosis.trajectories import Trajectory
from watcher.text import plural, sparkline
from watcher.times import clock_time, iso

_MOST_ROWS = 10


def report(
    ctx: typer.Context,
    run: options.RunArgument,
    metric: options.MetricOption = None,
    direction: options.DirectionOption = None,
    baseline: options.BaselineOption = None,
    examples: Annotated[
        bool, typer.Option("--examples", help="Match examples with each external eval's.")
    ] = False,
    html: options.HtmlOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Did training beat the baseline? Judged on eval, never on train.

    Shows the baseline, best and final eval, train against eval, the reward's components,
    external evals and the run's alerts.

    \b
    Example:
      watcher report lr3e-5 --baseline 0.41
    """
    asked = options.overrides_from(metric, direction, baseline, None)
    workspace = Workspace(ctx)
    loaded = workspace.load(run)
    with workspace.store.reading() as db:
        alerts = db.alerts.of_run(loaded.run.key)
    judging = asked.over(workspace.judging(loaded.run))
    result = build_report(loaded.run, loaded.history, judging, alerts, loaded.stale)
    add_external(result, workspace.client.within(EXTRAS_TIMEOUT))
    if examples:
        add_matched(result, workspace.client)
    if html is not None:
        page = pages.report_page(result, workspace.handle(loaded.run), workspace.settings.timezone)
        write_page(page, html, f"report-{loaded.run.label}", quietly=as_json)
    if as_json:
        print_json(_report_json(result))
    elif html is None:
        _print_report(result, workspace.handle(loaded.run), workspace.settings.timezone)


def _trajectory_json(of: Trajectory) -> dict[str, object]:
    names = ("name", "mode", "first", "at_best", "last", "moved")
    return {name: getattr(of, name) for name in names}


def _report_json(result: Report) -> dict[str, object]:
    return judged_facts(result.run, result.summary, result.stale) | {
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


def _print_report(result: Report, handle: str, zone: tzinfo | None) -> None:
    run, summary = result.run, result.summary
    say(f"{run.label}: {run.status}, step {run.progress}, {data_age(run)}", "bold")
    paragraph(result.outcome())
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
    paragraph(result.training())
    paragraph(result.against_external(), "External evals")
    for external in result.external:
        if external.id in result.matched:
            _print_matched(external.name, result.matched[external.id])
    now = time.time()
    alerts = [f"#{a.id} {clock_time(a.at, now, zone)}  {a.notice.title}" for a in result.alerts]
    paragraph(alerts, "Alerts")
    paragraph(result.missing)
    paragraph(filter(None, [run.url]))
    print(f"Next: watcher {result.next_command(handle)}")  # never wrapped, so it can be copied


def _print_matched(name: str, pairs: list[Matched]) -> None:
    ahead, behind = (sum(s * (p.trained - p.external) > 0 for p in pairs) for s in (1, -1))
    tally = f"ahead on {ahead}, behind on {behind}, level on {len(pairs) - ahead - behind}"
    paragraph([f"Against {name}, of {plural(len(pairs), 'matched example')}: {tally}."])
    if behind:
        rows = (
            (p.example_id, p.trained, p.external, p.prompt) for p in pairs[:behind][:_MOST_ROWS]
        )
        print_table(("FURTHEST BEHIND", "OURS", "THEIRS", "PROMPT"), rows, shrink="PROMPT")
