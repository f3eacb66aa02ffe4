"""Real processes on real ports."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support import eventually

pytestmark = pytest.mark.faults


def status_of(url, **options):
    with suppress(httpx.TransportError):
        return httpx.get(url, **options).status_code


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def test_the_daemon_watches_on_while_its_port_is_taken(
    platform, webhook, taken, configure, start_daemon, watcher
):
    port, run = taken.getsockname()[1], platform.launch("a")
    configure(f'[web]\nlisten = {port}\n[[channels]]\nname = "hook"\nurl = "{webhook.url}"')
    assert "the port is in use" in watcher("web", "--no-open").err
    daemon, healthz = start_daemon(), f"http://127.0.0.1:{port}/healthz"
    eventually(lambda: f"127.0.0.1:{port}: the port is in use" in daemon.log)
    eventually(lambda: platform.requests["details"])
    run.status = "failed"
    eventually(lambda: webhook.received)
    taken.close()
    eventually(lambda: status_of(healthz) == 200)

    served = watcher("web", "--no-open")  # returns at once, since the daemon serves it
    assert status_of(re.search(r"http\S+", served.out)[0]) == 303
    daemon.kill()
    eventually(lambda: status_of(healthz) is None)
    assert "Traceback" not in daemon.log


def test_the_page_comes_and_goes_with_its_table(platform, taken, configure, start_daemon):
    port = taken.getsockname()[1]
    taken.close()
    configure("[log]")
    daemon, healthz = start_daemon(), f"http://127.0.0.1:{port}/healthz"
    eventually(lambda: "Watching" in daemon.log)
    configure(f"[web]\nlisten = {port}")
    eventually(lambda: status_of(healthz))
    configure("[log]")
    eventually(lambda: status_of(healthz) is None)
    assert daemon.terminate() == 0


def test_the_command_serves_without_a_daemon_and_opens_a_browser(taken, configure, home):
    port = taken.getsockname()[1]
    taken.close()
    configure(f'[web]\nlisten = {port}\npublic_url = "https://box.example.test/watcher/"')
    browser = {"BROWSER": f"sh -c 'echo $0 > {home}/opened' %s"}
    command = [sys.executable, "-m", "watcher", "web"]
    with subprocess.Popen(command, env=os.environ | browser) as web:
        try:
            link = eventually(lambda: (home / "opened").exists() and (home / "opened").read_text())
            reply = httpx.get(link.strip(), follow_redirects=True, timeout=30)
        finally:
            web.terminate()
    assert (reply.status_code, reply.url.path) == (200, "/watcher/")
    assert "not running" in reply.text and 'href="/watcher/static/style.css"' in reply.text


@pytest.mark.skipif(sys.platform != "linux", reason="finds the daemon's child in /proc")
def test_a_frozen_page_delays_no_alert_and_a_dead_one_comes_back(
    platform, webhook, taken, configure, start_daemon
):
    port, run = taken.getsockname()[1], platform.launch("a")
    taken.close()
    configure(f'[web]\nlisten = {port}\n[[channels]]\nname = "hook"\nurl = "{webhook.url}"')
    daemon = start_daemon()
    eventually(lambda: "The page is at" in daemon.log and platform.requests["details"])
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
    [page] = [int(pid) for children in threads for pid in children.read_text().split()]
    os.kill(page, signal.SIGSTOP)
    try:
        run.status = "failed"
        eventually(lambda: webhook.received)
    finally:
        os.kill(page, signal.SIGKILL)
    eventually(lambda: status_of(f"http://127.0.0.1:{port}/healthz") == 200, within=60)
    assert "The page ended with code -9" in daemon.log
