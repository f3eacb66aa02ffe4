"""Many long runs on the embedded platform, cheap enough to serve that it is never the limit."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Self

from benchmarks.waiting import wait_until
from watcher.demo.platform import HostedRun, Platform, Request

_ROOM_TO_GROW = 200  # steps
_MOVES_ONE_SWEEP_IN = 10


@dataclass(frozen=True)
class Shape:
    steps: int = 500
    train_series: int = 40
    eval_series: int = 10
    eval_every: int = 10

    @property
    def points(self) -> int:
        return self.train_series * self.steps + self.eval_series * self.steps // self.eval_every


class _Curve:
    """A noisy climb at full precision, encoded once and served up to any step."""

    def __init__(self, name: str, steps: int, every: int) -> None:
        chance = random.Random(f"{name}/{every}")
        points = [
            b'{"step":%d,"value":%r},' % (step, 0.2 + 0.5 * step / steps + chance.gauss(0, 0.01))
            for step in range(0, steps + _ROOM_TO_GROW, every)
        ]
        self._name, self._every = name.encode(), every
        self._text, self._ends = b"".join(points), list(accumulate(map(len, points)))

    def until(self, step: int) -> bytes:
        return b'"%b":[%b]' % (self._name, self._text[: self._ends[step // self._every] - 1])


@cache
def _curves(shape: Shape, mode: str) -> list[_Curve]:
    count = shape.train_series if mode == "train" else shape.eval_series
    names = ["reward", "loss", *(f"metric_{number}" for number in range(2, count))][:count]
    return [_Curve(name, shape.steps, 1 if mode == "train" else shape.eval_every) for name in names]


class _LongRun(HostedRun):
    """Runs of one shape share their curves, or a thousand of them would take gigabytes."""

    def __init__(self, number: int, shape: Shape) -> None:
        super().__init__(f"{number:08}-0000-4000-8000-000000000000", f"run-{number}")
        self.number, self._shape = number, shape
        self.total_steps, self.latest_step = 2 * shape.steps + _ROOM_TO_GROW, shape.steps - 1
        self.scalars = {"train": {}, "eval": {}}

    def scalars_reply(self, mode: str) -> bytes:
        step = self.latest_step or 0
        return b"{%b}" % b",".join(curve.until(step) for curve in _curves(self._shape, mode))


class Fleet:
    """While `is_moving`, each run takes a step at every tenth request for its details. So a
    tenth of the runs move in each sweep, whoever sweeps and however fast.
    """

    def __init__(self, count: int, shape: Shape) -> None:
        self.platform = Platform()
        self.runs = {run.id: run for run in (_LongRun(number, shape) for number in range(count))}
        self.platform.runs.update(self.runs)
        self.platform.intercept = self._move
        self.is_moving = False
        self._polls: Counter[str] = Counter()
        for mode in ("train", "eval"):
            _curves(shape, mode)

    def __enter__(self) -> Self:
        self.platform.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.platform.close()

    @property
    def sweeps(self) -> float:
        return self.platform.requests["details"] / len(self.runs)

    def await_sweeps(self, count: float) -> None:
        end = self.sweeps + count
        wait_until(lambda: self.sweeps >= end, f"{count} sweeps", 60 + 10 * count, every=0.01)

    def _move(self, request: Request) -> None:
        if self.is_moving and request.route == "details":
            run = self.runs[request.run_id or ""]
            self._polls[run.id] += 1
            if (self._polls[run.id] + run.number) % _MOVES_ONE_SWEEP_IN == 0:
                run.latest_step = (run.latest_step or 0) + 1
