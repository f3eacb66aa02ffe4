"""One database through many lives of the daemon, and a last life in peace."""

import random
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from tempfile import mkdtemp

from benchmarks.installation import Installation
from benchmarks.soak.audit import Audit, damage, life_prefix, sender_of
from benchmarks.soak.faults import FaultyChannel, FaultyPlatform
from benchmarks.soak.world import World
from benchmarks.waiting import wait_until
from benchmarks.webhook import Receipt, Webhook
from watcher.demo.platform import Platform

_TICK, _TICKS_WHILE_DOWN = 0.1, 10
_LONGEST_LIFE = 3.0  # seconds, once it has started
_CLEAN_FOR = 2.0  # two more polls, in which a late duplicate would show
# A completion is written before it is judged, and does not count until its last scalars are in.
_STORED = "SELECT id, status FROM runs WHERE status != 'complete' OR settled"


class KillLoop:
    def __init__(self, seed: int, resources: ExitStack) -> None:
        self._chance = random.Random(f"{seed}/kills")
        self._platform = resources.enter_context(Platform())
        self._world = World(f"{seed}/runs", self._platform)
        self._platform_faults = FaultyPlatform(f"{seed}/platform", self._platform)
        self._platform.intercept = self._platform_faults.answer
        self._channels = {
            name: FaultyChannel(f"{seed}/{name}", self._kill_sender) for name in ("one", "two")
        }
        self._webhooks = {
            name: resources.enter_context(Webhook(channel.answer))
            for name, channel in self._channels.items()
        }
        self._installation = resources.enter_context(
            Installation(
                self._platform.environ,
                {name: webhook.url for name, webhook in self._webhooks.items()},
                poll__status_every="1s",
                poll__progress_every="1s",
                poll__max_requests_per_second=500,
                rules__blind_after="2s",
            )
        )
        self._lives = 0
        self._doomed: dict[str, subprocess.Popen[bytes]] = {}
        self.problems: list[str] = []

    @property
    def faults(self) -> dict[str, Counter[str]]:
        of_channels = sum((channel.met for channel in self._channels.values()), Counter[str]())
        return {"Platform faults": self._platform_faults.met, "Channel faults": of_channels}

    def kill_while_starting(self) -> None:
        with self._installation.running("run", title_prefix=self._next_life()) as daemon:
            time.sleep(self._chance.uniform(0.2, 1.2))
            self._expect_alive(daemon)

    def kill_at_random(self) -> None:
        with self._installation.daemon(title_prefix=self._next_life()) as daemon:
            end = time.monotonic() + self._chance.uniform(0, _LONGEST_LIFE)
            self._let_runs_go_on(lambda: time.monotonic() >= end, "the moment to kill")
            time.sleep(self._chance.uniform(0, _TICK))
            self._expect_alive(daemon)

    def kill_mid_send(self) -> None:
        life = self._next_life()
        with self._installation.daemon(title_prefix=life) as daemon:
            self._doomed[life] = daemon
            self._let_runs_go_on(lambda: daemon.poll() is not None, "a message")
            if self._doomed.pop(life, None):
                self._expect_alive(daemon)

    def settle(self) -> Counter[str]:
        """Ends the faults, lets the daemon catch up, and returns the audit's figures."""
        life = self._next_life()
        self._world.freeze()
        for weather in (self._platform_faults, *self._channels.values()):
            weather.is_calm = True
        with self._installation.daemon(title_prefix=life) as daemon:
            audit, unclean_at = self._audit(), time.monotonic()

            def stays_clean() -> bool:
                nonlocal audit, unclean_at
                if (audit := self._audit()).problems:
                    unclean_at = time.monotonic()
                return time.monotonic() - unclean_at > _CLEAN_FOR

            with suppress(TimeoutError):  # the last audit says what is wrong
                wait_until(stays_clean, "a clean audit", patience=90, every=0.5)
            daemon.terminate()
            if code := daemon.wait(timeout=60):
                self.problems.append(f"The daemon answered SIGTERM with exit code {code}")
        self.problems += [*audit.problems, *damage(self._installation)]
        return audit.figures

    def keep_evidence(self) -> str:
        """A copy of the database and the log, since the same seed never kills at the same spot."""
        folder = mkdtemp(prefix="watcher-soak-")
        return shutil.copytree(self._installation.home, folder, dirs_exist_ok=True)

    def _audit(self) -> Audit:
        with self._installation.reading() as db:
            receipts = {name: hook.receipts.copy() for name, hook in self._webhooks.items()}
            return Audit(db, self._world.stories, receipts)

    def _next_life(self) -> str:
        self._lives += 1
        for _ in range(_TICKS_WHILE_DOWN):
            self._world.advance({})
        return life_prefix(self._lives)

    def _let_runs_go_on(self, is_over: Callable[[], bool], what: str) -> None:
        def advance() -> bool:
            # The database is not read after a kill, so that recovering it is the daemon's job.
            if not (over := is_over()):
                self._world.advance(dict(self._installation.query(_STORED)))
            return over

        wait_until(advance, what, every=_TICK)

    def _kill_sender(self, receipt: Receipt) -> bool:
        if daemon := self._doomed.pop(sender_of(receipt), None):
            daemon.kill()
        return daemon is not None

    def _expect_alive(self, daemon: subprocess.Popen[bytes]) -> None:
        if (code := daemon.poll()) is not None:
            self.problems.append(f"Life {self._lives} ended by itself, with exit code {code}")
