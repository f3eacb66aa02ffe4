"""How a run is judged under the settings, and whether an earlier judgement still stands."""

import zlib
from dataclasses import replace
from functools import lru_cache

from watcher import __version__
from watcher.analysis.curves import Summary, snapshot, steps_to_pair, summarize, with_examples
from watcher.config import Settings
from watcher.model import EvalOverrides, ExampleRewards, History, Run

_CLOSE_ENOUGH = 0.1  # of the curve's largest value


def overrides_for(run: Run, settings: Settings) -> EvalOverrides:
    return run.overrides.over(settings.rules.overrides)


def summarize_run(
    run: Run, history: History, settings: Settings, rewards: ExampleRewards
) -> Summary:
    """The one judgement that alerts and views share."""
    summary = summarize(history, overrides_for(run, settings))
    paired = rewards_to_pair(summary, rewards)
    return with_examples(summary, paired) if paired else summary


def rewards_to_pair(summary: Summary, rewards: ExampleRewards) -> ExampleRewards:
    """Those at the steps that the verdict rests on; none unless they add up to the judged eval."""
    if not rewards or not (steps := steps_to_pair(summary)):
        return {}
    curve = dict(summary.curve.points())
    tolerance = _CLOSE_ENOUGH * max(map(abs, curve.values()))
    wanted = {step: rewards[step] for step in steps if rewards.get(step)}
    means = ((step, sum(paid.values()) / len(paid)) for step, paid in wanted.items())
    return wanted if all(abs(mean - curve[step]) <= tolerance for step, mean in means) else {}


def with_snapshot(run: Run, summary: Summary, settings: Settings) -> Run:
    return replace(run, snapshot=snapshot(summary), snapshot_with=_snapshot_hash(run, settings))


def has_current_snapshot(run: Run, settings: Settings) -> bool:
    return run.snapshot_with == _snapshot_hash(run, settings)


def detectors_hash(run: Run, settings: Settings) -> int:
    """Changes with anything that could change what the detectors or auto-stop find."""
    chosen = run.auto_stop, run.choices.auto_stop_chosen_at, run.state.status_since
    rules = _hash((overrides_for(run, settings), settings.rules.thresholds))
    return zlib.crc32(f"{chosen}{run.error_count}{run.progress}{run.cursor}".encode(), rules)


def _snapshot_hash(run: Run, settings: Settings) -> int:
    return zlib.crc32((run.cursor or "").encode(), _hash(overrides_for(run, settings)))


@lru_cache(256)
def _hash(rules: object) -> int:
    """The same in every process, unlike `hash`. A new release may judge differently."""
    return zlib.crc32(f"{__version__}{rules!r}".encode())
