"""What becomes of waiting deliveries when the channels have been edited."""

from dataclasses import replace

from watcher.config import Settings
from watcher.daemon.announce import Announcer
from watcher.daemon.health import failing_condition
from watcher.model import (
    Cleared,
    DeliveryState,
    Kind,
)
from watcher.store import Transaction


def adopt_channels(db: Transaction, announcer: Announcer, settings: Settings) -> None:
    """The config may have been edited, so old rows get a fresh try or a visible end."""
    names = {channel.name for channel in settings.channels}
    pending, reason = db.outbox.pending(), "the channel was removed"
    orphans = (delivery for delivery in pending if delivery.channel not in names)
    db.outbox.save(*(replace(d, state=DeliveryState.SKIPPED, last_error=reason) for d in orphans))
    for name in names:
        db.outbox.make_due(name)
    to_retry = {failing_condition(d.channel) for d in pending if d.channel in names}
    announcer.about_watcher(
        Cleared(name)
        for name in db.conditions.of_watcher()
        if name.startswith(Kind.CHANNEL_FAILING) and name not in to_retry
    )
