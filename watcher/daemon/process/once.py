"""One poll and delivery, for cron."""

import time
from contextlib import suppress

from watcher.daemon.configuration import Configuration
from watcher.daemon.context import Context
from watcher.daemon.daemon import Daemon
from watcher.daemon.process.storage_alarm import tell_of_storage
from watcher.errors import StorageUnavailable, WatcherError
from watcher.store import Store

_SECONDS_TO_RETRY = 20


def run_once(configuration: Configuration) -> None:
    settings, sources = configuration.settings, configuration.sources
    channels, composer = configuration.channels, configuration.composer
    # An empty file, which even a full disk has room for, keeps each run from warning again.
    warned = settings.database.with_name(f"{settings.database.name}.warned")
    try:
        with Store(settings.database) as store:
            store.verify()
            daemon = Daemon(Context(settings, store, is_one_off=True), sources, channels, composer)
            daemon.once()
            for _ in range(_SECONDS_TO_RETRY):  # the next run may be an hour away
                if any(poller.owes_an_ending for poller in daemon.pollers):
                    time.sleep(1)
                    daemon.once()
            with store.reading() as db:
                failing = [name for name, backlog in db.outbox.backlogs().items() if backlog.error]
    except StorageUnavailable as error:
        if (
            not warned.exists()
            or time.time() - warned.stat().st_mtime > settings.rules.repeat_every
        ):
            told = [tell_of_storage(channel, composer, str(error)) for channel in channels]
            if any(told):
                with suppress(OSError):
                    warned.touch(mode=0o600)
        raise
    if warned.exists():
        warned.unlink()
        for channel in channels:
            tell_of_storage(channel, composer, None)
    if problems := [poller.problem for poller in daemon.pollers if poller.problem]:
        raise WatcherError(" ".join(problems))
    if failing:
        raise WatcherError(f"Could not deliver to {', '.join(failing)}; the next run tries again.")
