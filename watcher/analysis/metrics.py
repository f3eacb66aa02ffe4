"""Which scalar a run is judged by, and which way is better."""

import re
from dataclasses import dataclass
from functools import lru_cache

from watcher.model import Direction, EvalOverrides, History, Series

TRAIN = "train"
_EVAL_MODES = ("eval", "evaluation", "validation", "valid", "val")
_MODE_WORDS = {TRAIN, "training", *_EVAL_MODES}
# Words that leave a quantity what it is. Any other ("std", "max", a component's name) does not.
_NEUTRAL_WORDS = {"mean", "avg", "average", "total", "overall", *_MODE_WORDS}
_SPELLINGS = {"rewards": "reward", "acc": "accuracy", "scores": "score", "ppl": "perplexity"}
_SCORES = ("accuracy", "score", "pass@1", "success rate", "exact match", "f1")
_LOSSES = {"loss", "perplexity", "nll"}
_LOWER_IS_BETTER = {*_LOSSES, "error", "errors", "wer", "cer", "mse", "mae", "rmse"}
_WORD_BREAK = re.compile(r"[\s/_.:-]+|(?<=[a-z])(?=[A-Z])")
_MODE_PREFIX = re.compile(rf"^(?:{'|'.join(sorted(_MODE_WORDS))})[/_]", re.IGNORECASE)
# Castform's spelling, then TRL's.
_COMPONENT = re.compile(r"reward_stats/(.+)/reward/mean|rewards/(.+)/mean")


@dataclass(frozen=True, slots=True)
class Metric:
    mode: str
    name: str
    direction: Direction

    def series(self, history: History) -> Series:
        """Every eval of this metric, including the non-finite ones."""
        return history[self.mode][self.name]

    @property
    def label(self) -> str:
        """Such as "eval reward"."""
        return f"eval {self.short_name}"

    @property
    def short_name(self) -> str:
        return short_name(self.name)

    @property
    def sign(self) -> int:
        """What to multiply a value by, so that higher is better."""
        return 1 if self.direction is Direction.HIGHER else -1

    @property
    def is_reward(self) -> bool:
        return "reward" in quantity(self.name).split()

    @property
    def is_loss(self) -> bool:
        """A loss is an average over tokens, and far steadier than a score of whole answers."""
        return self.sign < 0 and not _LOSSES.isdisjoint(quantity(self.name).split())


def choose_metric(history: History, overrides: EvalOverrides) -> Metric | None:
    """The eval scalar that the user named, else the reward, else the loss, else a known score."""
    candidates = eval_scalars(history)
    if overrides.metric:
        found = _named(candidates, overrides.metric)
    else:
        # Beside a reward, "loss" is the policy loss, which says nothing about quality.
        is_rl = find_train(history, "reward") is not None
        preferred = ("reward", *_SCORES) if is_rl else ("reward", "loss", *_SCORES, "perplexity")
        found = _measuring(candidates, preferred)
    if found is None:
        return None
    mode, name = found
    return Metric(mode, name, overrides.direction or _usual_direction(name))


def eval_scalars(history: History) -> list[tuple[str, str]]:
    """The (mode, name) of every scalar measured on the eval set."""
    found = [(mode, name) for mode in _EVAL_MODES for name in history.get(mode, ())]
    return found or [(TRAIN, name) for name in history.get(TRAIN, ()) if _says_eval(name)]


def train_series(history: History, metric: Metric) -> Series | None:
    """The same quantity as the judged one, on the training data."""
    return find_train(history, quantity(metric.name))


def components(history: History, mode: str) -> dict[str, Series]:
    """The mean of each reward component, by the component's name."""
    return {
        match[1] or match[2]: series
        for name, series in history.get(mode, {}).items()
        if (match := _COMPONENT.fullmatch(short_name(name)))
    }


def find_train(history: History, wanted: str) -> Series | None:
    """The train scalar that measures this quantity; of several, the most plainly named."""
    train = history.get(TRAIN, {})
    matches = [name for name in train if quantity(name) == wanted and not _says_eval(name)]
    return train[min(matches, key=_plainness)] if matches else None


@lru_cache(maxsize=4096)
def quantity(name: str) -> str:
    """What a scalar measures: "eval/mean_reward" is "reward", "reward_std" is "reward std"."""
    words = (word.lower() for word in _WORD_BREAK.split(name) if word)
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in _NEUTRAL_WORDS)


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """Without the mode that some trainers put in front."""
    return _MODE_PREFIX.sub("", name) or name


def _says_eval(name: str) -> bool:
    return short_name(name) != name and not name.lower().startswith(TRAIN)


def _plainness(name: str) -> tuple[int, str]:
    return len(short_name(name)), name


def _measuring(
    candidates: list[tuple[str, str]], preferred: tuple[str, ...]
) -> tuple[str, str] | None:
    for wanted in preferred:
        if matches := [found for found in candidates if quantity(found[1]) == wanted]:
            return min(matches, key=lambda found: _plainness(found[1]))
    return None


def _named(candidates: list[tuple[str, str]], wanted: str) -> tuple[str, str] | None:
    exact = [found for found in candidates if found[1] == wanted]
    folded = short_name(wanted).casefold()
    loose = [found for found in candidates if short_name(found[1]).casefold() == folded]
    return next(iter(exact + loose), None) or _measuring(candidates, (quantity(wanted),))


def _usual_direction(name: str) -> Direction:
    words = set(quantity(name).split())
    is_cost = "reward" not in words and not words.isdisjoint(_LOWER_IS_BETTER)
    return Direction.LOWER if is_cost else Direction.HIGHER


def split_mode(logged_name: str) -> tuple[str, str]:
    """The mode and the name to store a scalar under, for a trainer whose log has no modes."""
    return ("eval" if _says_eval(logged_name) else TRAIN), short_name(logged_name)
