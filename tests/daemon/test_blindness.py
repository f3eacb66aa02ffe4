"""Ways of not seeing in which the source still answers."""

import threading

from tests.support import eventually
from watcher.demo.platform import Reply


def polling(watcher):
    return next(c for c in watcher("health", "--json").json["checks"] if c["name"] == "polling")


def test_health_fails_when_every_run_is_missing(platform, rig, watcher):
    runs = [platform.launch(name) for name in "ab"]
    rig.poll(every=0)
    del platform.runs[runs[0].id]
    rig.poll(3)
    assert polling(watcher)["ok"]
    del platform.runs[runs[1].id]
    rig.poll(3)
    assert "another account" in polling(watcher)["detail"]
    assert not polling(watcher)["ok"]


def test_a_single_poll_fails_when_no_run_could_be_read(platform, watcher):
    bad, good = platform.launch("bad"), platform.launch("good")
    platform.intercept = lambda request: Reply(500) if request.run_id == bad.id else None
    assert watcher("run", "--once").code == 0
    platform.intercept = lambda request: Reply(500) if request.run_id in (bad.id, good.id) else None
    result = watcher("run", "--once")
    assert (result.code, "Could not read any run" in result.err) == (1, True)


def test_polls_that_cannot_keep_up_are_reported_and_so_is_catching_up(platform, rig, watcher):
    for number in range(40):
        platform.launch(f"run-{number}")
    rig.restart(poll={"status_every": "1s", "progress_every": "1s"}, rules={"blind_after": "3s"})
    gate = threading.Event()
    platform.intercept = lambda request: request.run_id and gate.wait() and None
    for _ in range(9):
        rig.wait(1)
        rig.daemon.pollers[0].step(patience=0)
    assert rig.kinds == ["falling_behind"]
    assert "are 7 s late" in rig.last_text
    gate.set()
    eventually(lambda: rig.poll(every=1) or "recovered" in rig.kinds)
    assert rig.kinds == ["falling_behind", "recovered"]


def test_doctor_names_a_threshold_on_a_scalar_that_no_run_has(platform, rig, configure, watcher):
    platform.launch("a").record(0, train={"kl": 0.1})
    rig.poll()
    rules = [("train", "kl"), ("train", "kll"), ("eval", "reward")]
    configure(
        "".join(
            f'[[rules.thresholds]]\nmode = "{m}"\nscalar = "{s}"\nabove = 1\n' for m, s in rules
        )
    )
    checks = [c for c in watcher("doctor", "--json").json["checks"] if c["name"] == "threshold"]
    assert [(check["ok"], check["detail"].split('"')[1]) for check in checks] == [
        (False, "kll"),
        (True, "reward"),  # no eval has come yet
    ]
