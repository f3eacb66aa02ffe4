"""Every test gets a home folder of its own, and addresses that point at this machine only."""

import json
import os
from dataclasses import dataclass

import pytest

from watcher.cli.app import main
from watcher.demo.platform import Platform
from watcher.store import Store

INHERITED = ("CASTFORM_", "WATCHER_", "XDG_", "ACT_AS_", "PLATFORM_API", "NOTIFY_", "WATCHDOG_")
NOBODY = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name != "CASTFORM_CLI" and (name.startswith(INHERITED) or "proxy" in name.lower()):
            monkeypatch.delenv(name)
    for service in ("PLATFORM", "AUTH", "WEB_APP", "LLM"):
        monkeypatch.setenv(f"CASTFORM_{service}_URL", NOBODY)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("WATCHER_DATABASE", str(tmp_path / "state" / "watcher.db"))
    monkeypatch.setenv("WATCHER_POLL__MAX_REQUESTS_PER_SECOND", "5000")
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path.parent / "matplotlib"))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def platform(monkeypatch):
    """The embedded platform, with the environment pointing at it."""
    with Platform() as platform:
        for name, value in platform.environ.items():
            monkeypatch.setenv(name, value)
        yield platform


@pytest.fixture
def store(tmp_path):
    """The database that commands use."""
    with Store(tmp_path / "state" / "watcher.db") as store:
        yield store


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


@pytest.fixture
def watcher(capsys):
    """Runs a command in this process: `watcher("list", "--json").json`."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(arg) for arg in args])
        return Result(exit.value.code or 0, *capsys.readouterr())

    return run
