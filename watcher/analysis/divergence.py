"""Whether training itself has broken down, judged by the train series alone.

A run's outcome and its alerts both rest on these definitions.
"""

import math
import re
from statistics import median

from watcher.analysis import shifts
from watcher.analysis.metrics import TRAIN, components, find_train
from watcher.analysis.shifts import FEWEST_POINTS, Shift
from watcher.analysis.signals import Signal, logs_signal
from watcher.model import History, Series

_SIGNALS_OF_RL = (Signal.REWARD_STD, Signal.UNIFORM_GROUPS, Signal.LENGTH, Signal.KL)

_NEAR_FLOOR = 0.1  # of the way from the floor up to the earlier level
_DEEP = 0.5  # of the earlier level's size

_RUNAWAY = 2.0  # times the lowest level of the loss
_RUNAWAY_PAST_START = 1.5  # suffices for a loss that is also higher than it began
_LEAST_RISE = 0.15  # of the opening loss, because a loss near zero doubles by chance
_RUNAWAY_POINTS = 12
_HEALING = 0.85  # of the excess that the loss had a little earlier

_FAR = 0.4  # of the best reward's size, or of all that it had gained
_FALL_POINTS = 20
_FALL_SHARE = 0.15  # of the run so far
_FALL_ERRORS = 5.0
_POOLS = 40

_ZERO_LOSS_POINTS = 10
_FITTED = 0.02  # a loss that was this low has reached zero by rounding

_DEAD_POINTS = 10
_LEAST_PART = 0.03  # of the total
_PENALTY = re.compile(
    "penal|cost|violat|error|fail|invalid|toxic|halluc|repetit|overlong|truncat|refus", re.I
)


def diverged_at(history: History) -> int | None:
    """The step from which training stands at NaN, collapsed or run away, and has not healed."""
    reward, loss = find_train(history, "reward"), find_train(history, "loss")
    steps = [non_finite_since(series) for series in (reward, loss) if series]
    found: list[Shift | None] = []
    if reward:
        found += [collapse(reward.finite()), reward_fall(reward.finite())]
    if loss := supervised_loss(history):
        vanished = zero_loss(loss)
        found += [runaway(loss), vanished if vanished and vanished.before else None]
    steps += [shift.since for shift in found if shift]
    return min((step for step in steps if step is not None), default=None)


def dead_component(history: History) -> tuple[str, int] | None:
    """The name of a part of the reward that has died while the total holds, and since when."""
    return next(((name, shift.since) for name, shift in dead_components(history).items()), None)


def train_reward(history: History) -> Series | None:
    """The finite points of the train reward."""
    logged = find_train(history, "reward")
    return (logged.finite() or None) if logged else None


def supervised_loss(history: History) -> Series | None:
    """The finite points of the train loss, unless it is a policy loss, which may be anything."""
    is_rl = logs_signal(history, *_SIGNALS_OF_RL) or find_train(history, "reward") is not None
    logged = None if is_rl else find_train(history, "loss")
    loss = logged.finite() if logged else None
    return loss if loss and min(loss.values) >= 0 else None


def non_finite_since(series: Series) -> int | None:
    """The step from which every value is NaN or infinite."""
    points = shifts.streak(series.values, lambda value: not math.isfinite(value))
    return series.steps[-points] if points else None


def collapse(reward: Series) -> Shift | None:
    """A reward that has fallen to its floor and stays there."""
    values = reward.values
    if len(values) < 2 * FEWEST_POINTS:
        return None
    lowest, recent = min(values), values[-FEWEST_POINTS:]
    if not _floor_under(recent, lowest, max(values)):
        return None  # nearly every poll ends here
    level = max(shifts.stretch_levels(values))
    floor = _floor_under(recent, lowest, level)
    if not floor or level - max(recent) <= _DEEP * abs(level):
        return None
    points = shifts.streak(values, floor)
    if points == len(values) or not shifts.is_out_of_character(map(floor, values)):
        return None
    return Shift(reward.steps[-points], level, sum(values[-points:]) / points)


def _floor_under(recent: list[float], lowest: float, level: float) -> shifts.Test | None:
    """The floor is the lowest value or zero: penalties go lower, but a failing judge gives zero."""
    for floor in (lowest, 0.0):
        near = _NEAR_FLOOR * (level - floor)
        if floor - near <= min(recent) and max(recent) <= floor + near:
            break
    else:
        return None
    return lambda value: floor - near <= value <= floor + near


def reward_fall(reward: Series) -> Shift | None:
    """A reward that has fallen far from its best level and stays down."""
    values = reward.values
    if len(values) < 3 * FEWEST_POINTS:
        return None
    # Means, because the median of a pass-or-fail reward jumps between its extremes.
    size = max(1, len(values) // _POOLS)
    starts = range(len(values) % size, len(values), size)
    pools = [sum(values[at : at + size]) / size for at in starts]
    levels = [sum(pools[at : at + FEWEST_POINTS]) / FEWEST_POINTS for at in range(len(pools) - 4)]
    best = max(levels)
    peak = levels.index(best)
    far = _FAR * max(abs(best), best - min(levels[: peak + 1]))
    if not levels[-1] < best - far:
        return None
    points = size * shifts.stay(pools, lambda level: level < best - far)
    if points < _FALL_SHARE * len(values) or not shifts.lasts(reward, points, _FALL_POINTS):
        return None
    now = sum(values[-points:]) / points
    error = shifts.jitter(values) * math.sqrt(1 / points + 1 / (FEWEST_POINTS * size))
    if best - now <= _FALL_ERRORS * error:
        return None
    falling = size * shifts.stay(pools[peak:], lambda level: level < best - far / 2)
    return Shift(reward.steps[-max(points, falling)], best, levels[-1])


def runaway(loss: Series) -> Shift | None:
    """A supervised loss that is far above its lowest level, and is not on its way back."""
    values = loss.values
    if len(values) < 2 * FEWEST_POINTS:
        return None
    # The loss of a run that diverges from the start is lowest in its very first points.
    opening, now = median(values[:3]), shifts.latest(values, 3)
    lowest = min(opening, *shifts.stretch_levels(values))
    bound = min(_RUNAWAY * lowest, max(_RUNAWAY_PAST_START * lowest, opening))
    bound = max(bound, lowest + _LEAST_RISE * opening)
    if not opening or now <= bound:
        return None
    points = shifts.stay(values, lambda value: value > bound)
    if not shifts.lasts(loss, points, max(_RUNAWAY_POINTS, shifts.stretch_width(values) // 2)):
        return None
    third = max(2, points // 3)
    earlier, later = median(values[-2 * third : -third]), shifts.latest(values, third)
    if later - lowest < _HEALING * (earlier - lowest) and later < _RUNAWAY * max(bound, opening):
        return None
    rising = shifts.stay(values, lambda value: value > lowest + (bound - lowest) / 3)
    return Shift(loss.steps[-max(points, rising)], lowest, now)


def zero_loss(loss: Series) -> Shift | None:
    """A supervised loss that is exactly zero from the start, or has dropped there at once."""
    points = shifts.streak(loss.values, lambda value: value == 0)
    if not shifts.lasts(loss, points, _ZERO_LOSS_POINTS):
        return None
    if points == len(loss):
        return Shift(loss.steps[0], 0.0, 0.0)
    before = shifts.latest(loss.values[:-points])
    return Shift(loss.steps[-points], before, 0.0) if before > _FITTED else None


def paying_components(history: History) -> dict[str, Series]:
    """The finite points of each part of the train reward whose name is not that of a penalty."""
    parts = components(history, TRAIN)
    return {
        name: series
        for name in parts
        if not _PENALTY.search(name) and (series := parts[name].finite())
    }


def dead_components(history: History) -> dict[str, Shift]:
    """The parts of the reward that have died while the total holds, the largest first."""
    dead = [
        (name, shift)
        for name, part in paying_components(history).items()
        if (shift := _death(part)) and _total_outlives(history, shift)
    ]
    return dict(sorted(dead, key=lambda found: -found[1].before))


def total_around(history: History, step: int) -> Shift | None:
    """The level of the train reward before this step, and now."""
    reward = train_reward(history)
    if not reward or not (before := shifts.split(reward, step)[0]):
        return None
    return Shift(step, median(before), shifts.latest(reward.values, _DEAD_POINTS))


def _death(part: Series) -> Shift | None:
    values = part.values
    if len(values) < 2 * FEWEST_POINTS or shifts.latest(values) > _NEAR_FLOOR * max(values):
        return None
    level = max(median(values[:3]), *shifts.stretch_levels(values))

    def is_dead(value: float) -> bool:
        return value <= _NEAR_FLOOR * level

    points = shifts.stay(values, is_dead)
    if level <= 0 or points == len(values) or not shifts.lasts(part, points, _DEAD_POINTS):
        return None
    if not shifts.is_out_of_character([*map(is_dead, values[:-points]), *[True] * points]):
        return None
    return Shift(part.steps[-points], level, shifts.latest(values, points))


def _total_outlives(history: History, death: Shift) -> bool:
    total = total_around(history, death.since)
    if total is None or death.before < _LEAST_PART * abs(total.before):
        return False
    return total.before - total.now <= _DEEP * abs(total.before)
