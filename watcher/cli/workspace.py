"""What a command works with: the settings, the database, the platform, and the run it names."""

import os
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from watcher.cli.output import warn
from watcher.config import Settings, load_settings
from watcher.errors import WatcherError
from watcher.model import EvalOverrides, History, Run, RunInfo
from watcher.sources.castform.profile import find_profile, run_id_in
from watcher.sources.errors import AuthFailed, Forbidden, NotFound
from watcher.store import Store
from watcher.text import one_line
from watcher.times import duration

if TYPE_CHECKING:
    from watcher.sources.castform.client import Client

_REFRESH_TIMEOUT = 10.0


@dataclass(frozen=True)
class Loaded:
    run: Run  # `polled_at` says how old the data is
    history: History
    stale: bool = False


class Workspace:
    """Opens each part when it is first used, and closes it when the command ends."""

    def __init__(self, ctx: typer.Context) -> None:
        self._ctx = ctx
        self.asked_config: Path | None = ctx.obj

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.asked_config)

    @cached_property
    def store(self) -> Store:
        return self._ctx.with_resource(Store(self.settings.database))

    @cached_property
    def client(self) -> "Client":
        from watcher.sources.castform.client import Client  # offline commands need no HTTP stack

        return self._ctx.with_resource(Client(self.settings.poll))

    @cached_property
    def source(self) -> str:
        return find_profile(os.environ).source

    def judging(self, run: Run) -> EvalOverrides:
        return run.judging.over(self.settings.rules.overrides)

    def handle(self, run: Run) -> str:
        """What to call the run in a command that we suggest."""
        with self.store.reading() as db:
            return db.runs.handle(run)

    def find(self, reference: str) -> Run | None:
        with self.store.reading() as db:
            return db.runs.find(run_id_in(reference))

    def registered(self, reference: str) -> Run:
        if run := self.find(reference):
            return run
        raise WatcherError(
            f'No watched run is called "{one_line(reference, 80)}". '
            "See `watcher list`, or `watcher add` it."
        )

    def resolve(self, reference: str) -> Run:
        """The registered run, or else the platform's (whose `key` is 0)."""
        return self.find(reference) or self.client.new_run(self.ask_platform(reference))

    def ask_platform(self, reference: str) -> RunInfo:
        run_id = run_id_in(reference)
        try:
            return self.client.run_info(run_id)
        except (NotFound, Forbidden):
            raise WatcherError(
                f'Castform has no run "{one_line(run_id, 80)}" that you can see. '
                "Give its id or URL; a name works only for the runs in `watcher list`."
            ) from None
        except AuthFailed as error:
            raise AuthFailed(f"{error} (see `castform login`, or CASTFORM_API_KEY)") from None

    def stored(self, reference: str) -> Loaded:
        """A registered run as stored, with a warning if that is stale; any other, fetched now."""
        run = self.resolve(reference)
        return self._from_store(run) if run.key else self.fetch(run)

    def load(self, reference: str) -> Loaded:
        """Like `stored`, but stale data is the last resort: the platform is asked first."""
        run = self.resolve(reference)
        if not run.key:
            return self.fetch(run)
        if self.is_stale(run, time.time()):
            try:
                hurried = self.client.within(_REFRESH_TIMEOUT)
                return self.fetch(run.with_info(hurried.run_info(run.id)), hurried)
            except WatcherError as error:
                warn(f"Could not refresh {run.label}: {error}.")
        return self._from_store(run)

    def fetch(self, run: Run, client: "Client | None" = None) -> Loaded:
        """The run's history from the platform. Nothing is stored."""
        client = client or self.client
        details = client.details(run.id)
        scalars = client.scalars(run.id, details)
        history = scalars.history or {}
        if scalars.error:
            if run.key or not history:
                raise scalars.error
            warn(f"Some scalars of {run.label} are missing: {scalars.error}.")
        with self.store.reading() as db:
            history = db.scalars.history(run.key, known=history)
        return Loaded(replace(run.with_details(details), polled_at=time.time()), history)

    def is_stale(self, run: Run, now: float) -> bool:
        return run.is_stale(now, self.settings.poll.stale_after)

    def _from_store(self, run: Run) -> Loaded:
        now = time.time()
        if stale := self.is_stale(run, now):
            age = f"{duration(now - run.polled_at)} old" if run.polled_at else "not fetched yet"
            warn(f"Stale: the data on {run.label} is {age}. See `watcher health`.")
        with self.store.reading() as db:
            return Loaded(run, db.scalars.history(run.key), stale)
