"""threshold: a rule of the user's, a scalar beyond a value for some points in a row."""

import math
from collections.abc import Collection, Iterable, Iterator
from shlex import quote

from watcher.analysis.detectors.inputs import DetectorInput, non_empty_lines
from watcher.analysis.metrics import short_name
from watcher.config import Rules, Threshold
from watcher.model import RUN, Cleared, Condition, Finding, Firing, History, Kind, Notice, Series
from watcher.text import number, plural

_PREFIX = f"{Kind.THRESHOLD}:"
_FEWEST_POINTS_TO_CLEAR = 3  # or a scalar that hovers at the bound would alert on every crossing


def thresholds(inputs: DetectorInput) -> Iterator[Finding]:
    rules = {_name(rule): rule for rule in inputs.rules.thresholds}
    for name in inputs.open_conditions:
        if name.startswith(_PREFIX) and name not in rules:
            yield Cleared(name)  # the rule was edited or removed
    for name, rule in rules.items():
        if not (series := _series(inputs.history, rule)):
            continue
        if name not in inputs.open_conditions and _is_broken(rule, series):
            condition = Condition(name, series.steps[-rule.points])
            yield Firing(_broken(inputs, rule, series), condition)
        elif name in inputs.open_conditions and _is_kept(rule, series):
            yield Cleared(name, _kept(inputs, rule, series))


def missing_scalars(rules: Rules, logged: Collection[tuple[str, str]]) -> list[Threshold]:
    """The rules that can never fire, given the (mode, name) of every scalar that any run has."""
    return [
        rule
        for rule in rules.thresholds
        if not _scalar_named(rule, [name for mode, name in logged if mode == rule.mode])
    ]


def _name(rule: Threshold) -> str:
    return f"{_PREFIX}{rule.mode} {rule.scalar} {_bound(rule)} for {rule.points}"


def _bound(rule: Threshold) -> str:
    return f"below {rule.below:.12g}" if rule.above is None else f"above {rule.above:.12g}"


def _series(history: History, rule: Threshold) -> Series | None:
    scalars = history.get(rule.mode, {})
    name = _scalar_named(rule, scalars)
    return scalars[name] if name else None


def _scalar_named(rule: Threshold, names: Iterable[str]) -> str | None:
    wanted = short_name(rule.scalar).casefold()
    alike = [name for name in names if short_name(name).casefold() == wanted]
    return rule.scalar if rule.scalar in alike else next(iter(alike), None)


def _is_beyond(rule: Threshold, value: float) -> bool:
    is_above = rule.above is not None and value > rule.above
    return is_above or (rule.below is not None and value < rule.below)


def _is_broken(rule: Threshold, series: Series) -> bool:
    latest = series.values[-rule.points :]
    return len(latest) == rule.points and all(_is_beyond(rule, value) for value in latest)


def _is_kept(rule: Threshold, series: Series) -> bool:
    latest = series.values[-max(rule.points, _FEWEST_POINTS_TO_CLEAR) :]
    return not any(math.isnan(value) or _is_beyond(rule, value) for value in latest)


def _broken(inputs: DetectorInput, rule: Threshold, series: Series) -> Notice:
    scalar = f"{rule.mode} {short_name(rule.scalar)}"
    return Notice(
        Kind.THRESHOLD,
        f"THRESHOLD {inputs.run.label}: {scalar} is {number(series.values[-1])}, {_bound(rule)}",
        non_empty_lines(
            f"Your rule: {scalar} {_bound(rule)} for {plural(rule.points, 'point')}. "
            f"The latest is at step {series.steps[-1]}.",
            inputs.describe_progress(),
        ),
        f"watcher scalars {RUN} --mode {quote(rule.mode)}",
    )


def _kept(inputs: DetectorInput, rule: Threshold, series: Series) -> Notice:
    scalar = f"{rule.mode} {short_name(rule.scalar)}"
    return Notice(
        Kind.RECOVERED,
        f"BACK IN BOUNDS {inputs.run.label}: {scalar} is {number(series.values[-1])}",
        non_empty_lines(
            f"It had been {_bound(rule)}, and no longer is.", inputs.describe_progress()
        ),
        f"watcher scalars {RUN} --mode {quote(rule.mode)}",
    )
