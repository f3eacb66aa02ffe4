"""The morning's summary, and when it is due."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo

from watcher.analysis.curves import VERDICT_WORDS
from watcher.analysis.lifecycle.endings import headline
from watcher.config import Settings
from watcher.model import Kind, Notice, Outage, Run, Severity, SourceHealth
from watcher.text import number, plural
from watcher.times import clock_time, duration

_MOST_RUNS = 40
_MOST_SPELLS = 5
_GROUPS = ("failed", "running with trouble", "cut short", "finished", "running")


def last_due(at: time, now: float, zone: tzinfo | None) -> float:
    """The latest moment, up to now, at which the local clock read `at`."""
    today = datetime.fromtimestamp(now, UTC).astimezone(zone).date()
    moments = (datetime.combine(today - timedelta(days), at, zone).timestamp() for days in (0, 1))
    return next(moment for moment in moments if moment <= now)


def runs_of_interest(runs: Sequence[Run], since: float) -> list[Run]:
    """Those that are still going, or ended in the period."""
    return [run for run in runs if not run.ended or (run.status_since or since) >= since]


def blind_spells(sight: SourceHealth, since: float, now: float, settings: Settings) -> list[Outage]:
    spells = [spell for spell in sight.blind_spells if spell.end > since]
    start = sight.good_at or now - sight.failing_for
    if sight.good_at is None or now - start > settings.blind_gap:
        spells.append(Outage(start, now, sight.error or "the watcher is not running"))
    return spells


def digest(
    runs: Sequence[Run],
    open_conditions: Mapping[int, Collection[str]],
    spells: Sequence[Outage],
    now: float,
    settings: Settings,
) -> Notice:
    """`open_conditions` holds their names, by run key. What went wrong comes first."""

    def clock(at: float) -> str:
        return clock_time(at, now, settings.timezone)

    entries = [(run, _worries(open_conditions.get(run.key, ()))) for run in runs]
    entries.sort(key=lambda entry: _GROUPS.index(_group(*entry)))
    counts = Counter(_group(*entry) for entry in entries)
    tally = [f"{counts[group]} {group}" for group in _GROUPS if counts[group]] or ["no runs"]
    lines = [_line(run, worries, now, settings) for run, worries in entries[:_MOST_RUNS]]
    if len(runs) > _MOST_RUNS:
        lines.append(f"And {plural(len(runs) - _MOST_RUNS, 'more run')}.")
    if blind_for := sum(spell.end - spell.start for spell in spells):
        tally.append(f"blind for {duration(blind_for)}")
    for spell in spells[-_MOST_SPELLS:]:
        period = f" from {clock(spell.start)} to {clock(spell.end)}" if blind_for else ""
        lines.append(f"BLIND{period}: {spell.reason}.")
    if not spells:
        lines.append("The watcher was never blind.")
    return Notice(Kind.DIGEST, f"DIGEST: {', '.join(tally)}", tuple(lines), "watcher list")


def _worries(conditions: Collection[str]) -> list[str]:
    kinds = {name.partition(":")[0] for name in conditions}
    worrying = (kind for kind in Kind if kind in kinds and kind.severity is not Severity.INFO)
    return [kind.replace("non_finite", "NaN or infinity").replace("_", " ") for kind in worrying]


def _group(run: Run, worries: list[str]) -> str:
    if not run.ended:
        return "running with trouble" if worries else "running"
    if run.status not in ("complete", "cancelled"):
        return "failed"
    return "finished" if headline(run) == "COMPLETE" else "cut short"


def _line(run: Run, worries: list[str], now: float, settings: Settings) -> str:
    line = f"{headline(run)} {run.label}{run.at_step}"
    if run.polled_at and run.is_stale(now, settings.poll.stale_after):
        line += f", as of {duration(now - run.polled_at)} ago"
    elif run.seconds_left:
        line += f", about {duration(run.seconds_left)} left"
    line += f". Trouble: {', '.join(worries)}." if worries else "."
    if not (glance := run.glance):
        return line
    return (
        f"{line} {glance.metric.capitalize()}: baseline {number(glance.baseline.value)}, "
        f"best {number(glance.best.value)} at step {glance.best.step}, "
        f"{'final' if run.ended else 'latest'} {number(glance.latest.value)}. "
        f"{VERDICT_WORDS[glance.verdict].capitalize()}."
    )
