"""The sections on the live page: how fast it answers, and what it costs an alert."""

import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median

import httpx

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.rows import Row
from benchmarks.bench.watch import Watch, watching
from benchmarks.waiting import wait_until

_MANY = Shape(steps=500, train_series=4, eval_series=2)
_LONG = Shape(steps=200_000, train_series=4, eval_series=2, eval_every=100)
_TOKEN = "a-token-for-the-benchmark"
_OPEN_PAGES, _ALERTS = 20, 12
_STATUS_EVERY = 1


def answers() -> Iterator[Row]:
    """The page beside its daemon, by the wall clock: the first request, and the median of nine"""
    with _serving(Fleet(1000, _MANY), every=60) as (_, client):
        yield from _rows(client, "/", "the overview of 1,000 runs")
    with _serving(Fleet(1, _LONG), every=60) as (_, client):
        yield from _rows(client, "/runs/run-0", "a run of 200,000 steps")


def beside_alerts() -> Iterator[Row]:
    """Status change to webhook on 1,000 runs, while 20 overviews reload without a pause"""
    with _serving(Fleet(1000, _MANY), _STATUS_EVERY) as (watch, client):
        alone, is_over = _median_delay(watch), threading.Event()

        def reload() -> None:
            while not is_over.is_set():
                client.get("/").raise_for_status()

        with ThreadPoolExecutor(_OPEN_PAGES) as pool:
            pages = [pool.submit(reload) for _ in range(_OPEN_PAGES)]
            try:
                beside = _median_delay(watch)
            finally:
                is_over.set()
        for page in pages:
            page.result()
    yield Row("median delay with no page open", alone, "s")
    yield Row("what the pages add to it", beside - alone, "s", at_most=1)


@contextmanager
def _serving(fleet: Fleet, every: float) -> Iterator[tuple[Watch, httpx.Client]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"web__listen": address, "web__token": _TOKEN, "poll__progress_every": "60s"}
    bearer = {"Authorization": f"Bearer {_TOKEN}"}
    with (
        watching(fleet, every, **settings) as watch,
        httpx.Client(
            base_url=f"http://{address}", headers=bearer, timeout=120, trust_env=False
        ) as client,
    ):
        watch.await_backfill()
        wait_until(lambda: "The page is at" in watch.installation.log, "the page")
        yield watch, client


def _rows(client: httpx.Client, path: str, what: str) -> Iterator[Row]:
    first, *later = (client.get(path).raise_for_status() for _ in range(10))
    took = median(reply.elapsed.total_seconds() for reply in later)
    yield Row(f"{what}, first of all requests", 1000 * first.elapsed.total_seconds(), "ms")
    yield Row(what, 1000 * took, "ms", at_most=300)
    yield Row("its size", len(first.content) / 1000, "KB", at_most=500)


def _median_delay(watch: Watch) -> float:
    """Each run fails at another moment of the polling cycle."""

    def has_arrived(run_id: str) -> bool:
        return any(run_id in receipt.body for receipt in watch.webhook.receipts)

    live, delays = [run for run in watch.fleet.runs.values() if run.status == "active"], []
    for number, run in enumerate(live[:_ALERTS]):
        time.sleep(_STATUS_EVERY * number / _ALERTS)
        run.status, began = "failed", time.monotonic()
        wait_until(partial(has_arrived, run.id), "an alert", every=0.01)
        delays.append(time.monotonic() - began)
    return median(delays)
