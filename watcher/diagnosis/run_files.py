"""Runs as files: what `export` writes, and what `replay` reads."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from watcher.analysis.metrics import TRAIN
from watcher.errors import UsageError
from watcher.model import History, Run, Series
from watcher.sources import values
from watcher.sources.errors import BadReply
from watcher.text import number, one_line, read_text

_EXPECTED = (
    "Expected a run file from `watcher export`, the output of `castform runs scalars --json`, "
    "or a Hugging Face trainer_state.json."
)
# What the Hugging Face trainer logs about itself, and not about the model.
_BOOKKEEPING = ("step", "epoch", "runtime", "samples_per_second", "steps_per_second")


def run_file(run: Run, history: History) -> dict[str, Any]:
    """A run and all its scalars, ready to be written as strict JSON."""
    return {
        "run": {"id": run.id, "name": run.name, "totalSteps": run.total_steps},
        "scalars": {
            mode: {name: _written(series) for name, series in scalars.items()}
            for mode, scalars in history.items()
        },
    }


def read_run(path: Path) -> tuple[Run, History]:
    """A recorded run in any of the formats that we know."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{path} is not JSON ({error.msg}: {place}). {_EXPECTED}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not JSON that we can read. {_EXPECTED}") from None
    try:
        return _recorded_run(values.table(document, "an object"), one_line(path.stem))
    except BadReply:
        raise UsageError(f"{path} holds no recorded run. {_EXPECTED}") from None


def _written(series: Series) -> list[dict[str, int | float | str]]:
    return [
        {"step": step, "value": value if math.isfinite(value) else number(value)}
        for step, value in series.points()
    ]


def _recorded_run(document: dict[str, Any], file_name: str) -> tuple[Run, History]:
    if "log_history" in document:
        # The trainer counts its steps from 1, so the last one is max_steps itself.
        last_step = values.step(document.get("max_steps"))
        rows = values.rows(document["log_history"], "a log")
        run = Run(file_name, total_steps=last_step + 1 if last_step else None)
        return run, _history(_trainer_scalars(rows))
    scalars = values.table(document.get("scalars"), "scalars")
    if isinstance(mode := document.get("mode"), str):
        return Run(file_name), _history({mode: scalars})
    about = values.table(document.get("run") or {}, "a run")
    run = Run(
        values.line(about.get("id")) or file_name,
        name=values.line(about.get("name")),
        total_steps=values.step(about.get("totalSteps")) or None,
    )
    return run, _history(scalars)


def _history(modes: dict[str, Any]) -> History:
    return {one_line(mode).lower(): values.scalars(scalars) for mode, scalars in modes.items()}


def _trainer_scalars(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The trainer's log in the shape of a run file's scalars."""
    modes: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    ended_at = None
    for row in rows:
        if "train_runtime" in row:
            ended_at = row.get("step")
        # The closing summary is no point, and an eval after it is often of the reloaded best model.
        if row.get("step") == ended_at:
            continue
        for key, value in row.items():
            name = key.removeprefix("eval_")
            is_number = not isinstance(value, bool) and values.value(value) is not None
            if is_number and name not in _BOOKKEEPING:
                point = {"step": row.get("step"), "value": value}
                modes[TRAIN if name == key else "eval"][name].append(point)
    return modes
