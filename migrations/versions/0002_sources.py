"""Sources of their own, and runs split by who writes each part."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PHASES = {
    "pending": "pending",
    "active": "running",
    "complete": "complete",
    "cancelled": "cancelled",
    "failed": "failed",
    "stalled": "failed",
    "out_of_credits": "failed",
    "billing_error": "failed",
}
_INFO = ("created_at", "total_steps", "latest_step", "error_count", "activity")
_STATE = (
    "status_since",
    "announced_status",
    "attempted_at",
    "polled_at",
    "unchanged_polls",
    "unreadable_for",
    "error_marks",
)
_CONDITIONS_OF_A_SOURCE = ("platform_unreachable", "auth_failed", "login_expiring")


def upgrade() -> None:
    op.create_table(
        "sources",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("info", sa.Text, nullable=False),
        sa.Column("health", sa.Text, nullable=False),
    )
    op.create_table(
        "actions",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("run_key", sa.Integer, sa.ForeignKey("runs.key"), index=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
    )
    _move_health_to_sources()
    _split_runs()
    # The marks in a reply's text are now in the run's cursor, which the next poll makes afresh.
    with op.batch_alter_table("series") as series:
        series.drop_column("text_size")
        series.drop_column("text_digest")
        series.add_column(sa.Column("last_step", sa.BigInteger))
    _sql("UPDATE series SET last_step = (SELECT max(step) FROM points WHERE series_key = key)")


def _sql(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _move_health_to_sources() -> None:
    facts = {row.name: json.loads(row.value) for row in _sql("SELECT name, value FROM facts")}
    healths = {n.removeprefix("sight "): v for n, v in facts.items() if n.startswith("sight ")}
    for source in {*healths, *_sql("SELECT source FROM runs").scalars()}:
        health = healths.get(source, {})
        health["outages"] = health.pop("blind_spells", [])
        _sql(
            "INSERT INTO sources VALUES (:id, :info, :health)",
            id=source,
            info=json.dumps(_castform(source)),
            health=json.dumps(health),
        )
    _sql("DELETE FROM facts WHERE name LIKE 'sight %'")

    daemon = facts.get("pulse", {})
    source = daemon.pop("source", None) or next(iter(healths), None)
    daemon["sources"] = [source] if source else []
    _sql("UPDATE facts SET name = 'daemon', value = :v WHERE name = 'pulse'", v=json.dumps(daemon))
    for name in _CONDITIONS_OF_A_SOURCE:
        _sql(
            "UPDATE conditions SET name = :new WHERE name = :old", new=f"{name}:{source}", old=name
        )


def _castform(source: str) -> dict[str, object]:
    return {
        "id": source,
        "name": source,
        "title": "Castform",
        "abilities": ["logs", "stop", "rollouts", "checkpoint"],
        "reports_crashes": True,
        "login_fix": "castform login, or give the daemon CASTFORM_API_KEY",
        "login_command": "castform login",
    }


def _split_runs() -> None:
    required = {"phase": sa.Text, "purged": sa.Boolean, "info": sa.Text, "choices": sa.Text}
    optional = {
        "revision": sa.Text,
        "total_steps": sa.BigInteger,
        "snapshot": sa.Text,  # made again from the history when it is first asked for
        "snapshot_with": sa.BigInteger,
        "cursor": sa.Text,
        "example_rewards": sa.Text,
    }
    for name, kind in (required | optional).items():
        op.add_column("runs", sa.Column(name, kind))
    for row in _sql("SELECT * FROM runs").all():
        old = json.loads(row.state)
        info = _info(row, old)
        _sql(
            "UPDATE runs SET phase = :phase, purged = 0, total_steps = :total_steps, info = :info,"
            " choices = :choices, state = :state WHERE key = :key",
            key=row.key,
            phase=info["phase"],
            total_steps=info["total_steps"],
            info=json.dumps(info),
            choices=json.dumps(_choices(row, old)),
            state=json.dumps(_state(row, old)),
        )
    with op.batch_alter_table("runs") as runs:
        for name in required:
            runs.alter_column(name, nullable=False)
        runs.create_index("ix_runs_name", ["name"])
        runs.create_index("ix_runs_id", ["id"])


def _info(row: sa.Row[Any], old: dict[str, Any]) -> dict[str, object]:
    phase = _PHASES.get(row.status, "unknown")
    return {name: old[name] for name in _INFO} | {
        "id": row.id,
        "name": row.name,
        "url": row.url,
        "status": row.status,
        "phase": phase,
        "failure": row.status if phase == "failed" else "failed",
    }


def _choices(row: sa.Row[Any], old: dict[str, Any]) -> dict[str, object]:
    has_acted = old["auto_stop"] in ("requested", "done")
    return {
        "watched": bool(row.watched),
        "overrides": old["judging"],
        "auto_stop": "armed"
        if has_acted
        else None
        if old["auto_stop"] == "off"
        else old["auto_stop"],
        "stop_requested_at": None if has_acted else old["stop_requested_at"],
    }


def _state(row: sa.Row[Any], old: dict[str, Any]) -> dict[str, object]:
    pace = old["pace"]
    pace["usual"] = pace.pop("timed_seconds"), pace.pop("timed_steps")
    pace |= {"step": old["latest_step"], "furthest_step": old["latest_step"] or 0}
    return {name: old[name] for name in _STATE} | {
        "listed": bool(row.listed),
        "settled": bool(row.settled),
        "confirmed": old["polled_at"] is not None,
        "pace": pace,
        "stop": _stop(old),
    }


def _stop(old: dict[str, Any]) -> dict[str, object] | None:
    if old["auto_stop"] in ("requested", "done"):
        return {"chosen_at": None, "stage": old["auto_stop"], "seconds_left": old["stop_in"] or 0}
    if old["stop_in"] is None:
        return None
    # Its grace may have run with nobody told, so it starts again once a channel has the news.
    return {"chosen_at": None, "stage": "announced"}
