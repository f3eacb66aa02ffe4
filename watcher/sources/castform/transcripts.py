"""One rollout: what the model was asked, what it did, and what that earned."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Any

from watcher.sources import values
from watcher.sources.errors import BadReply
from watcher.text import printable

_LINE_ENDS = re.compile(r"\r\n?")


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str
    tool_calls: tuple[str, ...] = ()  # each as name(arguments)


@dataclass(frozen=True, slots=True)
class Reward:
    name: str
    value: float | None


@dataclass(frozen=True, slots=True)
class Rollout:
    id: str
    step: int | None
    total_reward: float | None
    rewards: tuple[Reward, ...]
    question: str
    question_key: str | None  # of the question as it was asked, before any masking
    prompt_messages: tuple[Message, ...]
    messages: tuple[Message, ...]

    @property
    def answer(self) -> str:
        """The model's last word. What it said before its last tool result is no answer."""
        from_last_turn = dropwhile(lambda m: m.role != "assistant", reversed(self.messages))
        closing_turns = takewhile(lambda m: m.role == "assistant", from_last_turn)
        return next((turn.content for turn in closing_turns if turn.content.strip()), "")

    @property
    def tool_results(self) -> list[str]:
        """Whatever came back to the model once it had spoken; some environments say it as user."""
        exchange = dropwhile(lambda m: m.role == "user" or m.role == "system", self.messages)
        return [message.content for message in exchange if message.role != "assistant"]


def rollout(rollout_id: str, payload: object) -> Rollout:
    reply = values.table(payload, "a rollout")
    if not reply.keys() & {"promptMessages", "messages", "rewards"}:
        raise BadReply("the rollout has no messages and no rewards")
    prompt, turns = _objects(reply.get("promptMessages")), _objects(reply.get("messages"))
    opening = list(takewhile(lambda turn: turn.get("role") != "assistant", turns))
    question = question_in(prompt) or question_in(opening)
    if turns[: len(prompt)] == prompt:  # the transcript may or may not repeat the prompt
        turns = turns[len(prompt) :]
    return Rollout(
        id=values.line(rollout_id) or "",
        step=values.step(reply.get("step")),
        total_reward=values.finite(reply.get("totalReward")),
        rewards=tuple(
            Reward(values.line(row.get("name")) or "unnamed", values.finite(row.get("value")))
            for row in _objects(reply.get("rewards"))
        ),
        question=_harmless(question),
        question_key=question_key(question),
        prompt_messages=tuple(map(_message, prompt)),
        messages=tuple(map(_message, turns)),
    )


def question_in(prompt: object) -> str:
    """A prompt's own text, or that of its last user turn. Not yet made harmless."""
    if isinstance(prompt, str):
        return prompt
    asked = (_text(turn.get("content")) for turn in _objects(prompt) if turn.get("role") == "user")
    return next(filter(str.strip, reversed(list(asked))), "")


def question_key(question: str) -> str | None:
    """Equal for two questions only when they differ in nothing but white space."""
    folded = " ".join(unicodedata.normalize("NFC", question).split())
    return hashlib.sha256(folded.encode(errors="replace")).hexdigest() if folded else None


def _objects(raw: object) -> list[dict[str, Any]]:
    return [row for row in raw if isinstance(row, dict)] if isinstance(raw, list) else []


def _text(content: object) -> str:
    """Content is text, or a list of parts of which only some are."""
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, map(_part_text, parts)))


def _part_text(part: object) -> str:
    if isinstance(part, dict):
        if str(part.get("type")).startswith(("image", "input_image")):
            return ""
        part = part.get("text", part)
    if part is None or isinstance(part, str):
        return part or ""
    return json.dumps(part, ensure_ascii=False)


def _harmless(text: str) -> str:
    return printable(_LINE_ENDS.sub("\n", text))


def _message(turn: dict[str, Any]) -> Message:
    calls = []
    for call in _objects(turn.get("tool_calls") or turn.get("toolCalls")):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        calls.append(_harmless(f"{function.get('name')}({_part_text(function.get('arguments'))})"))
    role = (values.line(turn.get("role"), 30) or "unknown").lower()
    return Message(role, _harmless(_text(turn.get("content"))), tuple(calls))
