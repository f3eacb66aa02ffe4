"""Runs side by side, ranked by their best eval."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from watcher.analysis.curves import Summary, differ, outcome_phrase
from watcher.analysis.metrics import Metric, quantity
from watcher.diagnosis.missing import Missing, optional
from watcher.errors import UsageError
from watcher.labels import Names
from watcher.model import Outcome, Run
from watcher.sources.protocol import Source
from watcher.text import clip_name


@dataclass
class Entry:
    run: Run
    summary: Summary
    stale: bool = False
    label: str = ""  # unlike the run's own, unique in the comparison
    rank: int | None = None  # shared by a tie; None without an eval
    tied: bool = False


@dataclass
class Comparison:
    metric: Metric | None
    entries: list[Entry]  # best first
    differing_args: dict[str, dict[str, object]] = field(default_factory=dict)  # by name, run id
    missing: list[Missing] = field(default_factory=list)

    def aligned(self) -> dict[int, list[float | None]]:
        """Each entry's eval at every step at which any of them has one."""
        curves = [dict(entry.summary.curve.points()) for entry in self.entries]
        steps = sorted({step for curve in curves for step in curve})
        return {step: [curve.get(step) for curve in curves] for step in steps}

    def conclusion(self) -> list[str]:
        ranked = [entry for entry in self.entries if entry.rank]
        lines = []
        if len(ranked) > 1:
            leaders = [entry.label for entry in ranked if entry.rank == 1]
            if len(leaders) > 1:
                lines.append(f"A tie within noise: {', '.join(leaders)}.")
            elif any(entry.summary.error is None for entry in ranked[:2]):
                lines.append(f"{leaders[0]} leads, on too few evals to tell that from noise.")
            else:
                lines.append(f"{leaders[0]} is the best, by more than noise explains.")
        lines += [f"{e.label}: {words}." for e in ranked if (words := _caution(e))]
        lines += [f"{e.label} has no eval, and is not ranked." for e in self.entries if not e.rank]
        if live := [entry.label for entry in ranked if entry.run.is_live]:
            lines.append(f"Still running, so this may change: {', '.join(live)}.")
        return lines


def rank(entries: Sequence[Entry]) -> Comparison:
    peers = Names(entry.run.name or entry.run.id for entry in entries)
    runs = [replace(entry.run, peers=peers) for entry in entries]
    namesakes = Counter(run.label for run in runs)
    for entry, run in zip(entries, runs, strict=True):
        detail = clip_name(run.id, 40) if run.is_on_disk else run.id[:8]
        entry.label = run.label if namesakes[run.label] == 1 else f"{run.label} ({detail})"
    metric = _common_metric(entries)
    sign = metric.sign if metric else 1
    judged = [(sign * e.summary.best.value, e) for e in entries if e.summary.best]
    ranked = [entry for _, entry in sorted(judged, key=lambda pair: -pair[0])]
    leader = None
    for place, entry in enumerate(ranked, 1):
        # Against the head of the tie, not the run above, or small gaps would chain into one tie.
        if leader and _tie(leader.summary, entry.summary):
            entry.rank, entry.tied, leader.tied = leader.rank, True, True
        else:
            entry.rank, leader = place, entry
    return Comparison(metric, ranked + [entry for entry in entries if not entry.rank])


def add_launch_args(comparison: Comparison, source_of: Callable[[Run], Source]) -> None:
    known = {}
    for entry in comparison.entries:
        part = f"the launch arguments of {entry.label}"
        with optional(part, comparison.missing):
            if arguments := source_of(entry.run).launch_args(entry.run.id):
                known[entry.run.id] = arguments
            else:
                comparison.missing.append(Missing(part, "its source gave none"))
    for name in sorted({name for arguments in known.values() for name in arguments}):
        values = {run_id: arguments.get(name) for run_id, arguments in known.items()}
        if len(set(values.values())) > 1:
            comparison.differing_args[name] = values


def _caution(entry: Entry) -> str | None:
    """A rank is that of the best checkpoint, which need not be the run's last."""
    is_past_it = entry.summary.outcome in (Outcome.PEAKED_EARLY, Outcome.DIVERGED)
    return outcome_phrase(entry.summary) if is_past_it else None


def _common_metric(entries: Sequence[Entry]) -> Metric | None:
    judged = [(entry, entry.summary.metric) for entry in entries if entry.summary.metric]
    if len({(quantity(metric.name), metric.direction) for _, metric in judged}) > 1:
        each = "; ".join(f"{e.label} by {m.label} ({m.direction} is better)" for e, m in judged)
        raise UsageError(
            f"These runs cannot be ranked, because they are judged differently: {each}. "
            "If they share a scalar, name it with --metric."
        )
    return judged[0][1] if judged else None


def _tie(a: Summary, b: Summary) -> bool:
    if a.error is None or b.error is None:
        return a.best is not None and b.best is not None and a.best.value == b.best.value
    return not differ(a, b)
