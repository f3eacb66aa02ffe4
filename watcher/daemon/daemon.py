"""The parts of the daemon, wired together. `service` keeps them turning."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from watcher.daemon.chores import Chores
from watcher.daemon.context import Context
from watcher.daemon.courier import Courier
from watcher.daemon.heartbeat import Heartbeat
from watcher.daemon.progress_lane import ProgressLane
from watcher.daemon.status_lane import StatusLane
from watcher.notify.channels import Channel
from watcher.notify.messages import Composer


class Daemon:
    def __init__(self, context: Context, channels: Sequence[Channel], composer: Composer) -> None:
        self.context = context
        self.status = StatusLane(context)
        self.progress = ProgressLane(context, self.status)
        self.chores = Chores(context)
        self.couriers = [Courier(context, channel, composer) for channel in channels]
        self.heartbeat = Heartbeat(context)

    def once(self) -> None:
        """One full poll and delivery."""
        self.status.poll()
        self.status.evidence.finish()
        try:
            if self.status.error is None or self.status.list_is_broken:
                self.progress.sweep()
        finally:  # a fault with one run must not keep the others' alerts from going out
            self.chores.step(may_wait=False)
            with ThreadPoolExecutor(len(self.couriers)) as pool:
                list(pool.map(Courier.deliver_all, self.couriers))
        self.heartbeat.record_pulse()
        self.heartbeat.ping_if_well()
