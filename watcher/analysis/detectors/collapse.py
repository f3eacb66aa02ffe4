"""reward_collapse: train reward falls to its floor and stays."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from watcher.analysis.curves import describe_best
from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.metrics import find_train
from watcher.analysis.noise import mean
from watcher.model import RUN, Cleared, Condition, Finding, Firing, Kind, Notice, Series
from watcher.text import number, plural

_NAME = Kind.REWARD_COLLAPSE.value
_STAYS = 5  # points in a row
_NEAR_FLOOR = 0.1  # of the way from the floor up to the earlier level
_DEEP = 0.5  # of the earlier level's size
_BY_CHANCE = 1e-6


@dataclass(frozen=True, slots=True)
class _Floor:
    bottom: float
    top: float


@dataclass(frozen=True, slots=True)
class _Collapse:
    start: int  # the index of the first point on the floor
    before: float
    now: float


def reward_collapse(inputs: DetectorInput) -> Iterator[Finding]:
    logged = find_train(inputs.history, "reward")
    if logged is None or len(reward := logged.finite()) < 2 * _STAYS:
        return
    collapse, announced = _find_collapse(reward.values), inputs.open_conditions.get(_NAME)
    if collapse and not announced:
        halfway = (collapse.before + collapse.now) / 2
        condition = Condition(_NAME, reward.steps[collapse.start], halfway)
        yield Firing(_collapsed(inputs, reward, collapse), condition)
    elif not collapse and announced and announced.value is not None:
        if reward.steps[-1] < (announced.step or 0):
            yield Cleared(_NAME)  # resumed from before it
        elif (level := median(reward.values[-2 * _STAYS :])) > announced.value:
            yield Cleared(_NAME, _recovered(inputs, level))


def describe_outage(inputs: DetectorInput) -> str | None:
    """The evidence, if a score has dropped to exactly zero while environment errors climbed."""
    scores = [find_train(inputs.history, "reward")]
    if inputs.metric and inputs.metric.sign > 0:
        scores.append(inputs.curve)
    for score in scores:
        if score and score.values[-1] == 0:
            last_paid = max((step for step, value in score.points() if value), default=0)
            if errors := inputs.describe_errors_after(last_paid):
                return errors
    return None


def _find_collapse(values: list[float]) -> _Collapse | None:
    lowest, latest = min(values), values[-_STAYS:]
    if not _floor_under(latest, lowest, max(values)):
        return None  # nearly every poll ends here
    # Medians, because one lucky batch is no level to have fallen from.
    width = max(_STAYS, len(values) // 20)
    starts = range(0, len(values) - width + 1, width)
    level = max(median(values[start : start + width]) for start in starts)
    floor = _floor_under(latest, lowest, level)
    if not floor or level - max(latest) <= _DEEP * abs(level):
        return None

    on_floor = (floor.bottom <= value <= floor.top for value in values)
    spells = [(low, len(list(points))) for low, points in groupby(on_floor)]
    (_, stay), earlier = spells[-1], spells[:-1]
    if earlier[0][0]:
        del earlier[0]  # the time before it had learned anything
    visits = [length for low, length in earlier if low]
    # A sparse reward touches its floor often. This stay must be out of character.
    habit = (sum(visits) + 1) / (sum(length for _, length in earlier) + 2)
    if habit**stay > _BY_CHANCE or stay <= 2 * max(visits, default=0):
        return None
    return _Collapse(len(values) - stay, level, mean(values[-stay:]))


def _floor_under(latest: list[float], lowest: float, level: float) -> _Floor | None:
    """The lowest value so far, or zero: penalties go below it, but a failing judge gives it."""
    for floor in (lowest, 0.0):
        near = _NEAR_FLOOR * (level - floor)
        if floor - near <= min(latest) and max(latest) <= floor + near:
            return _Floor(floor - near, floor + near)
    return None


def _collapsed(inputs: DetectorInput, reward: Series, collapse: _Collapse) -> Notice:
    errors = inputs.describe_errors_after(reward.steps[collapse.start - 1])
    change = f"{number(collapse.before)} → {number(collapse.now)}"
    return Notice(
        Kind.REWARD_COLLAPSE,
        f"REWARD COLLAPSED {inputs.run.label}: train reward {change}",
        non_empty_lines(
            f"It has been at its floor since step {reward.steps[collapse.start]} "
            f"({plural(len(reward) - collapse.start, 'point')}).",
            errors,
            describe_best(inputs.summary),
            inputs.describe_progress(),
        ),
        f"watcher logs {RUN}" if errors else f"watcher rollouts {RUN} --mode train",
    )


def _recovered(inputs: DetectorInput, level: float) -> Notice:
    return Notice(
        Kind.RECOVERED,
        f"REWARD RECOVERED {inputs.run.label}: train reward back at {number(level)}",
        non_empty_lines(
            "Train reward had collapsed to its floor, and has left it.", inputs.describe_progress()
        ),
        f"watcher report {RUN}",
    )
