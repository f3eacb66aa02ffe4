"""The side series of training at a glance, for a report."""

from dataclasses import dataclass

from watcher.analysis import shifts
from watcher.analysis.divergence import supervised_loss
from watcher.analysis.no_signal import silent_points
from watcher.analysis.signals import Signal, find_signal
from watcher.model import History

_POINTS_PER_LEVEL = 10  # of the whole series, so that a short one keeps its two ends apart


@dataclass(frozen=True, slots=True)
class SideSeries:
    """`first` and `last` are medians of a few points, so that one odd batch does not show."""

    name: str
    first: float
    last: float
    highest: float


@dataclass(frozen=True, slots=True)
class TrainingHealth:
    series: list[SideSeries]  # those that the run logs
    no_signal_share: float | None  # of the logged steps; None if no series can tell

    def describe(self) -> str | None:
        if self.no_signal_share is None:
            return None
        if not self.no_signal_share:
            return "Every logged step gave a learning signal."
        share = f"{self.no_signal_share:.0%}" if self.no_signal_share >= 0.01 else "Under 1%"
        return f"{share} of the logged steps gave no learning signal."


def training_health(history: History) -> TrainingHealth:
    found = []
    for signal in Signal:
        if series := find_signal(history, signal):
            values = series.values
            width = min(shifts.FEWEST_POINTS, 1 + len(values) // _POINTS_PER_LEVEL)
            first, last = shifts.latest(values[:width]), shifts.latest(values, width)
            found.append(SideSeries(signal.value, first, last, max(values)))
    return TrainingHealth(found, _no_signal_share(history))


def _no_signal_share(history: History) -> float | None:
    if loss := supervised_loss(history):
        return loss.values.count(0) / len(loss) or None  # a loss above 0 proves little
    shown_by, silent = silent_points(history)
    if not silent:
        return None
    share = sum(silent.values) / len(silent)
    # A reward that moves does not prove that the answers within a group differ.
    return share if shown_by or share == 1 else None
