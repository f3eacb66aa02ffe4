"""`watcher replay`: what the rules would have sent on past runs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from watcher.analysis.curves import Summary, describe_outcome, summarize
from watcher.cli.options import (
    BaselineOption,
    DirectionOption,
    JsonOption,
    MetricOption,
    SensitivityOption,
    overrides_from,
)
from watcher.cli.output import print_json, say
from watcher.cli.workspace import Workspace
from watcher.config.settings import Rules
from watcher.diagnosis.replay import ReplayedAlert, replay_run
from watcher.diagnosis.run_files import read_run
from watcher.model import EvalOverrides
from watcher.text import plural, sparkline

FilesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="Run files, the output of `castform runs scalars --json`, or trainer_state.json.",
        show_default=False,
    ),
]


@dataclass(frozen=True, slots=True)
class _Replayed:
    file: str
    summary: Summary
    alerts: list[ReplayedAlert]


def replay(
    ctx: typer.Context,
    files: FilesArgument,
    metric: MetricOption = None,
    direction: DirectionOption = None,
    baseline: BaselineOption = None,
    sensitivity: SensitivityOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the curve alerts that the current settings would have sent on past runs.

    Nothing is sent or stored, and no login is needed.

    \b
    Example:
      watcher replay checkpoint-500/trainer_state.json --sensitivity high
    """
    judging = overrides_from(metric, direction, baseline, sensitivity)
    rules = Workspace(ctx).settings.rules
    results = [_replay_file(file, judging, rules) for file in files]
    if as_json:
        print_json([_as_document(result) for result in results])
        return
    for position, result in enumerate(results):
        if position:
            say()
        _show(result)


def _replay_file(file: str, judging: EvalOverrides, rules: Rules) -> _Replayed:
    run, history = read_run(Path(file))
    alerts = replay_run(replace(run, judging=judging), history, rules)
    return _Replayed(file, summarize(history, judging.over(rules.overrides)), alerts)


def _as_document(result: _Replayed) -> dict[str, object]:
    metric = result.summary.metric
    return {
        "file": result.file,
        "metric": metric and metric.name,
        "direction": metric and metric.direction,
        "alerts": [
            {
                "kind": alert.notice.kind,
                "step": alert.step,
                "title": alert.notice.title,
                "lines": alert.notice.lines,
            }
            for alert in result.alerts
        ],
    }


def _show(result: _Replayed) -> None:
    summary = result.summary
    say(f"{result.file}: {plural(len(result.alerts), 'alert')}", "bold")
    if metric := summary.metric:
        curve = sparkline(summary.curve.values, 30)
        say(f"Judged by {metric.label}, {metric.direction} is better. {curve}", indent=2)
    for line in describe_outcome(summary):
        say(line, indent=2)
    for alert in result.alerts:
        say(f"step {alert.step}: {alert.notice.title}", "bold", indent=2)
        for line in alert.notice.lines:
            say(line, indent=4)
