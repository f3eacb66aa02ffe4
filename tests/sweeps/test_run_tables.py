"""`[[runs]]` tables, and what wins over what."""

import pytest

from tests.support import FALL, RISE, record_evals
from watcher.times import MINUTE


def names(result):
    return [run["name"] for run in result.json]


def test_add_wins_over_a_later_table_over_an_earlier_over_rules(platform, rig, watcher, configure):
    configure(
        "[rules]\nbaseline = 0.1\n"
        '[[runs]]\nmatch = "gsm-*"\ngroup = "gsm"\nbaseline = 0.2\n'
        '[[runs]]\nmatch = ["*-b", "*-c"]\nbaseline = 0.3\n'
    )
    for name in ("other", "gsm-a", "gsm-b", "gsm-c"):
        record_evals(platform.launch(name), RISE)
    rig.poll()
    watcher("add", "gsm-c", "--baseline", 0.35)
    found = {
        r["name"]: (r["group"], r["baseline"]["value"]) for r in watcher("list", "--json").json
    }
    assert found == {
        "other": (None, 0.1),
        "gsm-a": ("gsm", 0.2),
        "gsm-b": ("gsm", 0.3),
        "gsm-c": ("gsm", 0.35),
    }


def test_the_detectors_judge_by_a_tables_metric(platform, rig):
    rig.restart(runs=[{"match": "a", "metric": "f1"}])
    for run in (platform.launch("a"), platform.launch("b")):
        for index, value in enumerate(RISE + FALL):
            run.record(10 * index, eval={"reward": 0.5, "f1": value})
    rig.poll()
    assert [a.run_name for a in rig.alerts if a.notice.kind == "eval_decline"] == ["a"]


def test_watch_false_drops_known_and_later_runs_but_not_added_ones(platform, rig, watcher):
    runs = [platform.launch("x-known"), platform.launch("mine")]
    rig.poll()
    rig.restart(runs=[{"match": "x-*", "watch": False}])
    runs += [platform.launch("x-later"), platform.launch("x-added")]
    watcher("add", "x-added")
    rig.poll()
    for run in runs:
        run.status = "failed"
    rig.poll()
    assert sorted(alert.run_name for alert in rig.alerts) == ["mine", "x-added"]


def test_watch_true_finds_runs_without_discovery(platform, rig, watcher):
    rig.restart(poll={"discover": False}, runs=[{"match": "mine", "watch": True}])
    platform.launch("mine"), platform.launch("theirs")
    rig.poll()
    assert names(watcher("list", "--json")) == ["mine"]


def declining(platform, rig, auto_stop):
    rig.restart(runs=[{"match": "a", "auto_stop": auto_stop}], rules={"stall_after": "1d"})
    record_evals(run := platform.launch("a"), RISE + FALL)
    rig.poll(10)
    assert rig.kinds.count("auto_stop") == 1
    return run


@pytest.mark.parametrize(("is_kept", "status"), [(False, "cancelled"), (True, "active")])
def test_a_table_arms_auto_stop_and_keep_beats_it(platform, rig, watcher, is_kept, status):
    run = declining(platform, rig, True)
    if is_kept:
        watcher("keep", "a")
    rig.poll(10, every=3 * MINUTE)
    assert run.status == status


@pytest.mark.parametrize("modes", [("dry_run", True), (True, False, True)], ids=str)
def test_a_changed_table_announces_the_stop_anew(platform, rig, modes):
    run = declining(platform, rig, modes[0])
    for mode in modes[1:]:
        rig.restart(runs=[{"match": "a", "auto_stop": mode}])
        rig.poll()
    rig.poll(3, every=3 * MINUTE)
    assert (run.status, rig.kinds.count("auto_stop")) == ("active", 2)
    rig.poll(4, every=3 * MINUTE)
    assert run.status == "cancelled"


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ('match = "a"\nbugdet = 3', 'runs[1].bugdet: unknown key; did you mean "budget"?'),
        ('pattern = "a"', 'runs[1].pattern: unknown key; did you mean "match"?'),
        ('match = "a"\nprice = 3', 'did you mean "per_hour"?'),
        ('match = "a"\nunit = "$"', '"unit", which goes under [cost]'),
        ('match = "a"\nbudget = 3', "a budget needs a price"),
        ('match = "a"\nauto_stop = "done"', 'expected true, false or "dry_run"'),
    ],
)
def test_a_mistake_gets_advice_that_fits(watcher, configure, table, advice):
    configure(f"[[runs]]\n{table}")
    result = watcher("list")
    assert result.code == 2
    assert advice in result.err
