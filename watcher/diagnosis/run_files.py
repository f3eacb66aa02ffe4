"""Runs as files: what `export` writes, and what `replay` reads."""

import math
from typing import Any

from watcher.model import History, Run, Series
from watcher.text import number


def run_file(run: Run, history: History) -> dict[str, Any]:
    """A run and all its scalars, ready to be written as strict JSON."""
    return {
        "run": {"id": run.id, "name": run.name, "totalSteps": run.total_steps},
        "scalars": {
            mode: {name: _written(series) for name, series in scalars.items()}
            for mode, scalars in history.items()
        },
    }


def _written(series: Series) -> list[dict[str, int | float | str]]:
    return [
        {"step": step, "value": value if math.isfinite(value) else number(value)}
        for step, value in series.points()
    ]
