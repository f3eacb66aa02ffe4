"""Keeping the daemon turning: the scheduler, the couriers' threads, signals and the watchdog."""

import ctypes
import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from watcher.config import Settings
from watcher.daemon import systemd
from watcher.daemon.context import Context
from watcher.daemon.courier import Courier
from watcher.daemon.daemon import Daemon
from watcher.daemon.storage_alarm import StorageAlarm
from watcher.errors import StorageError, StorageUnavailable
from watcher.notify.channels import Channel
from watcher.notify.messages import Composer
from watcher.sources.protocol import Source
from watcher.store import Store
from watcher.times import MINUTE

log = logging.getLogger(__name__)

_SUPERVISE_EVERY = 0.5
_CLOCK_JUMP = 1.0
_LONGEST_STEP = 5 * MINUTE  # beyond all the timeouts that one step can run into
_LAST_SEND_GRACE = 3.0
_COURIER_BUSY, _COURIER_IDLE = 0.5, 10.0
_COURIER_LINGER = 0.2  # for alerts that come close together to share a message
_CHORES_AT_LEAST_EVERY = 15.0
_OTHER_JOBS = 3  # a hung source must not keep any job waiting for a thread
_M_ARENA_MAX = -8


@dataclass
class Loop:
    name: str
    every: float
    turned_at: float = field(default_factory=time.monotonic)

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self.turned_at > self.every + _LONGEST_STEP


class Service:
    def __init__(
        self,
        settings: Settings,
        sources: Sequence[Source],
        channels: Sequence[Channel],
        composer: Composer,
    ) -> None:
        self._settings, self._sources = settings, sources
        self._channels, self._composer = channels, composer
        self._alarm = StorageAlarm(settings, channels, composer)
        self._loops: list[Loop] = []
        self._stopping = False
        # Both it and each trigger are given UTC, because some values of TZ crash APScheduler.
        self._scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(len(sources) + _OTHER_JOBS)},
            timezone=UTC,
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )

    def run(self) -> None:
        """Returns after SIGTERM or SIGINT. Fetches may still be hanging in other threads."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        _share_one_heap()
        if (store := self._open_store()) is None:
            return
        context = Context(self._settings, store)
        daemon = Daemon(context, self._sources, self._channels, self._composer)
        couriers = self._start(daemon)
        systemd.notify("READY=1")
        log.info("Watching; alerts go to %s", ", ".join(c.name for c in self._channels))
        self._supervise(daemon)

        systemd.notify("STOPPING=1")
        self._scheduler.shutdown(wait=False)
        deadline = time.monotonic() + _LAST_SEND_GRACE
        for listener in context.listeners:
            listener.set()
        for thread in couriers:  # a send that is cut off would be repeated at the next start
            thread.join(max(0.0, deadline - time.monotonic()))
        log.info("Stopped")

    def _stop(self, *_: object) -> None:
        self._stopping = True  # a plain flag, because a signal handler must take no lock

    def _open_store(self) -> Store | None:
        """Waits out a full disk or a lock, since a daemon that exits can warn nobody."""
        while not self._stopping:
            try:
                store = Store(self._settings.database)
                store.verify()
                return store
            except StorageUnavailable as error:
                self._alarm.note(error)
                self._alarm.step()
                systemd.notify("EXTEND_TIMEOUT_USEC=60000000")
                time.sleep(1)
        return None

    def _start(self, daemon: Daemon) -> list[threading.Thread]:
        every = self._settings.poll.status_every

        def chores() -> None:
            daemon.heartbeat.record_status(self._stuck(daemon))
            daemon.chores.step()

        def heartbeat() -> None:
            if not self._alarm.is_failing:
                daemon.heartbeat.ping_if_well()

        for poller in daemon.pollers:
            self._schedule(f"polling of {poller.source.info.name}", poller.tick, poller.step)
        self._schedule("chores", min(every, _CHORES_AT_LEAST_EVERY), chores)
        if self._settings.heartbeat_url:
            self._schedule("heartbeat", min(every, _CHORES_AT_LEAST_EVERY), heartbeat)
        self._scheduler.start()
        threads = [
            threading.Thread(target=self._deliver, args=(courier,), daemon=True)
            for courier in daemon.couriers
        ]
        for thread in threads:
            thread.start()
        return threads

    def _schedule(self, name: str, every: float, step: Callable[[], object]) -> None:
        self._loops.append(loop := Loop(name, every))
        trigger = IntervalTrigger(seconds=every, timezone=UTC)
        self._scheduler.add_job(self._turn, trigger, (loop, step), next_run_time=datetime.now(UTC))

    def _deliver(self, courier: Courier) -> None:
        self._loops.append(loop := Loop(f"delivery to {courier.channel.name}", _COURIER_IDLE))
        while not self._stopping:
            courier.news.clear()
            if self._turn(loop, courier.deliver_next) or self._stopping:
                continue
            if courier.news.wait(_COURIER_BUSY if courier.has_pending else _COURIER_IDLE):
                time.sleep(_COURIER_LINGER)

    def _turn(self, loop: Loop, step: Callable[[], object]) -> object:
        """A loop that only ever crashes does not count as turning, so the watchdog ends it."""
        result = None
        try:
            result = step()
        except StorageError as error:
            self._alarm.note(error)
        except Exception:
            log.exception("The %s loop failed", loop.name)
            return None
        loop.turned_at = time.monotonic()
        return result

    def _stuck(self, daemon: Daemon) -> list[str]:
        reads = (
            Loop(f"reads of {p.source.info.name}", p.tick, p.turned_at) for p in daemon.pollers
        )
        return [loop.name for loop in (*self._loops, *reads) if loop.is_stuck]

    def _supervise(self, daemon: Daemon) -> None:
        """Runs on the monotonic clock, because the scheduler follows the wall clock anywhere."""
        offset = time.time() - time.monotonic()
        while not self._stopping:
            time.sleep(_SUPERVISE_EVERY)
            last_offset, offset = offset, time.time() - time.monotonic()
            if abs(offset - last_offset) > _CLOCK_JUMP:
                log.warning("The clock jumped %+.0f s, or the machine slept", offset - last_offset)
                for job in self._scheduler.get_jobs():
                    job.modify(next_run_time=datetime.now(UTC))
            self._alarm.step()
            if not self._stuck(daemon):
                systemd.notify("WATCHDOG=1")


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each would keep its largest reply's memory."""
    with suppress(AttributeError, OSError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
