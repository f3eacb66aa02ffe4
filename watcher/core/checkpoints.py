"""Whether the checkpoint to keep can really be used."""

from dataclasses import dataclass

from watcher.analysis.curves import describe_best
from watcher.core.loading import load
from watcher.core.workspace import Workspace
from watcher.diagnosis import checkpoints
from watcher.errors import UsageError
from watcher.model import Ability, Run
from watcher.sources.castform.inference import Serving, is_checkpoint_name
from watcher.text import one_line
from watcher.times import duration


@dataclass(frozen=True)
class CheckpointView:
    run_id: str
    step: int | None
    model: str
    state: Serving
    attempts: int
    reason: str | None


def checkpoint(
    workspace: Workspace, run: Run, step: int | None, model: str | None, patience: float
) -> CheckpointView:
    source, warn = workspace.castform(run, Ability.CHECKPOINT), workspace.warn
    model = one_line(model or "", 500) or None
    if model and is_checkpoint_name(model):
        if step is not None:
            raise UsageError("A whole checkpoint name already holds its step; leave out --step.")
    else:
        if step is None:
            summary = load(workspace, run).summary(workspace.settings)
            step = checkpoints.step_to_ask_for(summary)
            warn(describe_best(summary) or "With no eval to choose by, this is the latest one.")
        model = checkpoints.model_name(source, run.id, step, model)
    warn("Asking for one token, which spends credits.")
    probe = checkpoints.probe_until_served(
        source.client,
        model,
        patience,
        lambda reason: warn(f"Retrying for up to {duration(patience)}: {reason}"),
    )
    return CheckpointView(run.id, step, probe.model, probe.state, probe.attempts, probe.reason)
