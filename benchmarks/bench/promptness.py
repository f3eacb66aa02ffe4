"""The sections on waiting for an alert."""

import math
import random
import re
import time
from collections.abc import Iterator

from benchmarks.bench.fleet import Fleet
from benchmarks.bench.rows import Row
from benchmarks.bench.steady import USUAL
from benchmarks.bench.watch import Watch, watching
from benchmarks.waiting import wait_until
from watcher.config import Poll

_RUNS = 1000
_STATUS_EVERY, _PLATFORM_LATENCY = 2, 0.05
_CHANGES, _CHANGES_A_SECOND = 100, 4
_BEHIND = re.compile(r"polls are (?:(?P<min>\d+) min )?(?:(?P<s>\d+) s )?behind")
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


def crowd() -> Iterator[Row]:
    """10,000 live runs of 20,500 points, 50 ms away, under the default request cap"""
    # Progress is due as often as statuses, so that it is soon far enough behind to say so.
    poll = Poll().model_copy(update={"progress_every": Poll().status_every})
    cap, limit = poll.max_requests_per_second, poll.status_every + 5
    fleet = _distant_fleet(10_000)
    with watching(fleet, poll.status_every, poll__max_requests_per_second=cap) as watch:
        began = time.monotonic()
        slowest = _delays(watch, random.Random(0), count=30, a_second=1)[-1]
        yield Row("the slowest of 30 endings", slowest, "s", at_most=limit)
        time.sleep(max(0, began + poll.stale_after + 2 * poll.status_every - time.monotonic()))
        waited = time.monotonic() - began
        yield Row("peak memory", watch.usage.peak_resident, "MB", at_most=400)
        watch.installation.run("health")
        said = _BEHIND.search(watch.installation.log)
    # It learns of its lag with each list, and rounds it.
    lag = 60 * int(said["min"] or 0) + int(said["s"] or 0) if said else 0
    yield Row("how far behind `health` says that it is / how far it is", lag / waited, "×", 1, 0.5)


def _distant_fleet(runs: int = _RUNS) -> Fleet:
    fleet = Fleet(runs, USUAL)
    fleet.platform.latency = _PLATFORM_LATENCY
    return fleet


def _p99(watch: Watch, chance: random.Random) -> float:
    return _delays(watch, chance, _CHANGES, _CHANGES_A_SECOND)[math.ceil(0.99 * _CHANGES) - 1]


def _delays(watch: Watch, chance: random.Random, count: int, a_second: float) -> list[float]:
    """Ends runs at random moments, and times each until the webhook has a link to it. Sorted."""
    wait_until(lambda: watch.installation.query("SELECT 1 FROM runs LIMIT 1"), "the first list")
    live = [run for run in watch.fleet.runs.values() if run.status == "active"]
    changed_at = {}
    for run in chance.sample(live, count):
        time.sleep(chance.expovariate(a_second))
        run.status, changed_at[run.id] = chance.choice(_ENDINGS), time.monotonic()
    delays: dict[str, float] = {}

    def all_have_arrived() -> bool:
        for run_id in changed_at.keys() - delays.keys():
            for receipt in watch.webhook.receipts:
                if run_id in receipt.body and receipt.at > changed_at[run_id]:
                    delays.setdefault(run_id, receipt.at - changed_at[run_id])
        return len(delays) == count

    wait_until(all_have_arrived, "every alert", every=0.5)
    return sorted(delays.values())
