"""One run's outcome, judged on eval and never on train."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from watcher.analysis import metrics
from watcher.analysis.curves import Summary, Verdict, describe_outcome, summarize
from watcher.analysis.external import describe_external
from watcher.diagnosis.examples import Matched, matched_examples
from watcher.diagnosis.missing import Missing, optional
from watcher.diagnosis.trajectories import Trajectory, trajectory
from watcher.model import Alert, Direction, EvalOverrides, ExternalEval, History, Run
from watcher.sources.castform.client import Client
from watcher.sources.castform.rollouts import Rollouts
from watcher.text import number, plural

_CLEAR_FALL = 4.0  # in units of noise; the best of many evals is itself a lucky one


@dataclass
class Report:
    run: Run
    stale: bool
    summary: Summary
    train: Trajectory | None
    components: list[Trajectory]
    alerts: Sequence[Alert]
    other_evals: list[str]  # scalars that could be judged instead
    non_finite_evals: int
    external: list[ExternalEval] = field(default_factory=list)
    matched: dict[str, list[Matched]] = field(default_factory=dict)  # by external eval
    missing: list[Missing] = field(default_factory=list)

    @property
    def peaked_early(self) -> bool:
        return self.summary.best != self.summary.final

    @property
    def mover(self) -> Trajectory | None:
        """The component that moved most after the best eval; on eval if any did."""
        moved = [part for part in self.components if part.moved and self.peaked_early]
        return max(moved, key=lambda c: (c.mode != metrics.TRAIN, abs(c.moved)), default=None)

    @property
    def overfit(self) -> bool:
        s = self.summary
        if not (s.metric and s.best and s.final and self.train) or s.noise is None:
            return False
        fall = s.metric.sign * (s.best.value - s.final.value)
        fell = fall > _CLEAR_FALL * s.noise and s.verdict is not Verdict.NO_CHANGE
        return fell and s.metric.sign * self.train.moved > 0

    def next_command(self, handle: str) -> str:
        """The `watcher` arguments that take the diagnosis one step further."""
        broke = self.run.ended and self.run.status not in ("complete", "cancelled")
        if broke or self.summary.metric is None:
            return f"logs {handle}"
        if self.summary.verdict is Verdict.BEAT_BASELINE:
            return f"checkpoint {handle}"
        has_rollouts = self.summary.metric.direction is Direction.HIGHER
        return f"rollouts {handle} --audit" if has_rollouts else f"logs {handle}"

    def outcome(self) -> list[str]:
        lines = describe_outcome(self.summary)
        if self.summary.metric is None and self.other_evals:
            lines = [*lines, f"Choose one with --metric: {', '.join(self.other_evals[:10])}."]
        if self.non_finite_evals:
            lines = [
                *lines,
                f"Left out as NaN or infinite: {plural(self.non_finite_evals, 'eval')}.",
            ]
        return lines

    def training(self) -> list[str]:
        """Train against eval, and which component moved."""
        lines = []
        if self.overfit and self.train and self.train.at_best is not None:
            lines.append(
                f"After the best step, train {self.train.name} went on improving "
                f"({_change(self.train)}) while eval got worse: this looks like overfitting."
            )
        if mover := self.mover:
            lines.append(
                f"The component that moved most after the best step is {mover.name} "
                f"({mover.mode}): {_change(mover)}."
            )
        elif self.components and self.peaked_early:
            lines.append("No component moved beyond noise after the best step.")
        return lines

    def against_external(self) -> list[str]:
        return describe_external(self.summary, self.external)


def build_report(
    run: Run,
    history: History,
    overrides: EvalOverrides,
    alerts: Sequence[Alert] = (),
    stale: bool = False,
) -> Report:
    """Everything that history alone can answer."""
    summary = summarize(history, overrides)
    metric, best_step = summary.metric, summary.best.step if summary.best else None
    train = None
    if metric and (series := metrics.train_series(history, metric)):
        train = trajectory(metric.short_name, metrics.TRAIN, series, best_step)
    elif not metric:  # nothing to judge by, but train is still worth a look
        for name in ("loss", "reward"):
            if series := metrics.find_train(history, name):
                train = trajectory(name, metrics.TRAIN, series, None)
    components = [
        found
        for mode in dict.fromkeys([metric.mode if metric else "eval", metrics.TRAIN])
        for name, series in sorted(metrics.components(history, mode).items())
        if (found := trajectory(name, mode, series, best_step))
    ]
    other_evals = [name for _, name in metrics.eval_scalars(history)]
    left_out = len(metric.series(history)) - len(summary.curve) if metric else 0
    return Report(run, stale, summary, train, components, alerts, other_evals, left_out)


def add_external(report: Report, client: Client) -> None:
    with optional("external evals", report.missing):
        report.external = client.external_evals(report.run.id)
    report.missing += [
        Missing(f"the average of {external.name}", "the platform gave none")
        for external in report.external
        if external.average is None
    ]


def add_matched(report: Report, client: Client) -> None:
    ours = None
    if not report.external:
        report.missing.append(Missing("matched examples", "no external eval was found"))
    for external in report.external:
        with optional(f"the examples of {external.name}", report.missing):
            ours = ours or Rollouts(client, report.run.id).examples()
            report.matched[external.id] = matched_examples(
                client, report.run.id, external.id, ours.examples
            )


def _change(of: Trajectory) -> str:
    return f"{number(of.last if of.at_best is None else of.at_best)} → {number(of.last)}"
