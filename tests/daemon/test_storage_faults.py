"""What happens to the database file under a real daemon."""

import shutil
import signal
import socket
import sqlite3
import time
from contextlib import closing, suppress

import httpx
import pytest

from tests.support import FALL, RISE, eventually, record_evals
from watcher.errors import StorageError

pytestmark = pytest.mark.faults


@pytest.fixture
def database(tmp_path):
    return tmp_path / "state" / "watcher.db"


@pytest.fixture
def daemon(platform, configure, start_daemon, webhook, watcher):
    """One that has told of a failed run, and watches another."""
    configure(f'[rules]\nblind_after = "1s"\n[[channels]]\nname = "hook"\nurl = "{webhook.url}"\n')
    watcher("add", platform.launch("first", status="failed").id)
    daemon = start_daemon()
    eventually(lambda: webhook.received)
    return daemon


def delete(database, copy):
    for path in database.parent.iterdir():
        path.unlink()


def is_served(url):
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success
    return False


SPOILERS = {
    "deleted": lambda database, copy: database.unlink(),
    "all deleted": delete,
    "emptied": lambda database, copy: database.write_bytes(b""),
    "moved over": lambda database, copy: copy.replace(database),
    "copied over": lambda database, copy: shutil.copyfile(copy, database),
}


@pytest.mark.parametrize("how", SPOILERS)
def test_it_says_so_and_starts_over(platform, daemon, webhook, watcher, database, home, how):
    run = platform.launch("a")
    record_evals(run, RISE[:2])
    watcher("add", run.id, "--auto-stop")
    watcher("backup", "copy.db")
    watcher("keep", "a")
    daemon.process.send_signal(signal.SIGSTOP)
    SPOILERS[how](database, home / "copy.db")
    if "over" not in how:
        started = time.monotonic()
        assert watcher("health").code == 1
        assert time.monotonic() - started < 5
    daemon.process.send_signal(signal.SIGCONT)

    eventually(lambda: any(title.startswith("DATABASE REPLACED") for title in webhook.titles))
    eventually(lambda: watcher("health").code == 0 and watcher("status", "a").code == 0)
    assert watcher("status", "a", "--json").json["auto_stop"] == "off"
    run.status = "failed"
    eventually(lambda: webhook.titles[-1].startswith("FAILED a"))
    assert sum("#1, " in message["message"] for message in webhook.received) == 1


def test_no_auto_stop_acts_on_a_file_that_commands_no_longer_see(platform, rig, watcher, database):
    run = platform.launch("a", 300)
    record_evals(run, RISE + FALL)
    watcher("add", run.id, "--auto-stop")
    rig.poll()
    assert rig.last_text.startswith("AUTO-STOP a in")
    delete(database, None)
    for _ in range(10):
        with pytest.raises(StorageError, match="deleted or replaced"):
            rig.poll(every=180)
    assert platform.requests["cancel"] == 0


def test_a_run_that_fails_as_the_database_is_lost_is_told_of(
    platform, daemon, webhook, watcher, database
):
    run = platform.launch("a")
    platform.launch("history", status="failed", created_at=0)
    eventually(lambda: platform.requests["details"] > 2)
    lists = platform.requests["list"]
    eventually(lambda: platform.requests["list"] > lists + 1)
    daemon.process.send_signal(signal.SIGSTOP)
    database.unlink()
    run.status = "failed"
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: any(title.startswith("FAILED a") for title in webhook.titles))
    assert [stored["name"] for stored in watcher("list", "--json").json] == ["a"]


def test_health_sees_the_alarm_and_its_advice_works(daemon, webhook, watcher, database):
    with closing(sqlite3.connect(database, timeout=30)) as other:  # the status can still be saved
        refuse = "SELECT RAISE(ABORT, 'out of order')"
        other.execute(f"CREATE TRIGGER fault BEFORE UPDATE ON sources BEGIN {refuse}; END")
    eventually(lambda: webhook.titles[-1].startswith("WATCHER CANNOT SAVE"))
    for command in ("health", "doctor"):
        result = watcher(command)
        assert result.code == 1
        assert "FAIL  database: " in result.out
    moved = database.rename(database.with_name("moved.db"))
    eventually(lambda: webhook.titles[-1].startswith("DATABASE REPLACED"))
    eventually(lambda: watcher("health").code == 0)
    with closing(sqlite3.connect(moved)) as old:
        assert old.execute("SELECT count(*) FROM alerts").fetchone() == (1,)


def test_rubbish_in_its_place_is_told_of_and_waited_out(daemon, webhook, watcher, database):
    database.write_text("not a database" * 99)
    eventually(lambda: webhook.titles[-1].startswith("WATCHER CANNOT SAVE"))
    assert "is corrupt" in watcher("health").out
    database.rename(database.with_name("moved.db"))
    eventually(lambda: any(title.startswith("DATABASE REPLACED") for title in webhook.titles))
    eventually(lambda: watcher("health").code == 0)


def test_after_a_clean_stop_the_database_is_one_file(daemon, database, home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with (home / "config.toml").open("a") as config:  # the page has the database open too
        config.write(f'[web]\nlisten = "{address}"\n')
    eventually(lambda: is_served(f"http://{address}/healthz"))
    assert daemon.terminate() == 0
    assert not list(database.parent.glob("watcher.db-*"))
    with closing(sqlite3.connect(shutil.copy(database, home))) as copy:
        assert copy.execute("SELECT state FROM deliveries").fetchall() == [("sent",)]
