"""The watcher as a user has it, in a scratch folder that knows of no host but this one."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from benchmarks.waiting import wait_until

_STARTED = "Watching; alerts go to"
_WATCHER = str(Path(sys.executable).with_name("watcher"))
_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH")


class Installation:
    def __init__(
        self, platform: Mapping[str, str], channels: Mapping[str, str], **settings: object
    ) -> None:
        """`platform` is its variables. Settings are named as in `poll__status_every="1s"`."""
        self._folder = TemporaryDirectory(prefix="watcher-")
        self.home = Path(self._folder.name)
        self.database = self.home / "watcher.db"
        self._log = self.home / "watcher.log"
        self._log.touch()
        self.config = self.home / "config.toml"
        self.config.touch()
        for name, url in channels.items():
            self.add_table("channels", name=name, url=url)
        self.environ = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **platform,
            **_variables(settings | {"config": self.config, "database": self.database}),
            "HOME": str(self.home),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def add_table(self, array: str, /, **keys: str) -> None:
        """Appends a table such as `[[sources]]` to the config file."""
        with self.config.open("a") as config:
            config.write(f"[[{array}]]\n")
            config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    @contextmanager
    def running(self, *arguments: str, **settings: object) -> Iterator[subprocess.Popen[bytes]]:
        """`watcher ARGUMENTS`, which gets kill -9 at the end of the block if it is still there."""
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                [_WATCHER, *arguments],
                env=self.environ | _variables(settings),
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def daemon(self, **settings: object) -> Iterator[subprocess.Popen[bytes]]:
        """`watcher run`, from the moment that it has opened its database."""
        earlier = self.log.count(_STARTED)
        with self.running("run", **settings) as process:

            def has_started() -> bool:
                return self.log.count(_STARTED) > earlier

            wait_until(lambda: has_started() or process.poll() is not None, "the daemon to start")
            if not has_started():
                raise ChildProcessError(f"The daemon did not start: {self.log[-3000:]}")
            yield process

    def run(self, *arguments: str) -> int:
        with self.running(*arguments) as process:
            wait_until(lambda: process.poll() is not None, f"watcher {arguments[0]}", every=0.002)
            return process.returncode

    def ask(self, *arguments: str) -> Any:
        """The document that `watcher ARGUMENTS --json` prints."""
        command = [_WATCHER, *arguments, "--json"]
        done = subprocess.run(command, env=self.environ, capture_output=True, timeout=120)
        if done.returncode:
            raise ChildProcessError(f"watcher {arguments[0]} failed: {done.stderr.decode()}")
        return json.loads(done.stdout)

    @property
    def log(self) -> str:
        """What every command so far has printed."""
        return self._log.read_text(errors="replace")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One snapshot, read without the product's code, which is what is being checked."""
        with closing(sqlite3.connect(f"{self.database.as_uri()}?mode=ro", 30, uri=True)) as db:
            db.execute("BEGIN")
            yield db

    def query(self, sql: str) -> list[Any]:
        with self.reading() as db:
            return db.execute(sql).fetchall()


def _variables(settings: Mapping[str, object]) -> dict[str, str]:
    return {f"WATCHER_{name.upper()}": str(value) for name, value in settings.items()}
