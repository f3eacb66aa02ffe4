"""One database through many lives of the daemon, and a last life in peace."""

import fcntl
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from benchmarks.soak.audit import damage
from benchmarks.soak.messages import life_prefix, sender_of
from benchmarks.soak.scene import Scene
from benchmarks.waiting import wait_until
from benchmarks.webhook import Receipt

_TICK, _TICKS_WHILE_DOWN = 0.1, 10
_LONGEST_LIFE, _LONGEST_AFTER_EDIT = 3.0, 1.0  # seconds, once it has started or has taken the edit
_RENAMES_WHILE_DOWN = 0.1
_CLEAN_FOR = 2.0  # two more polls, in which a late duplicate would show
_WRITE_LOCK = 120  # the byte of the -shm file that a writer locks: sqlite.org/walformat.html
_RELOADED = "Reloaded "
_CONFIG_IS_BROKEN = "SELECT 1 FROM conditions WHERE name = 'config_error'"
_WAITING_CHANNELS = "SELECT DISTINCT channel FROM deliveries WHERE state = 'pending'"


class KillLoop:
    _daemon: subprocess.Popen[bytes]

    def __init__(self, seed: str, resources: ExitStack) -> None:
        self._chance = random.Random(f"{seed}/kills")
        self.scene = Scene(seed, resources, self._kill_sender)
        self._installation, self._config = self.scene.installation, self.scene.config
        self._lives = 0
        self._start_took = 1.0
        self._doomed: dict[str, bool] = {}  # by life, whether it must be a message to the chat
        self.problems: list[str] = []

    def kill_while_starting(self) -> None:
        with self._installation.running("run", title_prefix=self._next_life()) as self._daemon:
            # The first half of a start is imports.
            time.sleep(self._chance.uniform(0.5, 1.1) * self._start_took)
            self._expect_alive()

    def kill_at_random(self) -> None:
        with self._life():
            self._live_up_to(_LONGEST_LIFE)

    def kill_mid_write(self) -> None:
        with self._life():
            self._live_up_to(_LONGEST_LIFE)
            with Path(f"{self._installation.database}-shm").open("rb") as index:
                wait_until(lambda: _is_being_written(index), "a transaction", every=0.0005)
                self._daemon.kill()

    def kill_mid_send(self, to_chat: bool = False) -> None:
        with self._life() as life:
            self._doomed[life] = to_chat
            self._let_runs_go_on(lambda: life not in self._doomed, "a message")
            self._daemon.wait()

    def kill_while_reloading(self) -> None:
        config = self._config
        edits = (config.rename_chat, config.change_polling, config.change_filters, lambda: None)
        with self._life():
            self._live_up_to(_LONGEST_AFTER_EDIT)
            earlier = self._reloads()
            self._chance.choice(edits)()
            self._daemon.send_signal(signal.SIGHUP)
            wait_until(lambda: self._reloads() > earlier, "a reload on SIGHUP", every=0.005)
            time.sleep(self._chance.uniform(0, 0.02))
            self._expect_alive()

    def kill_after_edit(self) -> None:
        with self._life():
            self._reload(self._config.change_polling, self._config.change_filters)
            self._live_up_to(_LONGEST_LIFE)

    def kill_after_rename(self) -> None:
        with self._life():
            old = (self._config.chat_name,)
            self._reload(self._config.rename_chat)
            self._let_runs_go_on(
                lambda: old not in self._installation.query(_WAITING_CHANNELS), "the handover"
            )
            self._live_up_to(_LONGEST_AFTER_EDIT)

    def kill_after_broken_edit(self) -> None:
        def is_broken() -> bool:
            return bool(self._installation.query(_CONFIG_IS_BROKEN))

        with self._life():
            self._let_runs_go_on(lambda: not is_broken(), "the last broken edit to be cleared")
            self._config.spoil(self._chance)
            self._maybe_hang_up()
            self._let_runs_go_on(is_broken, "word of a broken edit")
            self._live_up_to(_LONGEST_AFTER_EDIT)
            if self._chance.random() < 0.5:
                self._reload(self._config.mend)
        self._config.mend()

    def settle(self) -> Counter[str]:
        """Ends the faults, lets the daemon catch up, and returns the audit's figures."""
        life = self._next_life()
        self.scene.calm_down()
        with self._installation.daemon(title_prefix=life) as daemon:
            audit, unclean_at = self.scene.audit(), time.monotonic()

            def stays_clean() -> bool:
                nonlocal audit, unclean_at
                if (audit := self.scene.audit()).problems:
                    unclean_at = time.monotonic()
                return time.monotonic() - unclean_at > _CLEAN_FOR

            # The chat takes one message a second, and may have fallen behind in each life.
            with suppress(TimeoutError):  # the last audit says what is wrong
                wait_until(stays_clean, "a clean audit", patience=120 + self._lives, every=0.5)
            daemon.terminate()
            if code := daemon.wait(timeout=60):
                self.problems.append(f"The daemon answered SIGTERM with exit code {code}")
        self.problems += [*audit.problems, *damage(self._installation)]
        return audit.figures

    def _next_life(self) -> str:
        self._lives += 1
        for _ in range(_TICKS_WHILE_DOWN):
            self.scene.advance(is_watched=False)
        if self._chance.random() < _RENAMES_WHILE_DOWN:
            self._config.rename_chat()
        return life_prefix(self._lives)

    @contextmanager
    def _life(self) -> Iterator[str]:
        """A started daemon, which gets kill -9 at the end of the block."""
        life, began = self._next_life(), time.monotonic()
        with self._installation.daemon(title_prefix=life) as self._daemon:
            self._start_took = time.monotonic() - began
            yield life

    def _live_up_to(self, seconds: float) -> None:
        end = time.monotonic() + self._chance.uniform(0, seconds)
        self._let_runs_go_on(lambda: time.monotonic() >= end, "the moment to kill")
        time.sleep(self._chance.uniform(0, _TICK))
        self._expect_alive()

    def _let_runs_go_on(self, is_over: Callable[[], bool], what: str) -> None:
        def advance() -> bool:
            has_ended = self._daemon.poll() is not None
            if is_over():
                return True
            if has_ended:
                self._expect_alive()
            self.scene.advance(is_watched=True)
            return False

        wait_until(advance, what, every=_TICK)

    def _reload(self, *edits: Callable[[], None]) -> None:
        earlier = self._reloads()
        for edit in edits:
            edit()
        self._maybe_hang_up()
        self._let_runs_go_on(lambda: self._reloads() > earlier, "a reload")

    def _maybe_hang_up(self) -> None:
        if self._chance.random() < 0.5:
            self._daemon.send_signal(signal.SIGHUP)

    def _reloads(self) -> int:
        return self._installation.log.count(_RELOADED)

    def _kill_sender(self, receipt: Receipt) -> bool:
        life = sender_of(receipt)
        if self._doomed.get(life) and not receipt.token:
            return False
        if is_doomed := self._doomed.pop(life, None) is not None:
            self._daemon.kill()
        return is_doomed

    def _expect_alive(self) -> None:
        if (code := self._daemon.poll()) is not None:
            raise ChildProcessError(f"Life {self._lives} ended by itself, with exit code {code}")


def _is_being_written(index: BinaryIO) -> bool:
    try:
        fcntl.lockf(index, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _WRITE_LOCK)
    except OSError:
        return True
    fcntl.lockf(index, fcntl.LOCK_UN, 1, _WRITE_LOCK)
    return False
