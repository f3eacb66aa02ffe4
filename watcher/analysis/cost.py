"""What a run has cost. No source reports that, so every figure is an estimate."""

from collections.abc import Sequence
from dataclasses import dataclass

from watcher.model import ActiveTime, Phase, Run, TimeBasis
from watcher.text import number, plural
from watcher.times import HOUR, MINUTE, duration

_SYMBOLS = frozenset("$€£¥")
_BASIS_WORDS = {
    TimeBasis.CREATION: "counted from its creation, so any wait in a queue is included",
    TimeBasis.FIRST_SIGHT: "counted from when the watcher first saw it",
    TimeBasis.PARTLY_UNSEEN: "it started or ended while the watcher could not see it",
}


@dataclass(frozen=True, slots=True)
class Spending:
    """Hours of activity, and their cost in `unit`. Without a price the costs are None."""

    hours: float
    projected_hours: float | None  # in all, for a live run whose pace is known
    hours_after_keep: float | None  # None without a step to keep
    cost: float | None
    projected_cost: float | None
    cost_after_keep: float | None
    unit: str | None
    budget: float | None
    basis: TimeBasis


def spending(run: Run) -> Spending | None:
    """None if nothing tells how long the run was active."""
    if (active := run.state.active or active_before_we_looked(run, run.state.polled_at)) is None:
        return None
    hours, left, price = active.seconds / HOUR, run.seconds_left, run.policy.price
    projected = None if left is None else hours + left / HOUR
    keep, after_keep = run.snapshot.keep_step if run.snapshot else None, None
    if keep is not None and run.latest_step is not None:
        after_keep = hours * max(0, run.latest_step - keep) / (run.latest_step + 1)

    def priced(time: float | None) -> float | None:
        return None if time is None or price.per_hour is None else time * price.per_hour

    return Spending(
        *(hours, projected, after_keep),
        *(priced(hours), priced(projected), priced(after_keep)),
        unit=None if price.per_hour is None else price.unit,
        budget=run.policy.budget,
        basis=active.basis,
    )


def active_before_we_looked(run: Run, now: float | None) -> ActiveTime | None:
    """From the source's own dates. None unless they say when the run began and how far it went."""
    created_at, is_going = run.info.created_at, run.is_live and run.source.reports_crashes
    until = now if is_going else run.info.updated_at
    if created_at is None or until is None or run.phase is Phase.PENDING:
        return None
    return ActiveTime(max(0.0, until - created_at), until, TimeBasis.CREATION)


def amount(hours: float, cost: float | None, unit: str | None) -> str:
    """Such as "31 credits" or "$31"; without a price, "2.6 h"."""
    if cost is None:
        return _time(hours)
    return f"{unit}{rounded(cost)}" if unit in _SYMBOLS else f"{rounded(cost)} {unit}"


def rounded(estimate: float) -> str:
    return f"{estimate:,.0f}" if estimate >= 10 else number(round(float(f"{estimate:.2g}"), 2))


def _time(hours: float) -> str:
    """Hours are what is paid for, so they do not turn into days."""
    return f"{rounded(hours)} h" if hours >= 1 else duration(hours * HOUR)


def describe_spending(spent: Spending, is_live: bool) -> str:
    """Such as "about 48 credits for 4 h so far; about 72 credits by its end"."""
    time = f"for {_time(spent.hours)}" if spent.cost is not None else "active"
    parts = [f"about {amount(spent.hours, spent.cost, spent.unit)} {time}{' so far' * is_live}"]
    if spent.projected_hours is not None:
        total = amount(spent.projected_hours, spent.projected_cost, spent.unit)
        parts.append(f"about {total} by its end")
    if spent.hours_after_keep:
        late = amount(spent.hours_after_keep, spent.cost_after_keep, spent.unit)
        parts.append(f"about {late} of it after the step to keep")
    if spent.budget and spent.cost is not None:
        parts.append(f"its budget is {amount(0, spent.budget, spent.unit)}")
    elif spent.budget:
        parts.append("its budget is not checked, because it has no price")
    caveat = _BASIS_WORDS.get(spent.basis)
    return "; ".join(parts) + (f" ({caveat})" if caveat else "")


def describe_total(each: Sequence[Spending | None]) -> str | None:
    """The cost of several runs, as sentences. It is in hours unless each of them has a price."""
    known = [spent for spent in each if spent]
    hours, is_priced = sum(s.hours for s in known), all(s.cost is not None for s in known)
    if hours <= (0 if is_priced else MINUTE / HOUR):
        return None

    def total(figures: list[tuple[float | None, float | None]]) -> str:
        cost = sum(cost or 0 for _, cost in figures) if is_priced else None
        return amount(sum(time or 0 for time, _ in figures), cost, known[0].unit)

    so_far = total([(s.hours, s.cost) for s in known])
    text = f"Cost: about {so_far} ({_time(hours)})" if is_priced else f"Active for about {so_far}"
    if any(s.hours_after_keep for s in known):
        late = total([(s.hours_after_keep, s.cost_after_keep) for s in known])
        text += f"; {late} of that came after the steps to keep"
    if any(s.projected_hours for s in known):
        end = total([(s.projected_hours or s.hours, s.projected_cost or s.cost) for s in known])
        text += f"; about {end} by the end"
    if rough := sum(s.basis is TimeBasis.CREATION for s in known):
        text += f". Counted from creation for {plural(rough, 'run')}"
    if incomplete := len(each) - sum(s.basis is not TimeBasis.FIRST_SIGHT for s in known):
        text += f". Time is missing for {plural(incomplete, 'run')}"
    return f"{text}."


def left_to_save(run: Run) -> str | None:
    """Such as "about 31 credits". None without a price, or while the run's pace is unknown."""
    price, left = run.policy.price, run.seconds_left
    if not left or not price.per_hour:
        return None
    return f"about {amount(left / HOUR, left / HOUR * price.per_hour, price.unit)}"
