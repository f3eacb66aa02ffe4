"""The real daemon, watching a fleet."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.bench.fleet import Fleet
from benchmarks.bench.usage import Usage, usage_of
from benchmarks.installation import Installation
from benchmarks.waiting import wait_until
from benchmarks.webhook import Webhook

NO_CAP = 100_000  # requests a second
_WITH_SCALARS = "SELECT count(*) FROM runs WHERE key IN (SELECT run_key FROM series)"


@dataclass(frozen=True)
class Watch:
    fleet: Fleet
    installation: Installation
    webhook: Webhook
    pid: int

    @property
    def usage(self) -> Usage:
        return usage_of(self.pid)

    @property
    def share_backfilled(self) -> float:
        return int(self.installation.query(_WITH_SCALARS)[0][0]) / len(self.fleet.runs)

    def await_backfill(self) -> None:
        wait_until(lambda: self.share_backfilled == 1, "the backfill", patience=600, every=0.1)


@contextmanager
def watching(fleet: Fleet, every: float, **settings: object) -> Iterator[Watch]:
    """Statuses and progress are both polled `every` so many seconds, unless `settings` differ."""
    polling = {
        "poll__status_every": f"{every}s",
        "poll__progress_every": f"{every}s",
        "poll__max_requests_per_second": NO_CAP,
    }
    with (
        fleet,
        Webhook() as webhook,
        Installation(fleet.platform.environ, {"hook": webhook.url}, **polling | settings) as home,
        home.daemon() as daemon,
    ):
        yield Watch(fleet, home, webhook, daemon.pid)
        # A daemon that skips its work would look light.
        if "Traceback" in home.log or "Cannot " in home.log:
            raise ChildProcessError(f"The daemon had trouble: {home.log[-3000:]}")
