"""Reading the platform's replies. Text is made harmless here, as it enters."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from watcher.castform.errors import BadReply
from watcher.model import Details, LogEntry, RunInfo, Series
from watcher.text import clip, one_line, printable

MAX_STEP = 10**12
_MOST_MODES = 32
_LONGEST_LOG_TEXT = 20_000
_LIST_KEYS = ("data", "items", "results", "rollouts", "groups", "runs")
_step_of, _value_of = itemgetter("step"), itemgetter("value")


def table(payload: object, what: str) -> dict[str, Any]:
    if not isinstance(payload, dict):
        raise BadReply(f"expected {what}, but the reply has another shape")
    return payload


def rows(payload: object, what: str, key: str | None = None) -> list[dict[str, Any]]:
    """The objects of an array that is bare, under `key`, or under one of the usual wrappers."""
    if isinstance(payload, dict):
        wrappers = (payload.get(name) for name in ((key,) if key else _LIST_KEYS))
        payload = next((found for found in wrappers if isinstance(found, list)), None)
    if not isinstance(payload, list):
        raise BadReply(f"expected {what}, but the reply has another shape")
    return [row for row in payload if isinstance(row, dict)]


def line(raw: object, limit: int = 200) -> str | None:
    return one_line(str(raw), limit) or None if isinstance(raw, str | int | float) else None


def step(raw: object) -> int | None:
    """A step or a count, or None if it is missing or absurd."""
    if isinstance(raw, str) and raw.isdecimal() and len(raw) < 20:
        raw = int(raw)
    if isinstance(raw, bool) or not isinstance(raw, int | float) or not 0 <= raw <= MAX_STEP:
        return None
    return int(raw) if raw == int(raw) else None


def value(raw: object) -> float | None:
    """A number, however a non-finite one is spelled; None if it is no number at all."""
    if raw is None:
        return math.nan
    with suppress(ValueError, OverflowError):
        if isinstance(raw, int | float | str):
            return float(raw)
    return None


def finite(raw: object) -> float | None:
    number = value(raw)
    return number if number is not None and math.isfinite(number) else None


def instant(raw: object) -> float | None:
    try:
        moment = datetime.fromisoformat(str(raw))
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < 2**35 else None


def run_info(payload: object) -> RunInfo:
    run = table(payload, "a run")
    run_id, status = run.get("id"), run.get("status")
    if not isinstance(run_id, str | int) or not isinstance(status, str) or not status.strip():
        raise BadReply("the run has no id or no status")
    if not 0 < len(str(run_id)) <= 200 or not str(run_id).isprintable():
        raise BadReply("the run's id is not printable")
    launch_args = run.get("launcherArgs")
    return RunInfo(
        id=str(run_id),
        status=one_line(status, 40).lower(),
        name=line(run.get("name")),
        created_at=instant(run.get("createdAt")),
        total_steps=step(run.get("totalSteps")) or None,
        activity=line(run.get("latestActivityMessage")),
        launch_args=launch_args if isinstance(launch_args, dict) else {},
    )


def run_list(payload: object) -> list[RunInfo]:
    """Leaves out damaged entries; a watched run that the list lacks is then fetched by id."""
    runs = {}
    for row in rows(payload, "a list of runs"):
        with suppress(BadReply):
            info = run_info(row)
            runs[info.id] = info
    if not runs and isinstance(payload, list) and payload:
        raise BadReply("the list holds nothing that looks like a run")
    return list(runs.values())


def details(payload: object) -> Details:
    reply = table(payload, "a run's details")
    latest, modes = reply.get("latestStep"), reply.get("modes") or []
    if not reply.keys() & {"latestStep", "modes"} or not isinstance(modes, list):
        raise BadReply("the run's details have no step and no modes")
    if latest not in (None, -1) and step(latest) is None:
        raise BadReply("the run's latest step is not a step")
    named = dict.fromkeys(m for m in modes if isinstance(m, str) and m and m.isprintable())
    return Details(step(latest), tuple(named)[:_MOST_MODES], step(reply.get("errorCount")) or 0)


def point_log(points: list[Any]) -> tuple[list[int], list[float]]:
    """Steps and values in the order given, without the points that make no sense."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        # Nearly every reply is clean, and this way takes a fifth of the time.
        steps, values = list(map(_step_of, points)), list(map(float, map(_value_of, points)))
        if type(sum(steps)) is int and min(steps) >= 0 and max(steps) <= MAX_STEP:
            return steps, values
    steps, values = [], []
    for point in points:
        if isinstance(point, dict) and "value" in point:
            at, number = step(point.get("step")), value(point["value"])
            if at is not None and number is not None:
                steps.append(at)
                values.append(number)
    return steps, values


def scalars(payload: object, latest_step: int | None = None) -> dict[str, Series]:
    """One mode's scalars. Those without a point are left out."""
    reply = table(payload, "scalars")
    found = {}
    for name, points in reply.items():
        if isinstance(points, list):
            steps, values = point_log(points)
            if steps:
                found[one_line(name)] = Series.from_log(steps, values, latest_step)
    if not found and any(reply.values()):
        raise BadReply("the scalars hold no readable point")
    return found


def log_entries(payload: object) -> list[LogEntry]:
    """Oldest first."""
    entries = [
        LogEntry(
            at=instant(row.get("createdAt")),
            level=(line(row.get("level"), 20) or "info").lower(),
            content=_log_text(row.get("content")) or "",
            traceback=_log_text(row.get("traceback")),
        )
        for row in rows(payload, "logs", "logs")
    ]
    if all(entry.at for entry in entries):
        entries.sort(key=lambda entry: entry.at or 0)
    return entries


def _log_text(raw: object) -> str | None:
    if not isinstance(raw, str) or not raw.strip():
        return None
    text = printable(raw.replace("\r\n", "\n").replace("\r", "\n")).strip("\n")
    if len(text) <= _LONGEST_LOG_TEXT:
        return text
    # The end of a traceback is the part that names the error.
    return f"{clip(text, _LONGEST_LOG_TEXT // 2)}\n{text[-_LONGEST_LOG_TEXT // 2 :]}"
