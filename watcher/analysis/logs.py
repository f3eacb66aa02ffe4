"""Finding the log line that explains a failure."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from watcher.model import LogEntry
from watcher.text import one_line

_ERROR_LEVELS = {"error", "critical", "fatal", "exception"}
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Interrupt|Exit|Timeout)\b.*", re.MULTILINE)
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)(?:, in (\S+))?')
_LIBRARY = re.compile(r"(?:site|dist)-packages|/lib/python|^<")


def is_error(entry: LogEntry) -> bool:
    return entry.level in _ERROR_LEVELS or entry.traceback is not None


def decisive_line(entries: Sequence[LogEntry]) -> str | None:
    """The last error, with its place in the user's code; failing that, the last warning."""
    errors = [entry for entry in entries if is_error(entry)]
    if errors:
        # "Worker exited" often follows the exception that made it exit.
        explained = [entry for entry in errors[-3:] if _EXCEPTION.search(_whole_text(entry))]
        return f"Last error: {_gist((explained or errors)[-1])}"
    warnings = [entry for entry in entries if entry.level.startswith("warn")]
    return f"Last warning: {_gist(warnings[-1])}" if warnings else None


def _whole_text(entry: LogEntry) -> str:
    return f"{entry.content}\n{entry.traceback or ''}"


def _gist(entry: LogEntry) -> str:
    text = _whole_text(entry)
    raised = _EXCEPTION.findall(text)
    if raised:
        gist = raised[-1]
    elif entry.traceback:
        gist = f"{one_line(entry.content, 100)} {entry.traceback.splitlines()[-1]}"
    else:
        gist = entry.content
    frames = _FRAME.findall(text)
    if not frames:
        return one_line(gist, 240)
    path, line, function = ([f for f in frames if not _LIBRARY.search(f[0])] or frames)[-1]
    place = ", ".join(filter(None, [function, f"{PurePosixPath(path).name}:{line}"]))
    return f"{one_line(gist, 240)} ({one_line(place, 80)})"
