"""How much a curve jitters, and its level once the jitter is averaged out."""

import math
from itertools import accumulate
from statistics import median


def noise(values: list[float]) -> float:
    """The standard deviation of one point around the trend. Needs three points."""
    bends = [abs(a - 2 * b + c) for a, b, c in zip(values, values[1:], values[2:], strict=False)]
    return median(bends) * 1.4826 / math.sqrt(6)


def levels(values: list[float], width: int) -> list[float]:
    """The mean of every `width` values in a row."""
    sums = [0.0, *accumulate(values)]
    return [(end - start) / width for start, end in zip(sums, sums[width:], strict=False)]
