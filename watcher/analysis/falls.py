"""Whether an eval curve has fallen from its peak. docs/curves.md gives the method and figures."""

from dataclasses import dataclass
from itertools import accumulate

from watcher.analysis.noise import FEWEST_EVALS, Noise, levels, mean
from watcher.model import Sensitivity, Series

MATERIAL = 0.07  # of the peak's size: the least fall that is worth an alert
SLIGHT = MATERIAL / 2  # a level this close to the peak is as good as the peak
CLIFF = 0.4

_SHARE_OF_PLAN = 0.15  # how long a fall must last, to be taken on ordinary evidence
_MOST_CAUTION = 5.0
# Early evals swing more than their noise shows. A fall must also exceed this share of the peak's
# size, divided by the evals so far. A loss is far steadier than a score.
_SWING_OF_A_SCORE = 1.2
_SWING_OF_A_LOSS = 0.2

_SHORTEST_RUN_OF_EVALS = 3  # fewer bad evals in a row may be an accident
_PLAN_IF_UNKNOWN = 1.5  # times the evals so far
_STRICTNESS = {Sensitivity.LOW: 1.4, Sensitivity.NORMAL: 1.0, Sensitivity.HIGH: 0.7}


@dataclass(frozen=True, slots=True)
class Fall:
    """The latest level of a curve against its best earlier one. Both are means of `width` evals."""

    peak: float
    peak_index: int  # of the middle one of its evals
    level: float
    width: int
    is_cliff: bool


@dataclass(frozen=True, slots=True)
class Scores:
    """A curve's finite evals, negated if need be so that higher is better."""

    values: list[float]
    noise: Noise
    is_loss: bool = False
    sensitivity: Sensitivity = Sensitivity.NORMAL

    def size(self, peak: float, lowest: float) -> float:
        """What a fall is a share of. A reward may peak at zero, so its range counts too."""
        return abs(peak) if self.is_loss else max(abs(peak), peak - lowest)

    @property
    def swing(self) -> float:
        """The share of its size by which a curve this short may move for no lasting reason."""
        return (_SWING_OF_A_LOSS if self.is_loss else _SWING_OF_A_SCORE) / len(self.values)

    def fall(self, planned: float) -> Fall | None:
        """The fall that the curve is in, for a run that will have `planned` evals in all."""
        seen, patience = len(self.values), _patience(planned)
        if seen < FEWEST_EVALS:
            return None
        long = {round(patience * 1.5**power) for power in range(4)}
        short = {width for width in (3, 6, _third(seen)) if 3 <= width < patience}
        falls = (self._fall_over(width, patience) for width in sorted(long | short))
        return next(filter(None, falls), None)

    def has_dipped_since(self, index: int, planned: float) -> bool:
        """Whether it has been down as far as a fall since this eval, however briefly."""
        for width in {2, _SHORTEST_RUN_OF_EVALS, _patience(planned)}:
            means = levels(self.values, width)
            for peak, level in list(zip(accumulate(means, max), means, strict=True))[index:]:
                size = self.size(peak, level)
                if peak - level > max(MATERIAL * size, self._bar(width, size)):
                    return True
        return False

    def is_back_at_peak(self) -> bool:
        means = levels(self.values, min(_SHORTEST_RUN_OF_EVALS, len(self.values)))
        peak = max(means)
        return peak - means[-1] <= SLIGHT * self.size(peak, min(means))

    def _fall_over(self, width: int, patience: int) -> Fall | None:
        seen, latest = len(self.values), self.values[-width:]
        if 2 * width > seen:
            return None
        earlier = levels(self.values[:-width], width)
        peak, level = max(earlier), mean(latest)
        size = self.size(peak, min(*earlier, level))
        depths = sorted(peak - value for value in latest)
        # Four in five of the evals are at least this far down.
        depth = depths[width // 5]
        if not depth > MATERIAL * _STRICTNESS[self.sensitivity] * size:
            return None
        is_cliff = depth > CLIFF * size
        if width < patience and not is_cliff and width < _third(seen):
            return None
        is_climbing_back = peak - latest[-1] < (peak - min(latest[-3:])) / 2
        # One eval that is far out of line, such as a lone zero, must not carry the others.
        drop = mean([*depths[:-1], min(depths[-1], 2 * depths[-2])])
        caution = min(_MOST_CAUTION, max(1.0, patience / width))
        if is_climbing_back or not drop > self._bar(width, size, caution):
            return None
        return Fall(peak, earlier.index(peak) + width // 2, level, width, is_cliff)

    def _bar(self, width: int, size: float, caution: float = 1.0) -> float:
        margin = caution * self.noise.margin(width, width)
        return _STRICTNESS[self.sensitivity] * (margin + self.swing * size)


def planned_evals(curve: Series, last_step: int | None) -> float:
    """How many evals the run will have at its `last_step`, at the cadence so far."""
    if last_step is None or len(curve) < 2:
        return _PLAN_IF_UNKNOWN * len(curve)
    cadence = (curve.steps[-1] - curve.steps[0]) / (len(curve) - 1)
    return len(curve) + max(0, last_step - curve.steps[-1]) / cadence


def _patience(planned: float) -> int:
    """The evals that a fall must last. Frequent evals wander together, so it takes more of them."""
    return max(2, round(_SHARE_OF_PLAN * planned))


def _third(count: int) -> int:
    return -(-count // 3)
