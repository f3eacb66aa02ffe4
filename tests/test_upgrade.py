"""A database that the first release wrote; released/write_0001.py tells its story."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import FALL, RISE, Rig, record_evals
from watcher.store import Store

RELEASED = Path(__file__).with_name("released") / "0001.db"
CARRIED = ("points", "alerts", "deliveries", "conditions", "mutes")


def rows(path, table):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(f"SELECT * FROM {table}").fetchall()


@pytest.fixture
def database(tmp_path):
    (tmp_path / "state").mkdir()
    return shutil.copy(RELEASED, tmp_path / "state" / "watcher.db")


@pytest.fixture
def upgraded(database, platform, webhook):
    """A daemon that starts five minutes after the old one stopped. No run has moved."""
    for name in ("declining", "stuck", "broken", "done", "removed"):
        record_evals(platform.launch(name, 300, id=f"id-{name}"), RISE)
    record_evals(platform.runs["id-declining"], FALL)
    platform.runs["id-broken"].status, platform.runs["id-done"].status = "failed", "complete"
    platform.runs["id-done"].total_steps = 91
    with Store(database) as store:
        rig = Rig(store, webhook)
        rig.clock.wall = rig.alerts[-1].at + 300
        yield rig


def test_every_row_is_carried_over(database, tmp_path):
    before = {table: rows(database, table) for table in CARRIED}
    with Store(database) as store:
        store.verify()
    assert all(before.values())
    for table, old in before.items():
        assert [row[: len(old[0])] for row in rows(database, table)] == old


def test_runs_keep_their_state_and_choices_and_gain_an_outcome(database, watcher):
    listed = {run["name"]: run for run in watcher("list", "--json").json}
    assert {name: (run["status"], run["outcome"]) for name, run in listed.items()} == {
        "declining": ("active", "peaked_early"),
        "stuck": ("active", "improved"),
        "broken": ("failed", "improved"),
        "done": ("complete", "improved"),
    }
    declining = listed["declining"]
    assert (declining["auto_stop"], declining["baseline"]["value"]) == ("armed", 0.35)
    assert (declining["source"], listed["stuck"]["trouble"]) == ("castform/prod", ["no_progress"])


def test_pending_alerts_go_out_and_nothing_is_announced_again(upgraded, webhook):
    upgraded.poll(4)
    assert [alert.notice.title for alert in upgraded.alerts[6:]] == []
    assert upgraded.states == ["sent"] * 6
    assert webhook.titles[0].startswith("FAILED broken")


def test_an_open_condition_ends_in_a_recovery_that_its_mute_holds(upgraded, platform):
    upgraded.poll()
    record_evals(platform.runs["id-stuck"], [0.68])
    upgraded.poll()
    recovery = next(alert for alert in upgraded.alerts if alert.notice.kind == "recovered")
    assert (recovery.follows, upgraded.states[recovery.id - 1]) == (2, "pending")


def test_an_announced_auto_stop_gets_its_whole_grace_once_somebody_is_told(upgraded, platform):
    upgraded.poll(15)
    assert platform.requests["cancel"] == 0
    upgraded.poll(2)
    assert platform.requests["cancel"] == 1
