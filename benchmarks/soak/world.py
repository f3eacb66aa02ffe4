"""Runs that launch, progress, end and come back, and the record of what really happened."""

import math
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from watcher.demo.platform import HostedRun, Platform

_AT_ONCE = 12
_ENDINGS = ("failed", "failed", "out_of_credits", "stalled", "complete", "complete", "cancelled")
_EVAL_EVERY = 3
_FLAPS = 3  # from this ending on, the watcher waits before it believes a change
_ON_CHAT_EVERY = 5
CHAT_RUNS, OTHER_RUNS = ["team-*"], ["run-*", "log-*"]

Point = tuple[str, str, int, object]  # mode, name, step and value


@dataclass(frozen=True)
class Stored:
    """What the watcher's database says of a run."""

    status: str | None = None
    announced: str | None = None  # the last status that it took for news, or for none


@dataclass(frozen=True)
class Ending:
    status: str
    lasted: bool = True  # until the watcher had stored it, or to the end of the soak


@dataclass
class Story:
    run: HostedRun
    may_end_unseen: bool
    endings: list[Ending] = field(default_factory=list)
    will_revive: bool = False

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def name(self) -> str:
        return str(self.run.name)

    @property
    def points(self) -> set[Point]:
        return {
            (mode, name, step, value)
            for mode, scalars in self.run.scalars.items()
            for name, points in scalars.items()
            for step, value in points
        }

    @property
    def is_over(self) -> bool:
        return self.run.status not in ("pending", "active") and not self.will_revive


class World:
    """A poller can miss what comes and goes between two polls. So that the audit knows what is
    owed without consulting a clock, a status that is meant to last waits until it is stored.
    """

    def __init__(self, seed: str, platform: Platform) -> None:
        self._chance, self._platform = random.Random(seed), platform
        self._watched_since = math.inf
        self.stories: list[Story] = []

    def advance(self, stored: Mapping[str, Stored]) -> None:
        """`stored` is by run id, and empty while the watcher is down."""
        if any(story.id in stored for story in self.stories):
            self._watched_since = min(self._watched_since, time.time())
        going = [story for story in self.stories if not story.is_over]
        if len(going) < _AT_ONCE:
            self._launch()
        for story in going:
            known = stored.get(story.id, Stored())
            believed = known.announced if len(story.endings) >= _FLAPS else known.status
            self._advance(story, is_stored=believed == story.run.status)

    def _launch(self) -> None:
        number = len(self.stories)
        name = f"run-{number}" if number % _ON_CHAT_EVERY else f"team-{number}"
        run = self._platform.launch(name, status="pending")
        # Runs that ended before the watcher's first start are rightly passed over in silence.
        self.stories.append(Story(run, may_end_unseen=run.created_at > self._watched_since + 1))

    def _advance(self, story: Story, is_stored: bool) -> None:
        run, roll = story.run, self._chance.random()
        if run.status == "pending":
            if roll < 0.3:
                run.status = "active"
        elif run.status != "active":
            if roll < 0.3 and (is_stored or not story.endings[-1].lasted):
                run.status = "active"
        elif roll < 0.5:
            self._train(run)
        elif roll < 0.56 and (is_stored or story.may_end_unseen):
            self._end(story)

    def _train(self, run: HostedRun) -> None:
        step = 0 if run.latest_step is None else run.latest_step + 1
        if step and self._chance.random() < 0.1:
            revised = list(run.scalars["train"]["loss"])
            at = self._chance.randrange(len(revised))
            revised[at] = (revised[at][0], self._chance.random())
            run.replace("train", "loss", revised)
        reward = 0.3 + 0.4 * math.tanh(step / 30) + self._chance.gauss(0, 0.01)
        evals = {} if step % _EVAL_EVERY else {"reward": reward - 0.05}
        run.record(step, train={"reward": reward, "loss": 1 - reward}, eval=evals)

    def _end(self, story: Story) -> None:
        status = self._chance.choice(_ENDINGS)
        story.will_revive = self._chance.random() < 0.5
        story.may_end_unseen = False
        may_be_brief = story.will_revive and len(story.endings) + 1 < _FLAPS
        fleeting = may_be_brief and self._chance.random() < 0.25
        story.endings.append(Ending(status, lasted=not fleeting))
        if status == "failed":
            # Long enough for the chat to need two parts, and unlike that of any other failure.
            keys = " ".join(f"{self._chance.getrandbits(32):08x}" for _ in range(24))
            story.run.log("error", "The reward failed", f"KeyError: {keys}")
            story.run.activity = f"Scoring {keys[:150]}"
        story.run.status = status

    def freeze(self) -> None:
        """An ending that was to be fleeting has lasted after all, if nothing follows it."""
        for story in self.stories:
            if story.endings and story.run.status != "active":
                story.endings[-1] = Ending(story.run.status)
