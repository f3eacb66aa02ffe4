"""A kill while a fresh database is being created, and the start after it."""

import random
import shutil
import sqlite3
import time
from contextlib import closing

from benchmarks.installation import Installation
from benchmarks.soak.audit import damage
from benchmarks.waiting import wait_until
from watcher.demo.platform import Platform

# The write-ahead log appears as the migration's transaction begins.
_SIGNS = ("", "-wal", "-wal", "-wal")
_LONGEST_DELAY = 0.03


def kill_first_start(chance: random.Random) -> tuple[str, list[str]]:
    """Returns where the kill landed, and what was wrong afterwards."""
    with Platform() as platform, Installation(platform.environ, {}) as installation:
        platform.launch("first").record(0, train={"reward": 0.5})
        sign = installation.home / f"{installation.database.name}{chance.choice(_SIGNS)}"
        with installation.running("run"):
            wait_until(sign.exists, sign.name, every=0.001)
            time.sleep(chance.uniform(0, _LONGEST_DELAY))
        landed = _how_far_it_got(installation)
        if installation.run("run", "--once"):
            return landed, [f"No start after a kill {landed}: {installation.log}"]
        problems = list(damage(installation))
        if installation.query("SELECT step, value FROM points") != [(0, 0.5)]:
            problems.append(f"Nothing was stored after a kill {landed}")
        return landed, problems


def _how_far_it_got(installation: Installation) -> str:
    """Looks at a copy, since opening the original would do the next start's recovery for it."""
    copy = installation.home / "copy"
    copy.mkdir()
    files = list(installation.home.glob(f"{installation.database.name}*"))
    for file in files:
        shutil.copy(file, copy)
    with closing(sqlite3.connect(copy / installation.database.name)) as db:
        if db.execute("SELECT name FROM sqlite_master").fetchall():
            return "just after the migration"
    has_begun = any(file.name.endswith("-wal") for file in files)
    return "inside the migration" if has_begun else "just before the migration"
