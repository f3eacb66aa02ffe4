"""The routes that list a run's examples and their rollouts."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from watcher.model import Point
from watcher.sources import values
from watcher.sources.castform import transcripts
from watcher.sources.castform.client import Client
from watcher.sources.castform.transcripts import Rollout
from watcher.sources.errors import BadReply, NotFound, Unreachable

EXTERNAL_MODE = "external-eval"
_PAGE_SIZE = 50  # what the official client asks for, so known to be allowed
_EVERYTHING = 100_000
_MOST_PAGES = 5_000
_LONGEST_PROMPT = 2_000
_PAUSES = (0.2, 1.0)
_LONGEST_PAUSE = 30.0


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    prompt: str  # cut short by the server
    rewards: tuple[Point, ...]  # the mean at each step, ascending

    @property
    def latest(self) -> Point | None:
        return self.rewards[-1] if self.rewards else None

    def at(self, step: int) -> Point | None:
        """Its reward at this step, or else the last one before it."""
        return next((point for point in reversed(self.rewards) if point.step <= step), None)


@dataclass(frozen=True, slots=True)
class Listing:
    examples: list[Example]
    caveat: str | None = None  # why there may be more


@dataclass(frozen=True, slots=True)
class Attempt:
    """A rollout without its transcript."""

    id: str
    step: int | None
    reward: float | None


OnPage = Callable[[int], None]
"""Told how many examples have arrived so far."""


@dataclass(frozen=True)
class Rollouts:
    """A run's rollouts in one mode, or those of one of its external evals."""

    client: Client
    run_id: str
    mode: str = "eval"
    external_eval_id: str | None = None

    def examples(self, on_page: OnPage = lambda count: None) -> Listing:
        return self._every_page("summary", None, on_page)

    def compared_examples(self) -> Listing:
        """An external eval's examples, from the side-by-side route with its unconfirmed fields."""
        return self._every_page("comparison", "compGroups", lambda count: None)

    def attempts(self, example_id: str) -> list[Attempt]:
        """One example's rollouts, by step."""
        reply = self._get("heatmap", **self._scope(), promptMessageId=example_id)
        found = [
            Attempt(name, values.step(row.get("step")), values.finite(row.get("totalReward")))
            for row in values.rows(reply, "rollouts")
            if (name := values.line(row.get("id")))
        ]
        return sorted(found, key=lambda attempt: attempt.step or 0)

    def rollout(self, rollout_id: str) -> Rollout:
        if not rollout_id.strip(".") or not rollout_id.isprintable():
            raise NotFound("that is not a rollout id")
        scope = self._scope() if self.external_eval_id else {}
        reply = self._get(f"{quote(rollout_id, safe='')}/details", **scope)
        return transcripts.rollout(rollout_id, reply)

    def _every_page(self, route: str, key: str | None, on_page: OnPage) -> Listing:
        """A short page proves nothing, since the server may cap `limit`: read until none is new."""

        def page(number: int, limit: int) -> dict[str, Example]:
            try:
                reply = self._get(route, **self._scope(), page=number, limit=limit)
            except (BadReply, NotFound) as error:
                if (number, limit) != (1, _PAGE_SIZE) and error.status in (400, 404, 416, 422):
                    return {}  # a refusal of a page past the end, or of that much at once
                raise
            rows = values.rows(reply, "a page of examples", key)
            sizes.append(len(rows))
            examples = {example.id: example for example in map(_example, rows) if example}
            if rows and not examples and number == 1:
                raise BadReply("the page holds nothing that looks like an example")
            return examples

        sizes: list[int] = []
        found = page(1, _PAGE_SIZE)
        if not found:
            return Listing([])
        for number in range(2, _MOST_PAGES):
            on_page(len(found))
            # Asking for the size that was granted keeps the server's offsets in step with it.
            more = page(number, sizes[0])
            if number == 2 and more.keys() == found.keys():
                found |= page(1, _EVERYTHING)
                return Listing(list(found.values()), "the platform ignores the page number")
            if more.keys() <= found.keys():
                return Listing(list(found.values()))
            found |= more
        return Listing(list(found.values()), f"the pages go on beyond {_MOST_PAGES:,}")

    def _scope(self) -> dict[str, str]:
        if self.external_eval_id:
            return {"mode": EXTERNAL_MODE, "externalEvalId": self.external_eval_id}
        return {"mode": self.mode}

    def _get(self, route: str, **params: str | int) -> Any:
        """These routes are read by the hundred, and one busy moment should not waste the rest."""
        for pause in _PAUSES:
            try:
                return self.client.get(self.run_id, f"/rollouts/{route}", **params)
            except Unreachable as error:
                # No answer at all is not a busy moment.
                if error.status is None or self.client.is_hurried:
                    raise
                time.sleep(min(error.retry_after or pause, _LONGEST_PAUSE))
        return self.client.get(self.run_id, f"/rollouts/{route}", **params)


def _example(row: dict[str, Any]) -> Example | None:
    if not (example_id := values.line(row.get("promptMessageId"))):
        return None
    history, means = row.get("rewardHistory"), {}
    for entry in values.rows(history if isinstance(history, list) else [], "rewards"):
        if (mean := values.finite(entry.get("meanReward"))) is not None:
            # An external eval belongs to no training step, so it may well have none.
            means[values.step(entry.get("step")) or 0] = mean
    prompt = values.line(row.get("promptText"), _LONGEST_PROMPT) or ""
    return Example(example_id, prompt, tuple(Point(*pair) for pair in sorted(means.items())))
