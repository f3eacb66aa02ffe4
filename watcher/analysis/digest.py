"""The morning's summary, and when it is due."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo

from watcher.analysis.lifecycle.ending_notices import headline
from watcher.analysis.standing import describe_trouble, result_phrase, trouble
from watcher.config import Settings
from watcher.model import Kind, Notice, Outage, Outcome, Phase, Run, SourceHealth
from watcher.text import plural
from watcher.times import clock_time, duration

_MOST_RUNS = 40
_MOST_OUTAGES = 5
_SECTIONS = ("failed", "running with trouble", "diverged", "cut short", "finished", "running")


def last_due(at: time, now: float, zone: tzinfo | None) -> float:
    """The latest moment, up to now, at which the local clock read `at`."""
    today = datetime.fromtimestamp(now, UTC).astimezone(zone).date()
    # A time that a change of the clocks skips can fall on the next day, so look further back.
    days = (today - timedelta(back) for back in range(3))
    moments = (datetime.combine(day, at, zone).timestamp() for day in days)
    return next(moment for moment in moments if moment <= now)


def runs_of_interest(runs: Sequence[Run], since: float) -> list[Run]:
    """Those that are still going, or ended in the period while we watched."""
    return [
        run
        for run in runs
        if run.is_live or (not run.state.dormant and (run.state.status_since or since) >= since)
    ]


def outages_since(
    healths: Sequence[SourceHealth], since: float, now: float, settings: Settings
) -> list[Outage]:
    """Oldest first. When the watcher itself was down, every source has the same outage."""
    found: list[Outage] = []
    for health in healths:
        outages = [outage for outage in health.outages if outage.end > since]
        start = health.good_at or now - health.failing_for
        if health.good_at is None or now - start > settings.blind_gap:
            outages.append(Outage(start, now, health.error or "the watcher is not running"))
        found += [new for new in outages if not any(_is_same(new, old) for old in found)]
    return sorted(found, key=lambda outage: outage.start)


def digest(
    runs: Sequence[Run],
    open_conditions: Mapping[int, Collection[str]],
    outages: Sequence[Outage],
    now: float,
    settings: Settings,
) -> Notice:
    """`open_conditions` holds their names, by run key. What needs the user comes first."""

    def clock(at: float) -> str:
        return clock_time(at, now, settings.timezone)

    entries = [(run, trouble(open_conditions.get(run.key, ()))) for run in runs]
    entries.sort(key=lambda entry: _SECTIONS.index(_section(*entry)))
    counts = Counter(_section(*entry) for entry in entries)
    tally = [f"{counts[name]} {name}" for name in _SECTIONS if counts[name]] or ["no runs"]
    lines = [_line(run, found, now, settings) for run, found in entries[:_MOST_RUNS]]
    if len(runs) > _MOST_RUNS:
        lines.append(f"And {plural(len(runs) - _MOST_RUNS, 'more run')}.")
    if blind_for := sum(outage.end - outage.start for outage in outages):
        tally.append(f"blind for {duration(blind_for)}")
    for outage in outages[-_MOST_OUTAGES:]:
        period = f" from {clock(outage.start)} to {clock(outage.end)}" if blind_for else ""
        lines.append(f"BLIND{period}: {outage.reason}.")
    if not outages:
        lines.append("The watcher was never blind.")
    return Notice(Kind.DIGEST, f"DIGEST: {', '.join(tally)}", tuple(lines), "watcher list")


def _is_same(one: Outage, other: Outage) -> bool:
    return one.reason == other.reason and one.start <= other.end and other.start <= one.end


def _section(run: Run, found: Sequence[Kind]) -> str:
    has_diverged = run.snapshot is not None and run.snapshot.outcome is Outcome.DIVERGED
    if not run.ended:
        return "running with trouble" if found or has_diverged else "running"
    if run.phase is Phase.FAILED or run.info.crashed:
        return "failed"
    if headline(run) != "COMPLETE":
        return "cut short"
    return "diverged" if has_diverged else "finished"


def _line(run: Run, found: Sequence[Kind], now: float, settings: Settings) -> str:
    is_plain_completion = headline(run) == "COMPLETE" and run.snapshot
    start = f"{headline(run)} {run.label}{'' if is_plain_completion else run.at_step}"
    result, polled_at = result_phrase(run, found), run.state.polled_at
    sentences = [f"{start}: {result}" if result else start]
    if found:
        sentences.append(f"Trouble: {describe_trouble(found)}")
    if run.state.failure_cause:
        sentences.append(run.state.failure_cause.rstrip("."))
    if polled_at and run.is_stale(now, settings.poll.stale_after):
        sentences.append(f"As of {duration(now - polled_at)} ago")
    elif run.seconds_left:
        sentences.append(f"About {duration(run.seconds_left)} left")
    return f"{'. '.join(sentences)}."
