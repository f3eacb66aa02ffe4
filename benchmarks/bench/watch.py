"""The real daemon, watching a fleet or another source."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.bench.fleet import Fleet
from benchmarks.bench.usage import Usage, usage_of
from benchmarks.installation import Installation
from benchmarks.waiting import wait_until
from benchmarks.webhook import Webhook

NO_CAP = 100_000  # requests a second
_WITH_SCALARS = "SELECT count(DISTINCT run_key) FROM series"
_POINTS = "SELECT total(length) FROM series"


@dataclass(frozen=True)
class Daemon:
    installation: Installation
    webhook: Webhook
    pid: int

    @property
    def usage(self) -> Usage:
        return usage_of(self.pid)

    def await_points(self, count: int, every: float = 0.2) -> None:
        query = self.installation.query
        wait_until(lambda: query(_POINTS)[0][0] == count, f"{count:,} points", 120, every)


@dataclass(frozen=True)
class Watch(Daemon):
    fleet: Fleet

    @property
    def share_backfilled(self) -> float:
        return int(self.installation.query(_WITH_SCALARS)[0][0]) / len(self.fleet.runs)

    def await_backfill(self) -> None:
        wait_until(lambda: self.share_backfilled == 1, "the backfill", patience=600, every=0.1)


def percent_of_a_core(seconds: float, *daemons: Daemon) -> list[float]:
    """What each uses in the next so many seconds."""
    began, before = time.monotonic(), [daemon.usage.cpu for daemon in daemons]
    time.sleep(seconds)
    took = time.monotonic() - began
    return [100 * (d.usage.cpu - used) / took for d, used in zip(daemons, before, strict=True)]


@contextmanager
def watching(fleet: Fleet, every: float, **settings: object) -> Iterator[Watch]:
    """Statuses and progress are both polled `every` so many seconds, unless `settings` differ."""
    polling = {
        "poll__status_every": f"{every}s",
        "poll__progress_every": f"{every}s",
        "poll__max_requests_per_second": NO_CAP,
    }
    source = {"kind": "castform"}
    with fleet, daemon_on(source, fleet.platform.environ, **polling | settings) as daemon:
        yield Watch(daemon.installation, daemon.webhook, daemon.pid, fleet)


@contextmanager
def daemon_on(
    source: Mapping[str, str], variables: Mapping[str, str] = {}, /, **settings: object
) -> Iterator[Daemon]:
    """`source` is the one table under [[sources]]."""
    with Webhook() as webhook, Installation(variables, {"hook": webhook.url}, **settings) as home:
        with (home.home / "config.toml").open("a") as config:
            config.write("[[sources]]\n")
            config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in source.items())
        with home.daemon() as process:
            yield Daemon(home, webhook, process.pid)
        # A daemon that skips its work would look light.
        if "Traceback" in home.log or "Cannot " in home.log:
            raise ChildProcessError(f"The daemon had trouble: {home.log[-3000:]}")
