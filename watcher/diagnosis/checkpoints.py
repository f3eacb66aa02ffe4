"""Whether a checkpoint is served. No route lists them, so only asking for a token can tell."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from watcher.analysis.curves import Summary
from watcher.errors import UsageError, WatcherError
from watcher.sources.castform import inference
from watcher.sources.castform.client import Client
from watcher.sources.castform.inference import Serving
from watcher.sources.protocol import Source

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
_ANSWER_TIME = 120.0  # a cold model may load while the request waits


@dataclass(frozen=True, slots=True)
class Probe:
    model: str
    state: Serving
    attempts: int
    reason: str | None


def step_to_ask_for(summary: Summary) -> int | None:
    """The step to keep, or else the best; None, for the latest, when there is no eval."""
    if summary.keep is None and summary.best and summary.best.step == 0:
        raise WatcherError(
            "The best eval is the one at step 0, before any training, so no checkpoint improves "
            "on the base model. To ask for one all the same, give --step."
        )
    chosen = summary.keep or summary.best
    return chosen.step if chosen else None


def model_name(source: Source, run_id: str, step: int | None, base: str | None) -> str:
    if not (base := base or inference.base_model(source.launch_args(run_id))):
        raise UsageError("The launch arguments name no base model; give it with --model.")
    return inference.checkpoint_name(base, run_id, step)


def probe_until_served(
    client: Client, model: str, patience: float, on_retry: Callable[[str], None]
) -> Probe:
    deadline, pause, attempts = time.monotonic() + patience, _FIRST_PAUSE, 0
    while True:
        attempts += 1
        state, reason = inference.probe(client.within(_ANSWER_TIME), model)
        left = deadline - time.monotonic()
        if state is not Serving.NOT_YET or left <= 0:
            return Probe(model, state, attempts, reason)
        if attempts == 1:
            on_retry(reason or "")
        time.sleep(min(pause, left))
        pause = min(pause * 2, _LONGEST_PAUSE)
