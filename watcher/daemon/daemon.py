"""The parts of the daemon, wired together. `service` keeps them turning."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from watcher.daemon.chores import Chores
from watcher.daemon.context import Context
from watcher.daemon.courier import Courier
from watcher.daemon.heartbeat import Heartbeat
from watcher.daemon.poller import Poller
from watcher.notify.channels import Channel
from watcher.notify.messages import Composer
from watcher.sources.opening import open_files
from watcher.sources.protocol import Source


class Daemon:
    def __init__(
        self,
        context: Context,
        sources: Sequence[Source],
        channels: Sequence[Channel],
        composer: Composer,
    ) -> None:
        self.context = context
        source_ids = [source.info.id for source in sources]
        self.pollers = [Poller(context, source) for source in (*sources, open_files())]
        self.chores = Chores(context, source_ids)
        self.couriers = [Courier(context, channel, composer) for channel in channels]
        self.heartbeat = Heartbeat(context, source_ids)

    def once(self) -> None:
        """A step of each part, in which the pollers see all that is due through to its end."""
        try:
            with ThreadPoolExecutor(len(self.pollers)) as pool:
                list(pool.map(lambda poller: poller.step(math.inf), self.pollers))
        finally:  # a fault with one run must not keep the others' alerts from going out
            self.chores.step(may_wait=False)
            with ThreadPoolExecutor(len(self.couriers)) as pool:
                list(pool.map(Courier.deliver_all, self.couriers))
        self.heartbeat.record_status()
        self.heartbeat.ping_if_well()
