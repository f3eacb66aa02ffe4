"""Answers that have become far longer or shorter, and whether the score gained by it."""

import math
from statistics import fmean, median

from watcher.analysis import shifts
from watcher.analysis.shifts import FEWEST_POINTS, Shift
from watcher.model import Series

_FAR = 2.0  # times longer or shorter
_UNDER_WAY = 1.2
_POINTS = 10
_GAIN = 0.03  # of the earlier score


def drift(length: Series, patience: float = 1.0) -> Shift | None:
    """A length that stays far from the level of the first half of the run."""
    values = length.values
    if len(values) < 3 * FEWEST_POINTS:
        return None
    now, half = shifts.latest(values), values[: len(values) // 2]
    # The opening too, because a drift from the first step carries the median along.
    for usual in (median(half), median(half[: shifts.stretch_width(values)])):
        if usual > 0 and is_beyond(now, usual, _FAR):
            break
    else:
        return None

    def stay(factor: float) -> int:
        if now > usual:
            return shifts.stay(values, lambda value: value >= usual * factor)
        return shifts.stay(values, lambda value: value <= usual / factor)

    points = stay(_FAR)
    if not shifts.lasts(length, points, patience * _POINTS):
        return None
    return Shift(length.steps[-max(points, stay(_UNDER_WAY))], usual, now)


def is_beyond(length: float, usual: float, factor: float) -> bool:
    return not usual / factor < length < usual * factor


def score_around(score: Series, step: int, width: int) -> Shift | None:
    """The mean of up to `width` scores just before this step, and of the latest ones after it."""
    before, after = shifts.split(score, step)
    if not (before and after):
        return None
    return Shift(step, fmean(before[-width:]), fmean(after[-width:]))


def has_gained(score: Series, step: int, width: int) -> bool:
    """Whether a score, of which more is better, is ahead of where it stood before this step."""
    if not (move := score_around(score, step, width)):
        return False
    error = shifts.jitter(score.values) * math.sqrt(2 / width) if width > 1 else 0.0
    return move.now - move.before > max(_GAIN * abs(move.before), error)
