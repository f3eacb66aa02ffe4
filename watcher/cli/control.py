"""`checkpoint`, `stop` and `wait`: acting on a run."""

import re
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from watcher.analysis.curves import describe_best, summarize
from watcher.cli import options
from watcher.cli.output import print_json, print_table, say, warn
from watcher.cli.workspace import Workspace
from watcher.diagnosis import checkpoints, stopping
from watcher.diagnosis.waiting import UNSEEN, Waiter
from watcher.errors import UsageError
from watcher.model import Run, RunInfo
from watcher.sources.castform.inference import Serving, is_checkpoint_name
from watcher.sources.castform.profile import run_id_in
from watcher.text import one_line
from watcher.times import duration, parse_duration

TIMED_OUT = 3
_SERVING = {
    Serving.SERVED: "Served: the inference service answered from this checkpoint.",
    Serving.NOT_YET: "Not yet: it may still be loading ({reason}). Try again in a few minutes.",
    Serving.NOT_AVAILABLE: (
        "Not available ({reason}). Not every step is saved: try a nearby one with --step."
    ),
}


def checkpoint(
    ctx: typer.Context,
    run: options.RunArgument,
    step: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="By default, the best eval's step.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The base model, or a checkpoint's whole ft:… name."),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to retry while it loads.")
    ] = "30s",
    as_json: options.JsonOption = False,
) -> None:
    """Ask whether the best step's checkpoint is served. This spends credits, for one token.

    Exits 0 when it is served, and 1 when it is not yet served or not available.

    \b
    Example:
      watcher checkpoint lr1e-4 --step 100
    """
    patience, workspace = _seconds(timeout), Workspace(ctx)
    model = one_line(model or "", 500) or None
    if model and is_checkpoint_name(model):
        if step is not None:
            raise UsageError("A whole checkpoint name already holds its step; leave out --step.")
        found = workspace.resolve(run)
    else:
        if step is None:
            loaded = workspace.load(run)
            found, summary = loaded.run, summarize(loaded.history, workspace.judging(loaded.run))
            step = checkpoints.step_to_keep(summary)
            warn(describe_best(summary) or "With no eval to choose by, this is the latest one.")
        else:
            found = workspace.resolve(run)
        model = checkpoints.model_name(workspace.client, found.id, step, model)
    warn("Asking for one token, which spends credits.")
    probe = checkpoints.probe_until_served(
        workspace.client,
        model,
        patience,
        lambda reason: warn(f"Retrying for up to {duration(patience)}: {reason}"),
    )
    if as_json:
        print_json({"run_id": found.id, "step": step} | asdict(probe))
    else:
        say(probe.model, "bold")
        say(_SERVING[probe.state].format(reason=probe.reason))
    raise typer.Exit(0 if probe.state is Serving.SERVED else 1)


def stop(
    ctx: typer.Context,
    run: options.RunArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Stop a run. It keeps only the checkpoints that were already uploaded.

    Asks first; without a terminal, it needs --yes. Only the run's owner can stop it.

    \b
    Example:
      watcher stop lr1e-4
    """
    workspace, said = Workspace(ctx), None
    found = workspace.resolve(run)
    if found.key:
        found = found.with_info(workspace.ask_platform(found.id))
    if stopping.can_be_stopped(found):
        (warn if as_json else say)(f"{found.label} is {found.status}. {stopping.WHAT_A_STOP_KEEPS}")
        if not yes:
            _ask_to_stop(found)
        found, said = stopping.stop_run(workspace.client, workspace.store, found)
    if as_json:
        print_json(_run_json(found) | {"requested": said is not None, "message": said})
    elif said is None:
        say(f"{found.label} has already ended ({found.status}); there is nothing to stop.")
    elif stopping.can_be_stopped(found):
        say(f"The stop was accepted, but {found.label} is still {found.status}.")
        say(f"Next: watcher wait {workspace.handle(found)}")
    else:
        say(f"Stopped {found.label}: its status is now {found.status}.")
        if found.status == "complete":
            say("Castform says that of a stopped run with no job. It does not mean it finished.")


def wait(
    ctx: typer.Context,
    runs: options.RunsArgument,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help='Such as "2h", or seconds.')
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Block until the runs have ended. Needs no daemon.

    \b
    Exit codes:
      0  every run is complete
      1  a run failed, was stopped, or cannot be seen
      2  bad usage
      3  the timeout came first

    \b
    Example:
      watcher wait lr3e-5 --timeout 8h && watcher report lr3e-5
    """
    patience = None if timeout is None else _seconds(timeout)
    workspace = Workspace(ctx)
    client = workspace.client
    # Not `resolve`: that asks the platform, whose being down is something to wait out.
    found = [workspace.find(r) or client.new_run(RunInfo(run_id_in(r), UNSEEN)) for r in runs]
    waiter = Waiter(client, found, warn)
    waiter.wait(workspace.settings.poll.status_every, patience)
    outcomes = [(run, _outcome(run, workspace.find(run.id))) for run in waiter.runs.values()]
    if as_json:
        print_json([_run_json(run) | {"outcome": outcome} for run, outcome in outcomes])
    else:
        rows = ((run.label, run.status, outcome.replace("_", " ")) for run, outcome in outcomes)
        print_table(("RUN", "STATUS", "OUTCOME"), rows, shrink="RUN")
    if waiter.live:
        raise typer.Exit(TIMED_OUT)
    raise typer.Exit(0 if all(outcome == "complete" for _, outcome in outcomes) else 1)


def _outcome(run: Run, stored: Run | None) -> str:
    if not run.ended:
        return "timed_out"
    if run.status == "complete":  # also what the platform calls a stopped run that had no job
        cut_short = stored and stored.stop_requested_at and stored.steps_left != 0
        return "stopped" if cut_short else "complete"
    return "stopped" if run.status == "cancelled" else "failed"


def _run_json(run: Run) -> dict[str, object]:
    return {"id": run.id, "name": run.name, "status": run.status}


def _ask_to_stop(run: Run) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError("There is no terminal to ask on; add --yes to stop the run.")
    print(f"Stop {run.label}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        warn(f"{run.label} was not stopped.")
        raise typer.Exit(1)


def _seconds(timeout: str) -> float:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", timeout.strip()):
        return float(timeout)
    return options.parsed("--timeout", parse_duration, timeout)
