"""One measurement that several sections share: a first ingest, and then the steady state."""

import time
from dataclasses import dataclass
from functools import cache

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.watch import watching

RUNS, USUAL = 200, Shape()
_EVERY = 2.5  # seconds: the shortest interval that is cut into as many ticks as a long one


@dataclass(frozen=True)
class Cost:
    points_a_second: float
    bytes_a_point: float
    cpu_a_sweep: float
    written_a_sweep: float
    peak_resident: float


def measure_daemon(runs: int, shape: Shape, sweeps: int = 6) -> Cost:
    with watching(Fleet(runs, shape), _EVERY) as watch:
        fleet, began = watch.fleet, time.monotonic()
        watch.await_backfill()
        ingest_took = time.monotonic() - began
        [(points, size)] = watch.installation.query(
            "SELECT (SELECT count(*) FROM points), page_count * page_size"
            " FROM pragma_page_count, pragma_page_size"
        )
        if points != runs * shape.points:
            raise ChildProcessError(f"The daemon stored {points} of {runs * shape.points} points.")
        fleet.is_moving = True
        fleet.await_sweeps(1.5)
        before, swept = watch.usage, fleet.sweeps
        fleet.await_sweeps(sweeps)
        after, swept = watch.usage, fleet.sweeps - swept
    return Cost(
        points_a_second=points / ingest_took,
        bytes_a_point=size / points,
        cpu_a_sweep=(after.cpu - before.cpu) / swept,
        written_a_sweep=(after.written - before.written) / swept,
        peak_resident=after.peak_resident,
    )


daemon_cost = cache(measure_daemon)
