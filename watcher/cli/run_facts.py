"""How commands describe a run, to people and in JSON."""

import time

from watcher.analysis.curves import Summary
from watcher.analysis.metrics import choose_metric, eval_scalars
from watcher.model import AutoStop, EvalOverrides, History, Run
from watcher.text import clip, number
from watcher.times import duration, iso

AUTO_STOP_WORDS = {
    AutoStop.ARMED: "armed; `watcher keep` disarms it",
    AutoStop.DRY_RUN: "dry run; it announces, but never stops",
    AutoStop.DONE: "it stopped this run",
    AutoStop.REQUESTED: "the stop has been requested",
}


def run_facts(run: Run, stale: bool) -> dict[str, object]:
    glance = run.glance
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "url": run.url,
        "latest_step": run.latest_step,
        "total_steps": run.total_steps,
        "seconds_left": run.seconds_left,
        "error_count": run.error_count,
        "baseline": glance and glance.baseline,
        "best": glance and glance.best,
        "latest": glance and glance.latest,
        "verdict": glance and glance.verdict,
        "auto_stop": run.auto_stop,
        "polled_at": iso(run.polled_at),
        "stale": stale,
    }


def judged_by(history: History, judging: EvalOverrides) -> str:
    metric = choose_metric(history, judging)
    if metric is None:
        names = clip(", ".join(name for _, name in eval_scalars(history)), 200)
        if not names:
            return f"{judging.metric or 'eval reward or loss'}, once there is an eval"
        wanted = f'no eval is called "{judging.metric}"' if judging.metric else "nothing yet"
        return f"{wanted}; choose with --metric from {names}"
    extras = [f"{metric.direction} is better"]
    if judging.baseline is not None:
        extras.append(f"baseline {number(judging.baseline)}")
    if judging.sensitivity:
        extras.append(f"{judging.sensitivity} sensitivity")
    return f"{metric.label} ({', '.join(extras)})"


def judged_facts(run: Run, summary: Summary, stale: bool) -> dict[str, object]:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "url": run.url,
        "as_of": iso(run.polled_at),
        "stale": stale,
        "metric": summary.metric and summary.metric.name,
        "direction": summary.metric and summary.metric.direction,
        "baseline": summary.baseline,
        "best": summary.best,
        "final": summary.final,
        "verdict": summary.verdict,
        "noise": summary.noise,
        "curve": summary.curve.points(),
    }


def data_age(run: Run) -> str:
    if run.polled_at is None:
        return "no data fetched yet"
    return f"data {duration(time.time() - run.polled_at)} old"
