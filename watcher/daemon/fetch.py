"""The first stage of a poll: network only, and no failure escapes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from watcher.analysis.lifecycle import Progress, wants_scalars
from watcher.config import Rules
from watcher.model import ExternalEval, LogEntry, Marks, Run, RunInfo
from watcher.sources.castform.client import Client
from watcher.sources.errors import Forbidden, NotFound, SourceError

LOGS_TIMEOUT = 4.0
_FINAL_TIMEOUT = 8.0
_BLIP, _LONGEST_BLIP = 0.5, 3.0


@dataclass(frozen=True)
class Fetched:
    progress: Progress
    info: RunInfo | None = None
    retry_after: float | None = None


def progress(client: Client, run: Run, rules: Rules, marks: Callable[[], Marks] = dict) -> Fetched:
    info = details = None
    try:
        # An auto-stop must not rest on a status from the last list either.
        if not run.listed or run.stop_in is not None:
            try:
                info = client.run_info(run.id)
            except (NotFound, Forbidden) as error:
                return Fetched(Progress(trouble=str(error), missing=True))
            if info.status == "pending":
                return Fetched(Progress(), info)
            if info.status != run.status:
                run = replace(run.with_info(info), scalars_digest=None)
        details = client.details(run.id)
        if not wants_scalars(run, details, rules):
            return Fetched(Progress(details), info)
        scalars = client.scalars(run.id, details, run.scalars_digest, marks())
    except SourceError as error:
        return Fetched(Progress(details, trouble=str(error)), info, error.retry_after)
    if failure := scalars.error:
        partial = Progress(details, None, scalars.history or None, scalars.growths, str(failure))
        return Fetched(partial, info, failure.retry_after)
    return Fetched(Progress(details, scalars.digest, scalars.history, scalars.growths), info)


def final_progress(client: Client, run: Run, rules: Rules) -> Fetched:
    """An ending's alert waits on this, so it is brief; but one blip should not spoil it."""
    client = client.within(_FINAL_TIMEOUT)
    fetched = progress(client, run, rules)
    pause = fetched.retry_after or _BLIP
    if fetched.progress.trouble is None or pause > _LONGEST_BLIP:
        return fetched
    time.sleep(pause)
    return progress(client, run, rules)


def description(client: Client, run: Run) -> RunInfo | None:
    """What the list may leave out, such as the number of steps. Never news of the status."""
    try:
        info = client.run_info(run.id)
        return info if info.status == run.status else None
    except SourceError:
        return None


def failure_logs(client: Client, run: Run) -> list[LogEntry] | None:
    if run.status not in ("failed", "stalled"):
        return None
    try:
        return client.logs(run.id)
    except SourceError:
        return None


def external_evals(client: Client, run: Run) -> Sequence[ExternalEval]:
    if run.status != "complete":
        return ()
    try:
        return client.external_evals(run.id)
    except SourceError:
        return ()
