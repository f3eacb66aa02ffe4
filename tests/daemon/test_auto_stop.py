import pytest

from tests.support import FALL, RISE, record_evals
from watcher.demo.platform import Reply
from watcher.times import MINUTE


@pytest.fixture
def declining(platform, rig):
    rig.restart(channels=[])
    run = platform.launch("a", 300)
    record_evals(run, RISE + FALL)
    return run


@pytest.fixture
def announced(rig, declining, watcher):
    watcher("add", declining.id, "--auto-stop")
    rig.poll()
    assert rig.last_text.startswith("AUTO-STOP a in 15 min")
    return declining


def train_on(rig, run, minutes, value=0.39):
    for _ in range(minutes // 4):
        if run.status == "active":
            record_evals(run, [value])
        rig.poll(every=4 * MINUTE)


def test_nothing_is_stopped_unless_armed(platform, rig, declining):
    train_on(rig, declining, 24)
    assert "eval_decline" in rig.kinds
    assert platform.requests["cancel"] == 0


def test_it_waits_out_the_grace_stops_once_and_reports(platform, rig, announced):
    train_on(rig, announced, 12)
    assert announced.status == "active"
    rig.restart()
    train_on(rig, announced, 24)
    assert platform.requests["cancel"] == 1
    assert rig.kinds[-2:] == ["auto_stop", "auto_stop"]
    assert rig.last_text.splitlines() == [
        "AUTO-STOPPED a at step 230/299; keep step 80",
        "Best eval reward 0.68 at step 80; baseline 0.4.",
        "69 steps not spent.",
    ]


def test_the_announcements_own_command_cancels_it(platform, rig, announced, watcher):
    assert watcher(*rig.alerts[-1].notice.next_step.split()[1:]).code == 0
    train_on(rig, announced, 40)
    assert platform.requests["cancel"] == 0


def test_it_is_called_off_when_the_finding_no_longer_holds(platform, rig, announced):
    train_on(rig, announced, 20, value=0.7)
    assert platform.requests["cancel"] == 0
    assert any("CALLED OFF" in alert.notice.title for alert in rig.alerts)


def test_it_never_acts_on_stale_data(platform, rig, announced):
    platform.intercept = lambda request: Reply(500) if request.route == "scalars" else None
    rig.poll(8, every=5 * MINUTE)
    assert platform.requests["cancel"] == 0
    platform.intercept = None
    rig.poll()
    assert platform.requests["cancel"] == 1


@pytest.mark.parametrize("reply", [Reply.error(403, "Not yours"), Reply.json({"success": True})])
def test_a_stop_that_does_not_take_is_reported_and_never_repeated(platform, rig, announced, reply):
    platform.intercept = lambda request: reply if request.route == "cancel" else None
    for _ in range(4):
        train_on(rig, announced, 12)
        rig.restart()
    assert platform.requests["cancel"] == 1
    assert rig.last_text.startswith("AUTO-STOP FAILED a")


def test_a_dry_run_only_says_what_it_would_do(platform, rig, declining, watcher):
    watcher("add", declining.id, "--auto-stop", "--dry-run")
    train_on(rig, declining, 40)
    assert platform.requests["cancel"] == 0
    assert rig.last_text.startswith("WOULD HAVE STOPPED a")


@pytest.mark.parametrize(("afterwards", "stops"), [("NaN", 1), (0.7, 0)])
def test_only_a_lasting_nan_stops_a_run(platform, rig, watcher, afterwards, stops):
    rig.restart(channels=[])
    run = platform.launch("a", 300)
    record_evals(run, [*RISE, "NaN"])
    watcher("add", run.id, "--auto-stop")
    rig.poll()
    train_on(rig, run, 40, afterwards)
    assert "non_finite" in rig.kinds
    assert platform.requests["cancel"] == stops
