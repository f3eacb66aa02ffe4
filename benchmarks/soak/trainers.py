"""Trainers that write logs into a folder, a few bytes at a time, resume and finish."""

import json
import math
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.soak.world import Ending, Point, Stored

_AT_ONCE = 4
_EVAL_EVERY = 3
_COLUMNS = ("step", "loss", "eval_loss", "train_runtime")
_POINTS = {"loss": ("train", "loss"), "eval_loss": ("eval", "loss")}


@dataclass
class Log:
    file: Path
    may_end_unseen: bool
    rows: list[dict[str, float]] = field(default_factory=list)  # without the abandoned ones
    endings: list[Ending] = field(default_factory=list)
    unwritten: str = ""

    @property
    def id(self) -> str:
        return str(self.file.parent)

    @property
    def name(self) -> str:
        return self.file.parent.name

    @property
    def points(self) -> set[Point]:
        return {
            (*key, int(row["step"]), row[column])
            for row in self.rows
            for column, key in _POINTS.items()
            if column in row
        }

    def add(self, row: dict[str, float]) -> None:
        self.rows.append(row)
        if self.file.suffix == ".csv":
            self.unwritten += ",".join(str(row.get(column, "")) for column in _COLUMNS) + "\n"
        else:
            self.unwritten += json.dumps(row) + "\n"

    def write(self, length: int | None = None) -> None:
        text = self.unwritten[:length]
        with self.file.open("a") as stream:
            stream.write(text)
        self.unwritten = self.unwritten.removeprefix(text)


class Trainers:
    def __init__(self, seed: str, folder: Path) -> None:
        self._chance, self.folder = random.Random(seed), folder.resolve()
        self._watched_since = math.inf
        self.logs: list[Log] = []
        self.folder.mkdir()

    def advance(self, stored: Mapping[str, Stored]) -> None:
        """`stored` is by run id, and empty while the watcher is down."""
        if any(log.id in stored for log in self.logs):
            self._watched_since = min(self._watched_since, time.time())
        going = [log for log in self.logs if log.unwritten or not log.endings]
        if len(going) < _AT_ONCE:
            self._launch()
        for log in going:
            if not log.unwritten:
                self._advance(log, is_stored=stored.get(log.id, Stored()).status == "active")
            if log.unwritten:
                is_cut = self._chance.random() < 0.4
                log.write(self._chance.randrange(len(log.unwritten)) if is_cut else None)

    def freeze(self) -> None:
        for log in self.logs:
            if log.unwritten:
                log.write()

    def _launch(self) -> None:
        name = self._chance.choice(("metrics.csv", "metrics.jsonl"))
        file = self.folder / f"log-{len(self.logs)}" / name
        file.parent.mkdir()
        # Logs that were finished before the watcher's first look are rightly passed over.
        log = Log(file, may_end_unseen=time.time() > self._watched_since + 1)
        if file.suffix == ".csv":
            log.unwritten = ",".join(_COLUMNS) + "\n"
        self._train(log)
        self.logs.append(log)

    def _advance(self, log: Log, is_stored: bool) -> None:
        roll = self._chance.random()
        if roll < 0.6:
            self._train(log)
        elif roll < 0.63 and len(log.rows) > 2:  # resumed from a checkpoint
            del log.rows[self._chance.randrange(1, len(log.rows) - 1) :]
            self._train(log)
        elif roll > 0.97 and (is_stored or log.may_end_unseen):
            log.add({"step": len(log.rows), "train_runtime": 60})
            log.endings.append(Ending("complete"))

    def _train(self, log: Log) -> None:
        step = len(log.rows) + 1
        loss = 0.7 - 0.4 * math.tanh(step / 30) + self._chance.gauss(0, 0.01)
        evals = {} if step % _EVAL_EVERY else {"eval_loss": loss + 0.05}
        log.add({"step": step, "loss": loss, **evals})
