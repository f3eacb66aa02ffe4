"""Castform's replies about a run, its progress and its logs."""

from contextlib import suppress

from watcher.model import Details, LogEntry, RunInfo
from watcher.sources.errors import BadReply
from watcher.sources.values import instant, line, rows, step, table
from watcher.text import clip, one_line, printable

_MOST_MODES = 32
_LONGEST_LOG_TEXT = 20_000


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
