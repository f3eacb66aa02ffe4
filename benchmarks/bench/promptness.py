"""The sections on waiting: for an alert, and for a command."""

import math
import random
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.rows import Row
from benchmarks.bench.steady import USUAL
from benchmarks.bench.watch import Watch, watching
from benchmarks.installation import Installation
from benchmarks.waiting import wait_until
from watcher.config import Poll

_RUNS = 1000
_STATUS_EVERY, _PLATFORM_LATENCY = 2, 0.05
_CHANGES, _CHANGES_A_SECOND = 100, 4
# Not `complete`, whose alert waits for the last scalars on purpose.
_ENDINGS = ("failed", "stalled", "out_of_credits", "cancelled")


def latency() -> Iterator[Row]:
    """Status change to webhook: 1,000 runs of 20,500 points, status_every 2 s, 50 ms away"""
    chance, limit = random.Random(0), _STATUS_EVERY + 2
    with watching(_distant_fleet(), _STATUS_EVERY, poll__progress_every="10s") as watch:
        yield Row("p99 during the first backfill", _p99(watch, chance), "s", at_most=limit)
        yield Row("share of the backfill done by then", watch.share_backfilled)
        watch.await_backfill()
        watch.fleet.is_moving = True
        yield Row("p99 after it", _p99(watch, chance), "s", at_most=limit)
        yield Row("peak memory through both", watch.usage.peak_resident, "MB", at_most=200)
    cap = Poll().max_requests_per_second
    with watching(_distant_fleet(), _STATUS_EVERY, poll__max_requests_per_second=cap) as watch:
        began = time.monotonic()
        delay = _p99(watch, chance)
        rate = watch.fleet.platform.requests.total() / (time.monotonic() - began)
        yield Row("p99 during a backfill under the default request cap", delay, "s", at_most=limit)
        yield Row(f"requests a second meanwhile, capped at {cap:g}", rate)


def _distant_fleet() -> Fleet:
    fleet = Fleet(_RUNS, USUAL)
    fleet.platform.latency = _PLATFORM_LATENCY
    return fleet


def _p99(watch: Watch, chance: random.Random) -> float:
    """Ends runs at random moments, and times each until the webhook has a link to it."""
    wait_until(lambda: watch.installation.query("SELECT 1 FROM runs LIMIT 1"), "the first list")
    live = [run for run in watch.fleet.runs.values() if run.status == "active"]
    changed_at = {}
    for run in chance.sample(live, _CHANGES):
        time.sleep(chance.expovariate(_CHANGES_A_SECOND))
        run.status, changed_at[run.id] = chance.choice(_ENDINGS), time.monotonic()
    delays: dict[str, float] = {}

    def all_have_arrived() -> bool:
        for run_id in changed_at.keys() - delays.keys():
            for receipt in watch.webhook.receipts:
                if run_id in receipt.body and receipt.at > changed_at[run_id]:
                    delays.setdefault(run_id, receipt.at - changed_at[run_id])
        return len(delays) == _CHANGES

    wait_until(all_have_arrived, "every alert", every=0.5)
    return sorted(delays.values())[math.ceil(0.99 * _CHANGES) - 1]


def commands() -> Iterator[Row]:
    """Commands, by the wall clock: the median of five"""
    with watching(Fleet(_RUNS, Shape(steps=50)), every=60) as watch:
        watch.await_backfill()
        yield Row("watcher --help", _seconds(watch.installation, "--help"), "s", at_most=0.3)
        took = _seconds(watch.installation, "list")
        yield Row("watcher list on 1,000 runs, beside the daemon", took, "s", at_most=1.5)


def _seconds(installation: Installation, command: str) -> float:
    def once() -> float:
        began = time.monotonic()
        if installation.run(command):
            raise ChildProcessError(f"watcher {command} failed: {installation.log[-1000:]}")
        return time.monotonic() - began

    return median(once() for _ in range(5))
