"""What each route of a run answers."""

from collections.abc import Callable
from statistics import fmean

from watcher.demo.platform.runs import HostedExample, HostedExternalEval, HostedRun
from watcher.demo.platform.server import Reply, Request
from watcher.times import iso

_LARGEST_PAGE = 100
_PROMPT_PREVIEW = 120


def list_entry(run: HostedRun) -> dict[str, object]:
    return {"id": run.id, "name": run.name, "status": run.status, "createdAt": iso(run.created_at)}


def _run(run: HostedRun, request: Request) -> Reply:
    fields = list_entry(run) | {
        "updatedAt": iso(run.created_at),
        "isPublic": run.is_public,
        "isOwner": run.is_owner,
        "hasLauncherJob": run.has_job,
        "totalSteps": run.total_steps,
        "latestActivityMessage": run.activity,
    }
    if request.query.get("includeConfig") == "true":
        fields["launcherArgs"] = run.launch_args
    return Reply.json(fields)


def _details(run: HostedRun, request: Request) -> Reply:
    return Reply.json(
        {"latestStep": run.latest_step, "modes": list(run.scalars), "errorCount": run.error_count}
    )


def _scalars(run: HostedRun, request: Request) -> Reply:
    if "mode" not in request.query:
        return Reply.error(400, "mode is required")
    return Reply(body=run.scalars_reply(request.query["mode"]))


def _logs(run: HostedRun, request: Request) -> Reply:
    wanted = request.query.get("rolloutId")
    return Reply.json({"logs": [log for log in run.logs if wanted in (None, log.get("rolloutId"))]})


def _events(run: HostedRun, request: Request) -> Reply:
    return Reply.json({"events": run.events})


def _cancel(run: HostedRun, request: Request) -> Reply:
    if not run.is_owner:
        return Reply.error(403, "Only the owner can cancel a run")
    if run.has_job:
        run.add_event("training.cancelling", "The owner asked to stop the run")
    run.status = "cancelled" if run.has_job else "complete"
    return Reply.json({"success": True, "message": f"The run is now {run.status}"})


def _external_evals(run: HostedRun, request: Request) -> Reply:
    return Reply.json({"evals": [{"id": e.id, "model": e.model} for e in run.external_evals]})


def _external_eval(run: HostedRun, request: Request) -> HostedExternalEval:
    wanted = request.query.get("externalEvalId")
    return next((e for e in run.external_evals if e.id == wanted), HostedExternalEval(""))


def _examples(run: HostedRun, request: Request) -> list[HostedExample]:
    mode = request.query.get("mode", "eval")
    if mode == "external-eval":
        return _external_eval(run, request).examples
    return run.examples.get(mode, [])


def _page(examples: list[HostedExample], request: Request) -> list[dict[str, object]]:
    asked = (request.query.get("page", ""), request.query.get("limit", ""))
    page, limit = (int(number) if number.isdecimal() else 0 for number in asked)
    limit = min(limit or 50, _LARGEST_PAGE)
    return [
        {
            "promptMessageId": example.id,
            "promptText": example.prompt[:_PROMPT_PREVIEW],
            "rewardHistory": [
                {"step": step, "meanReward": mean} for step, mean in example.mean_rewards().items()
            ],
        }
        for example in examples[max(page - 1, 0) * limit :][:limit]
    ]


def _summary(run: HostedRun, request: Request) -> Reply:
    return Reply.json(_page(_examples(run, request), request))


def _comparison(run: HostedRun, request: Request) -> Reply:
    ours, theirs = run.examples.get("eval", []), _external_eval(run, request).examples
    return Reply.json({"modelGroups": _page(ours, request), "compGroups": _page(theirs, request)})


def _heatmap(run: HostedRun, request: Request) -> Reply:
    return Reply.json(
        [
            {"id": rollout.id, "step": rollout.step, "totalReward": rollout.total}
            for example in _examples(run, request)
            if example.id == request.query.get("promptMessageId")
            for rollout in example.rollouts
        ]
    )


def _rollout(run: HostedRun, request: Request) -> Reply:
    groups = [*run.examples.values(), *(external.examples for external in run.external_evals)]
    for example in (example for group in groups for example in group):
        for rollout in example.rollouts:
            if rollout.id == request.rollout_id:
                return Reply.json(
                    {
                        "promptMessages": [{"role": "user", "content": example.prompt}],
                        "messages": rollout.messages,
                        "rewards": [{"name": n, "value": v} for n, v in rollout.rewards.items()],
                        "totalReward": rollout.total,
                        "step": rollout.step,
                    }
                )
    return Reply.error(404, "Rollout not found")


def _mode_average(run: HostedRun, request: Request) -> Reply:
    totals = [r.total for example in _examples(run, request) for r in example.rollouts]
    average = _external_eval(run, request).average
    return Reply.json({"avg": fmean(totals) if average is None and totals else average})


def _component_averages(run: HostedRun, request: Request) -> Reply:
    rollouts = [rollout for example in _examples(run, request) for rollout in example.rollouts]
    last_step = max((rollout.step for rollout in rollouts), default=None)
    latest = [rollout.rewards for rollout in rollouts if rollout.step == last_step]
    names = sorted({name for rewards in latest for name in rewards})
    return Reply.json({name: fmean(rewards.get(name, 0) for rewards in latest) for name in names})


RUN_ROUTES: dict[str, Callable[[HostedRun, Request], Reply]] = {
    "run": _run,
    "details": _details,
    "scalars": _scalars,
    "logs": _logs,
    "events": _events,
    "cancel": _cancel,
    "external_evals": _external_evals,
    "summary": _summary,
    "comparison": _comparison,
    "heatmap": _heatmap,
    "rollout": _rollout,
    "mode_average": _mode_average,
    "component_averages": _component_averages,
}
