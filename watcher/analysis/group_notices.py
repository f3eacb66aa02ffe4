"""A group's ranking in words, for the digest and for the message at the group's end."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from watcher.analysis.cost import describe_total
from watcher.analysis.groups import Place, Ranking, rank_group
from watcher.analysis.lifecycle.ending_notices import headline
from watcher.analysis.standing import is_broken
from watcher.model import Kind, Notice, Outcome, Phase, Run
from watcher.text import number, one_line, plural

Troubles = Mapping[int, Sequence[Kind]]
"""The alerts that still hold, by run key."""

_MOST_PLACES = 12
_MOST_NAMES = 8
_MOST_FAILURES = 6
_LONGEST_CAUSE = 140
_NOTHING_TO_KEEP = {
    Outcome.NO_CHANGE: "No better than the baseline",
    Outcome.WORSE: "Worse than the baseline",
    Outcome.DIVERGED: "Diverged, with nothing to keep",
}


def group_ended(group: str, runs: Sequence[Run]) -> Notice:
    ranking = rank_group(runs)
    failed = [run for run in runs if has_failed(run)]
    choice = describe_choice(ranking, {}) or "no run has a checkpoint worth keeping"
    title = f"GROUP ENDED {group}: {choice}" + (f"; {len(failed)} failed" if failed else "")
    lines = [failure_line(run) for run in failed[:_MOST_FAILURES]]
    if len(failed) > _MOST_FAILURES:
        lines.append(f"Also failed: {_names(failed[_MOST_FAILURES:])}.")
    lines += describe_group(group, runs, ranking, {}, told=failed)
    return Notice(Kind.GROUP_ENDED, title, tuple(lines), f"watcher compare {shlex.quote(group)}")


def describe_group(
    group: str, runs: Sequence[Run], ranking: Ranking, troubles: Troubles, told: Sequence[Run]
) -> Iterator[str]:
    """`told` are the runs that have a line of their own above."""
    yield _heading(group, len(runs), ranking, troubles)
    for place in ranking.places[:_MOST_PLACES]:
        yield _place(place, troubles)
    if rest := ranking.places[_MOST_PLACES:]:
        yield f"Then {_names([place.run for place in rest])}."
    by_reason, told_keys = defaultdict(list), {run.key for run in told}
    for run in ranking.unranked:
        if run.key not in told_keys and run.key not in ranking.behind:
            by_reason[_why_unranked(run)].append(run)
    for reason, alike in by_reason.items():
        yield f"{reason}: {_names(alike)}."
    if ranking.judged_otherwise:
        yield f"Judged by another eval, so not ranked: {_names(ranking.judged_otherwise)}."
    for run in [run for run in runs if run.key in ranking.behind][:_MOST_NAMES]:
        lag = ranking.behind[run.key]
        figures = f"{number(lag.own)} by step {lag.step}, the others {number(lag.siblings)}"
        yield f"Far behind: {run.label} ({figures})."
    if cost := describe_total(runs):
        yield cost


def describe_choice(ranking: Ranking, troubles: Troubles) -> str | None:
    """The run and the step to keep, as a phrase for a title."""
    if (place := _choice(ranking, troubles)) is None:
        return None
    words = _checkpoint(place)
    if setback := _setback(place.run, troubles):
        return f"{words} leads, if it was saved ({setback})"
    return f"{words} leads so far" if ranking.is_open else f"keep {words}"


def has_failed(run: Run) -> bool:
    return run.ended and (run.phase is Phase.FAILED or run.info.crashed)


def failure_line(run: Run) -> str:
    cause = one_line(run.state.failure_cause or "", _LONGEST_CAUSE).rstrip(".")
    return f"{headline(run)} {run.label}{run.at_step}{f': {cause}' if cause else ''}."


def _choice(ranking: Ranking, troubles: Troubles) -> Place | None:
    """Of runs that tie, one that came to no harm is surer to have saved its checkpoint."""
    return min(ranking.leaders, key=lambda p: bool(_setback(p.run, troubles)), default=None)


def _heading(group: str, size: int, ranking: Ranking, troubles: Troubles) -> str:
    start = f"Group {group}, {plural(size, 'run')}"
    if (chosen := _choice(ranking, troubles)) is None:
        return f"{start}: no checkpoint worth keeping{' so far' * ranking.is_open}."
    sentences = [f"{start} by {ranking.metric}: {describe_choice(ranking, troubles)}"]
    if tied := [place.run for place in ranking.leaders if place is not chosen]:
        sentences.append(f"A tie within noise with {_names(tied)}")
    sound = next((p for p in ranking.places if not _setback(p.run, troubles)), chosen)
    if sound is not chosen:
        sentences.append(f"Of the sound runs, {_checkpoint(sound)} is the best")
    return f"{'. '.join(sentences)}."


def _checkpoint(place: Place) -> str:
    return f"{place.run.label} step {place.keep.step} ({number(place.keep.value)})"


def _place(place: Place, troubles: Troubles) -> str:
    run, snapshot = place.run, place.run.snapshot
    parts = [f"{number(place.keep.value)} at step {place.keep.step}"]
    if snapshot and snapshot.outcome is Outcome.DIVERGED:
        parts.append("then diverged")
    elif snapshot and snapshot.latest and snapshot.outcome is Outcome.PEAKED_EARLY:
        parts.append(f"then declined to {number(snapshot.latest.value)}")
    elif snapshot and snapshot.outcome is Outcome.WORSE:
        parts.append("worse since")
    if state := _setback(run, troubles) or (headline(run) != "COMPLETE" and headline(run).lower()):
        parts.append(state)
    return f"{place.rank}{'=' if place.tied else '.'} {run.label}: {', '.join(parts)}"


def _setback(run: Run, troubles: Troubles) -> str | None:
    if run.state.dormant and not run.ended:
        return "gone quiet"
    if run.was_stopped_by_us or not is_broken(run, troubles.get(run.key, ())):
        return None
    return headline(run).lower() if run.ended else "in trouble"


def _why_unranked(run: Run) -> str:
    if setback := _setback(run, {}):
        return setback.capitalize()
    if run.snapshot is None or run.snapshot.outcome not in _NOTHING_TO_KEEP:
        return "Too early to judge" if run.is_live else "Too few evals to judge"
    return _NOTHING_TO_KEEP[run.snapshot.outcome] + " so far" * run.is_live


def _names(runs: Sequence[Run]) -> str:
    more = f" and {len(runs) - _MOST_NAMES:,} more" if len(runs) > _MOST_NAMES else ""
    return ", ".join(run.label for run in runs[:_MOST_NAMES]) + more
