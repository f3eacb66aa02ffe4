"""Editing the config of a running daemon."""

import json
import signal
import time

import pytest

from tests.support import eventually

pytestmark = pytest.mark.faults


def channel(name, url):
    return f'[[channels]]\nname = "{name}"\nurl = "{url}"\n'


def polled(watcher):
    return {run["name"] for run in watcher("list", "--json").json if run["polled_at"]}


def heads(webhook):
    return [" ".join(title.split()[:2]) for title in webhook.titles]


def write_log(folder):
    folder.mkdir(parents=True)
    rows = (json.dumps({"step": step, "loss": 2 - step / 10}) for step in range(3))
    (folder / "metrics.jsonl").write_text("\n".join(rows) + "\n")


def test_sources_rules_and_intervals_are_taken_within_seconds(
    platform, configure, start_daemon, webhook, watcher, home, monkeypatch
):
    for key in ("STATUS_EVERY", "PROGRESS_EVERY"):
        monkeypatch.delenv(f"WATCHER_POLL__{key}")
    hook = channel("hook", webhook.url)
    configure(f'[poll]\nstatus_every = "1h"\nprogress_every = "1h"\n{hook}')
    run = platform.launch("a")
    run.record(0, train={"kl": 9.0})
    write_log(home / "runs" / "local")
    daemon = start_daemon()
    eventually(lambda: polled(watcher) == {"a"})

    configure(
        f'[poll]\nstatus_every = "1s"\nprogress_every = "1s"\n{hook}'
        '[[rules.thresholds]]\nscalar = "kl"\nabove = 1\n'
        '[[sources]]\nkind = "castform"\n[[sources]]\nkind = "folder"\npath = "runs"\n'
    )
    eventually(lambda: "Reloaded" in daemon.log, within=5)
    eventually(lambda: polled(watcher) == {"a", "local"} and webhook.received)
    run.status = "failed"
    eventually(lambda: len(webhook.received) == 2)
    assert [alert["kind"] for alert in watcher("alerts", "--json").json] == ["threshold", "failed"]


def test_a_broken_edit_keeps_the_old_settings_and_is_told_once(
    platform, configure, start_daemon, webhook, second_webhook, watcher, home
):
    config = '[[channels]]\nname = "hook"\nurl_file = "url"\n'
    (home / "url").write_text(webhook.url)
    configure(config)
    run = platform.launch("a")
    daemon = start_daemon()
    eventually(lambda: polled(watcher))

    (home / "url").write_text("nonsense")
    eventually(lambda: webhook.received)
    assert 'channel "hook"' in webhook.received[0]["message"]
    eventually(lambda: "FAIL  config: the daemon keeps its old settings" in watcher("doctor").out)
    configure("")
    eventually(lambda: "missing or empty" in daemon.log)
    run.status = "failed"
    eventually(lambda: len(webhook.received) == 2)
    assert heads(webhook) == ["CONFIG ERROR:", "FAILED a"]

    (home / "url").write_text(second_webhook.url)
    configure(config)
    eventually(lambda: heads(second_webhook) == ["RECOVERED: the"])
    eventually(lambda: watcher("doctor").code == 0)


def test_a_channel_that_is_renamed_mid_send_repeats_nothing(
    platform, configure, start_daemon, webhook, watcher
):
    configure(channel("old", webhook.url))
    first, second = platform.launch("a"), platform.launch("b")
    daemon = start_daemon()
    eventually(lambda: len(polled(watcher)) == 2)
    webhook.gate.clear()
    first.status = "failed"
    eventually(lambda: webhook.attempts)
    second.status = "stalled"
    eventually(lambda: len(watcher("alerts", "--json").json) == 2)
    configure(channel("new", webhook.url))
    eventually(lambda: "Reloaded" in daemon.log)
    time.sleep(1)  # in which a hasty hand-over would send the first again
    webhook.gate.set()
    eventually(lambda: "STALLED b" in heads(webhook))
    assert heads(webhook) == ["FAILED a", "STALLED b"]


def test_sighup_reloads_flags_still_stand_in_and_a_new_database_needs_a_restart(
    platform, configure, start_daemon, webhook, watcher, home, monkeypatch
):
    monkeypatch.delenv("WATCHER_DATABASE")
    hook = channel("hook", webhook.url)
    configure(f'database = "one.db"\n{hook}')
    platform.launch("a")
    write_log(home / "runs" / "local")
    daemon = start_daemon(flags=["--folder", home / "runs"])
    eventually(lambda: polled(watcher))
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "Reloaded" in daemon.log)

    configure(f'database = "two.db"\n{hook}[[sources]]\nkind = "castform"\n')
    eventually(lambda: heads(webhook) == ["RESTART NEEDED:"])
    monkeypatch.setenv("WATCHER_DATABASE", str(home / "one.db"))
    eventually(lambda: "the edit of database needs a restart" in watcher("doctor").out)
    assert polled(watcher) == {"local"}
    assert daemon.terminate() == 0
