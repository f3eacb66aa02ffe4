"""Arguments and options that several commands share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

import typer

from watcher.config import load_settings
from watcher.config.values import parse_choice, parse_direction
from watcher.errors import UsageError, WatcherError
from watcher.model import EvalOverrides, Sensitivity
from watcher.text import one_line

Value = TypeVar("Value")

_RUN_HELP = "An id or a run's URL; for a watched run, also its name or the start of its id."


def _watched_runs(incomplete: str) -> list[str]:
    from watcher.store import Store  # `replay` shares these options, and needs no database

    try:
        with Store(load_settings().database) as store, store.reading() as db:
            handles = [db.runs.handle(run) for run in db.runs.watched()]
    except WatcherError:
        return []
    return [handle for handle in handles if handle.startswith(incomplete)]


_run = partial(typer.Argument, metavar="RUN", help=_RUN_HELP, autocompletion=_watched_runs)

RunArgument = Annotated[str, _run()]
RunsArgument = Annotated[list[str], _run()]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
HtmlOption = Annotated[
    str | None,
    typer.Option("--html", metavar="[FILE]", help="Write one self-contained page; - is stdout."),
]
MetricOption = Annotated[
    str | None, typer.Option("--metric", metavar="NAME", help="The eval scalar to judge.")
]
DirectionOption = Annotated[
    str | None, typer.Option("--direction", metavar="higher|lower", help="Which way is better.")
]
BaselineOption = Annotated[
    float | None,
    typer.Option("--baseline", metavar="VALUE", help="The score before training."),
]
SensitivityOption = Annotated[
    str | None,
    typer.Option("--sensitivity", metavar="low|normal|high", help="How readily to alert."),
]


def parsed(option: str, parse: Callable[[str], Value], written: str) -> Value:
    """An option's value, read the way the config reads it."""
    try:
        return parse(written)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def overrides_from(
    metric: str | None, direction: str | None, baseline: float | None, sensitivity: str | None
) -> EvalOverrides:
    if baseline is not None and not math.isfinite(baseline):
        raise UsageError("--baseline: expected a finite number")
    parse_sensitivity = partial(parse_choice, Sensitivity)
    return EvalOverrides(
        one_line(metric or "") or None,
        parsed("--direction", parse_direction, direction) if direction else None,
        baseline,
        parsed("--sensitivity", parse_sensitivity, sensitivity) if sensitivity else None,
    )
