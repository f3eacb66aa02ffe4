"""Stopping a run, so that the daemon knows whose doing it was."""

import time
from contextlib import suppress
from dataclasses import replace

from watcher.errors import WatcherError
from watcher.model import Run
from watcher.sources.castform.client import Client
from watcher.sources.errors import AuthFailed, Forbidden, SourceError
from watcher.store import Store

WHAT_A_STOP_KEEPS = (
    "A stop keeps only the checkpoints that were already uploaded, with the scalars, logs and "
    "rollouts so far. Training since the last checkpoint is lost."
)
_CONFIRMATION_PAUSES = (0.0, 0.5, 1.0, 2.0, 4.0)
_STATUS_TIMEOUT = 5.0


def can_be_stopped(run: Run) -> bool:
    """A stalled run's worker is silent, but its job may still be there."""
    return not run.ended or run.status == "stalled"


def stop_run(client: Client, store: Store, run: Run) -> tuple[Run, str]:
    """The run as it is afterwards, which may still be live, and what the platform said."""
    # Noted first: the daemon could see the new status before the reply reaches us.
    earlier = _note_request(store, run, time.time())
    try:
        said = client.cancel(run.id)
    except SourceError as error:
        if isinstance(error, Forbidden | AuthFailed) or 400 <= (error.status or 0) < 500:
            _note_request(store, run, earlier)
            raise WatcherError(_refusal(run, error)) from None
        after = _confirm(client, run, _CONFIRMATION_PAUSES[:2])
        if can_be_stopped(after):
            raise WatcherError(
                f"The request to stop {run.label} may not have arrived ({error}), and the run "
                f"was last seen {after.status}. Try again."
            ) from None
        return after, f"its reply was lost ({error})"
    return _confirm(client, run, _CONFIRMATION_PAUSES), said


def _note_request(store: Store, run: Run, at: float | None) -> float | None:
    """Returns what was noted before."""
    with store.writing() as db:
        if not (stored := db.runs.get(run.source, run.id)):
            return None
        db.runs.save(replace(stored, stop_requested_at=at))
        return stored.stop_requested_at


def _confirm(client: Client, run: Run, pauses: tuple[float, ...]) -> Run:
    for pause in pauses:
        time.sleep(pause)
        with suppress(SourceError):
            run = run.with_info(client.within(_STATUS_TIMEOUT).run_info(run.id))
        if not can_be_stopped(run):
            break
    return run


def _refusal(run: Run, error: SourceError) -> str:
    message = f"{run.label} was not stopped: {error}."
    if isinstance(error, Forbidden) and error.status == 403:
        message += (
            " Only a run's owner can stop it, and these credentials are another account's."
            " Check CASTFORM_PROFILE and CASTFORM_API_KEY, or ask the owner."
        )
    return message
