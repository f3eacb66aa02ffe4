"""Where a scalar began, where it stood at the best eval, and where it ended."""

import math
from dataclasses import dataclass, field
from statistics import mean

from watcher.analysis.curves import FEWEST_EVALS
from watcher.analysis.noise import noise
from watcher.model import Series

_POINTS_PER_AVERAGED = 20  # a long series is read through a window of a twentieth of its length
_BEYOND_NOISE = 3.0


@dataclass(frozen=True, slots=True)
class Trajectory:
    name: str
    mode: str
    curve: Series = field(repr=False)
    first: float
    at_best: float | None
    last: float
    moved: float  # since the best eval; 0 when noise explains it


def trajectory(name: str, mode: str, series: Series, best_step: int | None) -> Trajectory | None:
    """None for a series without a finite point."""
    if not (curve := series.finite()):
        return None
    window = max(1, len(curve) // _POINTS_PER_AVERAGED)
    first, last = mean(curve.values[:window]), mean(curve.values[-window:])
    before = [] if best_step is None else curve.until(best_step).values[-window:]
    at_best, moved = mean(before) if before else None, 0.0
    if at_best is not None and len(curve) >= FEWEST_EVALS:
        chance = _BEYOND_NOISE * noise(curve.values) * math.sqrt(2 / window)
        moved = last - at_best if abs(last - at_best) > chance else 0.0
    return Trajectory(name, mode, curve, first, at_best, last, moved)
