"""Telling a curve's shape from its jitter. Scores are finite, and higher is better."""

import math
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

_NOISE_POINTS = 60  # noise changes as a model trains, so only the latest points count
_POINTS_TO_TRUST_BENDS = 20
_LEAST_NOISE_PER_BEND = 0.55  # of the median bend; pure noise gives 0.61
_MOST_NOISE_PER_BEND = 0.65  # of the mean bend; pure noise gives 0.51
_SPIKE = 7  # typical moves between neighbours


class Misfit(NamedTuple):
    """The squared error of the best curve of each shape."""

    never_falling: float
    rise_then_fall: float


def misfit(scores: list[float]) -> Misfit:
    """Isotonic regression from both ends, in linear time. The peak may be anywhere."""
    rising, falling = _rising_errors(scores), _rising_errors(scores[::-1])
    return Misfit(rising[-1], min(map(sum, zip(rising, reversed(falling), strict=True))))


def noise(scores: list[float]) -> float:
    """One point's standard deviation around the trend."""
    if len(recent := scores[-_NOISE_POINTS:]) < 3:
        return 0.0
    size = max(map(abs, recent)) or 1.0  # scaled first, so that squares cannot overflow
    recent = without_spike([score / size for score in recent])
    # The fit follows some of the noise. On flat noise it uses up about this many points.
    freedom = max(1.0, len(recent) - 1.5 * math.sqrt(len(recent)))
    around_fit = math.sqrt(misfit(recent).rise_then_fall / freedom)
    # Bends ignore any straight trend. They bound the fit's figure, which is too high for a smooth
    # curve with two humps and too low on a steep slope. In a short curve they are mostly its shape.
    bends = [abs(a - 2 * b + c) for a, b, c in zip(recent, recent[1:], recent[2:], strict=False)]
    least = _LEAST_NOISE_PER_BEND * median(bends) * min(1, len(recent) / _POINTS_TO_TRUST_BENDS)
    return size * min(max(around_fit, least), _MOST_NOISE_PER_BEND * mean(bends))


def without_spike(scores: list[float]) -> list[float]:
    """Lifts the deepest lone dip, if it is far out of line.

    A judge that was down for one eval would otherwise pass for noise so large that it hides
    everything after it.
    """
    if len(scores) < 5:
        return scores
    depths = [min(a, c) - b for a, b, c in zip(scores, scores[1:], scores[2:], strict=False)]
    moves = (abs(a - b) for a, b in pairwise(scores))
    if (deepest := max(depths)) <= _SPIKE * median(moves):
        return scores
    at = depths.index(deepest) + 1
    return [*scores[:at], scores[at] + deepest, *scores[at + 1 :]]


def mean(values: list[float]) -> float:
    return sum(values) / len(values)


def levels(scores: list[float], width: int) -> list[float]:
    """The mean of every `width` scores in a row."""
    sums = [0.0, *accumulate(scores)]
    return [(end - start) / width for start, end in zip(sums, sums[width:], strict=False)]


def pooled(values: list[float], size: int) -> list[float]:
    """The means of stretches of `size` values. What does not divide is dropped from the start."""
    starts = range(len(values) % size, len(values), size)
    return values if size == 1 else [mean(values[start : start + size]) for start in starts]


def _rising_errors(scores: list[float]) -> list[float]:
    """For each prefix from the empty one, the error of its best never-falling fit."""
    errors, error = [0.0], 0.0
    pools: list[tuple[float, int]] = []
    for level in scores:
        count = 1
        while pools and pools[-1][0] > level:
            earlier, earlier_count = pools.pop()
            share = earlier_count / (earlier_count + count)
            error += share * count * (earlier - level) ** 2
            level += share * (earlier - level)
            count += earlier_count
        pools.append((level, count))
        errors.append(error)
    return errors
