"""A run's stored history: to look at, and to take elsewhere."""

import csv
import io
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from watcher.cli.options import JsonOption, RunArgument
from watcher.cli.output import print_json, print_table, say, to_json
from watcher.cli.workspace import Workspace
from watcher.diagnosis.run_files import run_file
from watcher.errors import UsageError, WatcherError
from watcher.model import History
from watcher.text import number, sparkline

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def scalars(
    ctx: typer.Context,
    reference: RunArgument,
    mode: Annotated[str | None, typer.Option(metavar="M", help="Such as train or eval.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show each stored scalar's latest value and shape; with --json, every point.

    \b
    Example:
      watcher scalars lr3e-5 --mode eval
    """
    loaded = Workspace(ctx).stored(reference)
    history = loaded.history
    if mode is not None and history:
        if mode not in history:
            raise WatcherError(f"{loaded.run.label} has no mode {mode}, only {', '.join(history)}.")
        history = {mode: history[mode]}
    if as_json:
        points = run_file(loaded.run, history)["scalars"]
        print_json({"mode": mode, "scalars": points.get(mode, {})} if mode else {"scalars": points})
    elif not history:
        say(f"No scalars of {loaded.run.label} are stored yet.")
    else:
        rows = (
            (mode, name, len(s), s.steps[-1], s.values[-1], sparkline(s.finite().values))
            for mode, of_mode in sorted(history.items())
            for name, s in sorted(of_mode.items())
        )
        print_table(("MODE", "SCALAR", "POINTS", "STEP", "VALUE", "SHAPE"), rows, shrink="SCALAR")


def export(
    ctx: typer.Context,
    reference: RunArgument,
    as_csv: Annotated[bool, typer.Option("--csv", help="One row for each point.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's whole history, as a run file that `replay` reads or as CSV.

    \b
    Example:
      watcher export lr3e-5 -o lr3e-5.csv
    """
    if as_csv and as_json:
        raise UsageError("Choose --csv or --json.")
    loaded = Workspace(ctx).stored(reference)
    as_csv = as_csv or (not as_json and output is not None and output.suffix.lower() == ".csv")
    text = _csv(loaded.history) if as_csv else f"{to_json(run_file(loaded.run, loaded.history))}\n"
    if output is None:
        sys.stdout.write(text)
    else:  # Excel needs the byte order mark to read UTF-8
        output.write_text(text, "utf-8-sig" if as_csv else "utf-8", newline="")


def _csv(history: History) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(("mode", "scalar", "step", "value"))
    for mode, of_mode in sorted(history.items()):
        for name, series in sorted(of_mode.items()):
            labels = _inert(mode), _inert(name)
            writer.writerows(
                (*labels, step, value if math.isfinite(value) else _inert(number(value)))
                for step, value in series.points()
            )
    return out.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
