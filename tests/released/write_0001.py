"""Wrote 0001.db. It runs only in a checkout of cc1e176: `pytest write_0001.py`, from tests/."""

import sqlite3
from contextlib import closing

from tests.support import FALL, RISE, record_evals


def test_write(platform, rig, watcher, webhook, store):
    names = ("declining", "stuck", "broken", "done", "removed")
    declining, stuck, broken, done, _ = (platform.launch(n, 300, id=f"id-{n}") for n in names)
    done.total_steps = 91
    for run in (stuck, broken, done):
        record_evals(run, RISE)
    rig.poll()
    done.status = "complete"
    watcher("remove", "removed")
    rig.poll(3)
    for value in RISE:
        record_evals(declining, [value])
        rig.poll(every=360)
        broken.record(broken.latest_step + 1, train={"reward": 0.5})

    webhook.status = 503  # from here on, deliveries stay pending
    broken.status = "failed"
    record_evals(declining, FALL)
    watcher("add", "declining", "--auto-stop", "--baseline", "0.35")
    watcher("mute", "stuck", "--for", "3650d")
    rig.poll()
    assert rig.last_text.startswith("AUTO-STOP declining")
    with closing(sqlite3.connect(store.path)) as db:
        db.execute("VACUUM INTO ?", (__file__.replace("write_0001.py", "0001.db"),))
