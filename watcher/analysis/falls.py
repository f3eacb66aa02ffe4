"""Has an eval curve fallen from its peak? docs/curves.md explains the method and its figures."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from watcher.analysis.curves import FEWEST_EVALS
from watcher.analysis.metrics import Metric
from watcher.analysis.noise import levels, misfit, noise, pooled, without_spike
from watcher.model import Sensitivity, Series

_STRETCHES_IN_A_RUN = 20
_FEWEST_STRETCHES = 6
_EVALS_OF_A_SHORT_RUN = 15
_MATERIAL = 0.05  # of the peak's size
_SCATTERS = 6.2
# A few points can line up by luck. This share of the peak's size is added to the bar at six
# stretches, and fades with the square of their number.
_LUCK_OF_A_SCORE = 0.23
_LUCK_OF_A_LOSS = 0.06
_CAUTION_WITHOUT_A_PLAN = 2.0  # as if it were half done
_EVALS_TO_OVERRULE_THE_PLAN = 20
_CAUTION_AGAINST_THE_PLAN = 4.0
_STEPS_OF_A_SLIDE = 5
_NOISES_OF_A_SLIDE = 15.0
_STRICTNESS = {Sensitivity.LOW: 1.5, Sensitivity.NORMAL: 1.0, Sensitivity.HIGH: 0.7}


@dataclass(frozen=True, slots=True)
class Fall:
    """The latest level of a curve against its best level. Both are means of `width` evals."""

    peak: float
    peak_step: int
    level: float
    width: int
    confirmed: bool  # material, beyond noise, and not already climbing back
    regained: bool  # as good as back at the peak


def measure_fall(
    curve: Series, metric: Metric, last_step: int | None, sensitivity: Sensitivity | None
) -> Fall | None:
    """None while there are too few evals. `last_step` is where the run is planned to end."""
    seen = len(curve)
    if seen < FEWEST_EVALS:
        return None
    strictness = _STRICTNESS[sensitivity or Sensitivity.NORMAL]
    planned, caution = float(seen), _CAUTION_WITHOUT_A_PLAN
    if last_step is not None:
        planned = _planned_evals(curve, last_step)
        # The more of the run is left, the likelier a dip is to pass, and the more a stop loses.
        caution = planned / seen
    fall = _measure(curve, metric, planned, strictness, caution)
    if fall.confirmed or planned == seen:
        return fall
    # However much of the run is left, an unmistakable fall is worth knowing about. So look
    # again, as closely as if the run ended here.
    overrules = caution > _CAUTION_AGAINST_THE_PLAN and seen >= _EVALS_TO_OVERRULE_THE_PLAN
    caution = _CAUTION_AGAINST_THE_PLAN if overrules else math.inf
    close = _measure(curve, metric, seen, strictness, caution)
    return close if close.confirmed else replace(fall, regained=fall.regained and close.regained)


def _planned_evals(curve: Series, last_step: int) -> float:
    cadence = (curve.steps[-1] - curve.steps[0]) / (len(curve) - 1)
    return len(curve) + max(0, last_step - curve.steps[-1]) / cadence


def _measure(
    curve: Series, metric: Metric, planned: float, strictness: float, caution: float
) -> Fall:
    # Frequent evals wander together, so a dip of many of them is one event, not many.
    pool = max(1, min(round(planned / _STRETCHES_IN_A_RUN), len(curve) // _FEWEST_STRETCHES))
    stretches = pooled(curve.values, pool)
    unit = metric.sign * (max(map(abs, stretches)) or 1.0)
    # Rounded, so that a tie stays a tie whatever the curve's scale.
    scores = without_spike([round(value / unit, 10) for value in stretches])

    # How many stretches a fall must last. A run with few evals cannot spare as many.
    width = min(4 if pool > 1 else 3 if planned >= _EVALS_OF_A_SHORT_RUN else 2, len(scores) // 2)
    means, latest = levels(scores, width), scores[-width:]
    peak = max(means)
    drop = peak - means[-1]
    # A reward may peak at zero, so its range counts too.
    size = abs(peak) if metric.is_loss else max(abs(peak), peak - min(means))
    material = _MATERIAL * strictness * size

    luck = (_LUCK_OF_A_LOSS if metric.is_loss else _LUCK_OF_A_SCORE) * size
    confirmed = (
        peak - max(latest) > material
        and not _is_climbing_back(scores, width, peak, material)
        and (
            _is_beyond_noise(scores, luck, caution * strictness)
            or (peak - scores[0] > 2 * material and _is_sliding(scores, strictness))
        )
    )
    peak_middle = len(curve) % pool + means.index(peak) * pool + width * pool // 2
    return Fall(
        peak=peak * unit,
        peak_step=curve.steps[peak_middle],
        level=means[-1] * unit,
        width=width * pool,
        confirmed=confirmed,
        regained=drop <= material / 2,
    )


def _is_climbing_back(scores: list[float], width: int, peak: float, material: float) -> bool:
    low = min(scores[-3:])
    # Once a curve has stayed down for long, its small ups and downs say nothing.
    stayed_down = peak - max(scores[-2 * width :]) > max(material, (peak - low) / 2)
    return scores[-1] > low and not stayed_down


def _is_beyond_noise(scores: list[float], luck: float, caution: float) -> bool:
    evidence, scatter = _evidence_and_scatter(scores)
    return evidence > caution * (_SCATTERS * scatter + luck * (4 / (len(scores) - 2)) ** 2)


def _is_sliding(scores: list[float], strictness: float) -> bool:
    """Worse every time, on a curve this clean, is no luck and needs no caution."""
    latest = scores[-_STEPS_OF_A_SLIDE - 1 :]
    if len(latest) <= _STEPS_OF_A_SLIDE or any(a <= b for a, b in pairwise(latest)):
        return False
    evidence, scatter = _evidence_and_scatter(scores)
    return evidence > _NOISES_OF_A_SLIDE * strictness * max(scatter, noise(scores))


def _evidence_and_scatter(scores: list[float]) -> tuple[float, float]:
    """How much better a rise and a fall explain the scores than any curve that never falls."""
    errors = misfit(scores)
    evidence = math.sqrt(max(0.0, errors.never_falling - errors.rise_then_fall))
    return evidence, math.sqrt(errors.rise_then_fall / len(scores))
