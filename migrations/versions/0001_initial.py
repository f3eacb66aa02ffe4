"""Runs, their scalars, alerts and their delivery."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("watched", sa.Boolean, nullable=False),
        sa.Column("listed", sa.Boolean, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.UniqueConstraint("source", "id", name="uq_runs_source_id"),
    )
    op.create_table(
        "series",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("run_key", sa.Integer, sa.ForeignKey("runs.key"), nullable=False),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("length", sa.Integer, nullable=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
        sa.Column("text_size", sa.Integer),
        sa.Column("text_digest", sa.BigInteger),
        sa.UniqueConstraint("run_key", "mode", "name", name="uq_series_run_mode_name"),
    )
    op.create_table(
        "points",
        sa.Column("series_key", sa.Integer, primary_key=True),
        sa.Column("step", sa.BigInteger, primary_key=True),
        sa.Column("value", sa.Double),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_key", sa.Integer, sa.ForeignKey("runs.key"), index=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("lines", sa.JSON, nullable=False),
        sa.Column("next_step", sa.Text),
        sa.Column("step", sa.BigInteger),
        sa.Column("follows", sa.Integer, index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "conditions",
        sa.Column("alert_id", sa.Integer, _to_alert(), primary_key=True),
        sa.Column("run_key", sa.Integer, sa.ForeignKey("runs.key"), index=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("step", sa.BigInteger),
        sa.Column("value", sa.Double),
        sa.Column("announced_at", sa.Double, nullable=False),
        sa.Column("repeats", sa.Integer, nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("alert_id", sa.Integer, _to_alert(), primary_key=True),
        sa.Column("channel", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("attempted_at", sa.Double),
        sa.Column("retry_in", sa.Double, nullable=False),
        sa.Column("failing_for", sa.Double, nullable=False),
        sa.Column("last_error", sa.Text),
        sa.Index("ix_deliveries_state_channel", "state", "channel"),
    )
    op.create_table(
        "mutes",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("run_key", sa.Integer, sa.ForeignKey("runs.key")),
        sa.Column("kind", sa.Text),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )


def _to_alert() -> sa.ForeignKey:
    return sa.ForeignKey("alerts.id", ondelete="CASCADE")
