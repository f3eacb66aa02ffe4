"""Too little memory, as under `ulimit -v`."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import eventually
from watcher.daemon.polling.workers import Workers
from watcher.daemon.process.loops import Loop
from watcher.demo.platform import Reply

pytestmark = pytest.mark.faults

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


class PanicException(BaseException):
    """As pydantic's Rust raises it."""


def panic():
    raise PanicException


def limit_memory(daemon, spare):
    pid = daemon.process.pid
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    resource.prlimit(pid, resource.RLIMIT_AS, (size + spare, resource.RLIM_INFINITY))


def without_threads(*args):
    def no_room():  # a thread's stack is as large as this limit
        resource.setrlimit(resource.RLIMIT_STACK, (2**32, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    command = [sys.executable, "-m", "watcher", *args]
    return subprocess.run(command, preexec_fn=no_room, capture_output=True, timeout=60)


@pytest.fixture
def hooked(configure, webhook):
    configure(f'[rules]\nblind_after = "1s"\n[[channels]]\nname = "hook"\nurl = "{webhook.url}"\n')


def test_a_job_that_panics_ends_and_frees_its_worker():
    workers = Workers()
    futures = [workers.submit(panic), workers.submit(lambda: "next")]
    assert len(workers.wait(futures, 10)) == 2
    assert isinstance(futures[0].exception(), PanicException)
    workers.close()


def test_a_loop_that_keeps_crashing_names_its_fault():
    loop = Loop("polling", 1, panic)
    faults = [loop.turn(print) or loop.fault for _ in range(3)]
    assert faults == [None, None, "PanicException"]


@on_linux
@pytest.mark.parametrize("spare_mb", [30, 200])  # too little to receive it, and to parse it
def test_a_reply_that_does_not_fit_is_told_of_and_read_later(
    platform, hooked, start_daemon, webhook, watcher, spare_mb
):
    run = platform.launch("a", 10**6)
    daemon = start_daemon()
    eventually(lambda: watcher("health").code == 0)
    reply = b'{"reward": [%s]}' % b",".join([b'{"step": 1, "value": 0.5}'] * 1_500_000)
    limit_memory(daemon, spare_mb * 2**20)
    platform.intercept = lambda request: Reply(body=reply) if request.route == "scalars" else None
    run.record(0, train={"reward": 0.5})
    eventually(lambda: any("out of memory" in message["message"] for message in webhook.received))
    assert watcher("health").code == 1
    platform.intercept = lambda request: None
    eventually(lambda: webhook.titles[-1].startswith("RECOVERED"))


@on_linux
def test_without_room_for_a_thread_it_says_so_and_exits(platform, hooked, webhook):
    for _ in range(2):
        ended = without_threads("run")
        assert ended.returncode == 1
        assert b"Traceback" not in ended.stderr
    assert webhook.titles == ["WATCHER EXITS: it is out of memory or threads"]


@on_linux
def test_commands_that_send_need_no_thread(platform, hooked, webhook, watcher):
    failing, going = platform.launch("a"), platform.launch("b")
    watcher("run", "--once")
    failing.status = "failed"
    going.record(7, train={"reward": 0.5})
    for command in (["run", "--once"], ["test-notify"], ["digest", "--send"]):
        ended = without_threads(*command)
        assert ended.returncode == 0, ended.stderr
    assert [title.split()[0] for title in webhook.titles] == ["FAILED", "TEST:", "DIGEST:"]
    assert watcher("status", "b", "--json").json["latest_step"] == 7


@on_linux
def test_runs_that_fail_together_leave_the_daemon_room_to_tell_of_them(
    platform, hooked, start_daemon, webhook, watcher
):
    runs = [platform.launch(f"run-{number}") for number in range(40)]
    daemon = start_daemon()
    eventually(lambda: watcher("health").code == 0)
    limit_memory(daemon, 50 * 2**20)
    platform.latency = 0.02  # so that each ending would get a thread of its own
    for run in runs:
        run.log("error", f"RuntimeError: {run.name} broke")
        run.status = "failed"
    eventually(lambda: all(f"{run.name} broke" in str(webhook.received) for run in runs))
    assert "Traceback" not in daemon.log
