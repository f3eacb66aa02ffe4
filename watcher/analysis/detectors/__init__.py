"""The curve alerts. Each detector says that its condition holds, has cleared, or nothing."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from watcher.analysis.detectors.collapse import describe_outage, reward_collapse
from watcher.analysis.detectors.decline import describe_decline, eval_decline
from watcher.analysis.detectors.flat import eval_flat
from watcher.analysis.detectors.inputs import Detector, DetectorInput
from watcher.analysis.detectors.non_finite import describe_lasting_non_finite, non_finite
from watcher.analysis.detectors.peak import eval_peak
from watcher.analysis.detectors.thresholds import missing_scalars, thresholds
from watcher.analysis.detectors.unjudged import no_eval_metric
from watcher.config.settings import Rules
from watcher.model import Condition, Finding, Firing, History, Kind, LogEntry, Run

__all__ = [
    "ALL",
    "BETWEEN_EVALS",
    "detect",
    "missing_scalars",
    "reason_to_stop",
    "suspected_outage",
    "wants_logs",
]

log = logging.getLogger(__name__)

BETWEEN_EVALS: tuple[Detector, ...] = (non_finite, reward_collapse, thresholds)
"""The only detectors whose answer can change without a new eval."""
ALL: tuple[Detector, ...] = (*BETWEEN_EVALS, no_eval_metric, eval_flat, eval_peak, eval_decline)

_QUOTING_LOGS = {Kind.NO_SIGNAL, Kind.REWARD_COLLAPSE, Kind.COMPONENT_COLLAPSE}


def detect(
    run: Run,
    history: History,
    open_conditions: Mapping[str, Condition],
    rules: Rules,
    detectors: Iterable[Detector] = ALL,
    logs: Sequence[LogEntry] | None = None,
) -> list[Finding]:
    """What has begun and what has ended, given the conditions that are open."""
    inputs = DetectorInput(run, history, open_conditions, rules, logs or ())
    findings: list[Finding] = []
    for detector in detectors:
        try:
            findings += list(detector(inputs))  # all of a detector's findings, or none
        except Exception:
            log.exception("The %s detector failed on %s", detector.__name__, run.label)
    return findings


def wants_logs(findings: Iterable[Finding]) -> bool:
    """Whether an alert among these would say more if `detect` were given the run's logs."""
    return any(isinstance(f, Firing) and f.notice.kind in _QUOTING_LOGS for f in findings)


def suspected_outage(run: Run, history: History, rules: Rules) -> str | None:
    """The evidence that a collapse is the judge's or the environment's, and not the model's."""
    return describe_outage(DetectorInput(run, history, {}, rules))


def reason_to_stop(run: Run, history: History, rules: Rules) -> str | None:
    """The evidence that training on is wasted, judged on this data alone."""
    inputs = DetectorInput(run, history, {}, rules)
    return describe_lasting_non_finite(inputs) or describe_decline(inputs)
