"""The curve alerts. Each detector says that its condition holds, has cleared, or nothing."""

from collections.abc import Mapping

from watcher.analysis.detectors.decline import eval_decline
from watcher.analysis.detectors.scene import Scene
from watcher.config.settings import Rules
from watcher.model import Condition, Finding, Firing, History, Run


def detect(
    run: Run, history: History, open_conditions: Mapping[str, Condition], rules: Rules
) -> list[Finding]:
    return list(eval_decline(Scene(run, history, open_conditions, rules)))


def reason_to_stop(run: Run, history: History, rules: Rules) -> str | None:
    """The evidence that training on is wasted, judged on this data alone."""
    findings = detect(run, history, {}, rules)
    return next((found.notice.title for found in findings if isinstance(found, Firing)), None)
