"""`watcher compare`: which run helped most?"""

from itertools import cycle
from string import ascii_uppercase

import typer

from watcher.cli import options
from watcher.cli.output import paragraph, print_json, print_table, say, write_page
from watcher.cli.plot import print_plot
from watcher.cli.report import data_age
from watcher.cli.session import open_watcher
from watcher.diagnosis import pages
from watcher.diagnosis.comparison import Comparison
from watcher.model import Run
from watcher.text import clip, clip_name

_MOST_ROWS = 10
_RUNS_ACROSS = 9


def compare(
    ctx: typer.Context,
    runs: options.RunsArgument,
    metric: options.MetricOption = None,
    direction: options.DirectionOption = None,
    html: options.HtmlOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Rank runs by their best eval, and show how their launches differ.

    Runs that are within noise of each other tie. A loss is never ranked against a reward.

    \b
    Example:
      watcher compare lr1e-5 lr3e-5 lr1e-4
    """
    watcher = open_watcher(ctx)
    view = watcher.compare(*runs, metric=metric, direction=direction)
    if html is not None:
        page = pages.comparison_page(view.comparison, watcher.workspace.settings.timezone)
        write_page(page, html, "comparison", quietly=as_json)
    if as_json:
        print_json(view)
    elif html is None:
        _print_comparison(view.comparison)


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
    paragraph(result.conclusion())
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
                (name, f"{mark} {clip_name(entry.label, 24)}", _argument(values[entry.run.id]))
                for name, values in result.differing_args.items()
                for mark, entry in marked
                if entry.run.id in values
            ),
            shrink="VALUE",
        )
    elif not result.missing:
        paragraph(["Their launch arguments are the same."])
    paragraph(result.missing)
    paragraph([f"Oldest: {data_age(min((e.run for e in result.entries), key=_polled_at))}."])


def _polled_at(run: Run) -> float:
    return run.state.polled_at or 0


def _argument(value: object) -> str:
    return "(not set)" if value is None else clip(str(value), 200)
