"""The sections on trainers' folders."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.bench.event_files import TRAINER, Output, rows
from benchmarks.bench.rows import Row
from benchmarks.bench.watch import Daemon, daemon_on, percent_of_a_core
from watcher.config import Poll
from watcher.times import DAY

_FOLDERS, _STEPS = 1000, 50
_MILLION = 1_000_000
_APPENDS = 5
_UNJUDGED = tuple(f"train/layer_{number}_size" for number in range(len(TRAINER)))


def idle() -> Iterator[Row]:
    """1,000 run folders in which nothing moves, at the default intervals"""
    logged, evals = rows(range(1, _STEPS + 1)), rows(range(10, _STEPS + 1, 10), ["eval/loss"])
    # Both at once, since the wait is long and each daemon's CPU is its own.
    with _watched_folder() as (old, of_old), _watched_folder() as (live, of_live):
        for number in range(_FOLDERS):
            is_finished = number % 2
            output = Output(old.with_name("new") / f"run-{number}", _STEPS * (2 - is_finished))
            output.append(logged + evals)
            output.date_back(30 * DAY)
            Output(live.with_name("new") / f"run-{number}", 2 * _STEPS).append(logged + evals)
        for root in (old, live):
            root.with_name("new").rename(root / "all")
        for daemon in (of_old, of_live):
            daemon.await_points(_FOLDERS * (_STEPS * len(TRAINER) + _STEPS // 10))
        time.sleep(Poll().progress_every)  # a run is read once more after its last write
        resting, standing = percent_of_a_core(Poll().progress_every, of_old, of_live)
    yield Row("share of a core: finished, or long quiet", resting, "%", at_most=2)
    yield Row("live, and standing still", standing, "%", at_most=2)


def events() -> Iterator[Row]:
    """Event files through the daemon into SQLite: a first read, and CPU for a further step"""
    (_, short), (_, long) = (_read_and_append(points, _UNJUDGED) for points in (1000, _MILLION))
    yield Row("a step of scalars that no rule reads, after 1,000 points", short, "ms")
    yield Row("after 1,000,000 points / after 1,000", long / short, "×", at_most=1.5)
    sizes = (1000, _MILLION // 10, _MILLION)
    (_, short), (_, middling), (took, long) = (_read_and_append(size, TRAINER) for size in sizes)
    yield Row("a step of the Trainer's scalars, judged, after 1,000 points", short, "ms")
    yield Row("after 1,000,000 points", long, "ms")
    yield Row("after 1,000,000 points / after 100,000", long / middling, "×", at_most=12)
    yield Row("points a second in a first read", _MILLION / took, at_least=80_000)


def _read_and_append(points: int, tags: Sequence[str]) -> tuple[float, float]:
    """Seconds for the first read by the wall clock, and ms of CPU for each step after it."""
    steps = points // len(tags)
    with _watched_folder(poll__status_every="1s") as (root, daemon):
        output = Output(root / "run", 2 * steps)
        output.append(rows([1], tags))
        daemon.await_points(len(tags))  # so that the reader's imports are not timed
        rest = rows(range(2, steps + 1), tags)
        began = time.monotonic()
        output.append(rest)
        daemon.await_points(points, every=0.05)
        took, used = time.monotonic() - began, []
        for step in range(steps + 1, steps + 1 + _APPENDS):
            before = daemon.usage.cpu
            output.append(rows([step], tags))
            daemon.await_points(step * len(tags), every=0.02)
            used.append(daemon.usage.cpu - before)
    return took, 1000 * median(used)


@contextmanager
def _watched_folder(**settings: object) -> Iterator[tuple[Path, Daemon]]:
    with TemporaryDirectory() as scratch:
        (root := Path(scratch, "watched")).mkdir()
        with daemon_on({"kind": "folder", "path": str(root)}, **settings) as daemon:
            yield root, daemon
