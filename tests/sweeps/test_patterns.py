"""A pattern or a group, wherever several runs are taken."""

import pytest

from tests.support import RISE, record_evals
from watcher import Watcher


@pytest.fixture
def sweep(platform, rig, configure):
    configure('[[runs]]\nmatch = "gsm-*"\ngroup = "gsm"')
    runs = {}
    for place, name in enumerate(["gsm-a", "gsm-b", "gsm-c", "other"]):
        runs[name] = run = platform.launch(name, 91, launch_args={"model": "m", "lr": place + 1})
        record_evals(run, [value * (1 - place / 5) for value in RISE])
        run.replace("train", "kl", [[0, 0], [90, place]])
    rig.poll(every=0)
    return runs


def names(runs):
    return [run["name"] for run in runs]


def test_compare_takes_a_group_and_puts_arguments_beside_the_ranks(watcher, sweep):
    _, header, first, *_ = watcher("compare", "gsm").out.splitlines()
    assert (header.split()[-1], first.split()[:3], first[-1]) == ("lr", ["1", "A", "gsm-a"], "1")
    assert names(watcher("compare", "gsm-[bc]", "other", "--json").json["runs"]) == [*sweep][1:]
    assert 'No run fits "x*"' in watcher("compare", "x*").err


def test_compare_overlays_any_scalar(watcher, sweep):
    overlay = watcher("compare", "gsm", "--scalar", "kl", "--json").json["overlay"]
    assert overlay["series"][sweep["gsm-c"].id] == {"steps": [0, 90], "values": [0, 2]}
    assert "train kl" in watcher("compare", "gsm", "--scalar", "train/kl").out
    assert 'Did you mean "kl"' in watcher("compare", "gsm", "--scalar", "kll").err


def test_stop_lists_its_runs_first_and_one_refusal_spares_no_other(platform, watcher, sweep):
    sweep["gsm-a"].is_owner, sweep["gsm-b"].status = False, "complete"
    unseen = platform.launch("gsm-new")
    asked = watcher("stop", "gsm")
    assert (asked.code, sweep["gsm-c"].status) == (2, "active")
    assert [line.split()[0] for line in asked.out.splitlines()[1:4]] == [
        "gsm-a",
        "gsm-c",
        "gsm-new",
    ]
    done = watcher("stop", "gsm-*", "--yes", "--json")
    assert (done.code, names(done.json)) == (1, ["gsm-c", "gsm-new"])
    assert "gsm-a was not stopped" in done.err
    assert (unseen.status, sweep["other"].status) == ("cancelled", "active")


def test_a_name_wins_over_a_pattern_that_is_spelled_the_same(platform, rig, watcher, sweep):
    odd = platform.launch("gsm-[ab]")
    rig.poll()
    assert watcher("stop", "gsm-[ab]", "--yes").code == 0
    assert (odd.status, sweep["gsm-a"].status) == ("cancelled", "active")


def test_add_remove_and_wait_take_patterns(platform, watcher, sweep):
    assert names(watcher("remove", "gsm", "--json").json) == ["gsm-a", "gsm-b", "gsm-c"]
    assert names(watcher("add", "gsm-[ab]", "--json").json) == ["gsm-a", "gsm-b"]
    with Watcher() as w:
        assert [view.name for view in w.runs("gsm")] == ["gsm-a", "gsm-b"]
        assert {view.status for view in w.stop_all("gsm")} == {"cancelled"}
    assert names(watcher("wait", "gsm", "--json").json) == ["gsm-a", "gsm-b", "gsm-c"]
