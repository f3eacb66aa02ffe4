"""The section on memory over time."""

from collections.abc import Iterator
from statistics import median

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.rows import Row
from benchmarks.bench.watch import watching

_SWEEPS, _WINDOW = 500, 50


def memory() -> Iterator[Row]:
    """Memory over 500 sweeps: 1,000 runs, a tenth of them moving"""
    # Few series, so that the sweeps take minutes and not an hour. `latency` has the large runs.
    with watching(Fleet(1000, Shape(steps=50, train_series=2, eval_series=1)), every=1) as watch:
        watch.await_backfill()
        watch.fleet.is_moving = True
        resident = []
        for _ in range(_SWEEPS):
            watch.fleet.await_sweeps(1)
            resident.append(watch.usage.resident)
        peak = watch.usage.peak_resident
    early, late = median(resident[_WINDOW : 2 * _WINDOW]), median(resident[-_WINDOW:])
    yield Row("peak", peak, "MB", at_most=200)
    yield Row("sweeps 451 to 500 / sweeps 51 to 100", late / early, "×", at_most=1.05)
