"""Is the daemon alive, seeing and delivering? One answer for `health` and for the heartbeat."""

from collections.abc import Iterator
from dataclasses import dataclass

from watcher.model import DaemonStatus, Kind, SourceHealth
from watcher.store import Transaction
from watcher.text import plural
from watcher.times import duration

RESTART = "restart the daemon: systemctl --user restart castform-watcher"
_LEEWAY = 15.0  # seconds that a busy machine or a slow request may add to a regular event


def failing_condition(channel: str) -> str:
    return f"{Kind.CHANNEL_FAILING}:{channel}"


@dataclass(frozen=True)
class Check:
    name: str
    detail: str
    fix: str | None = None  # a check passes if there is nothing to fix

    @property
    def ok(self) -> bool:
        return self.fix is None


def check_daemon(pulse: DaemonStatus, is_running: bool, now: float) -> Check:
    age = now - pulse.at
    if not is_running:
        last = f"; it was last alive {duration(age)} ago" if pulse.at else ""
        return Check("daemon", f"not running{last}", "watcher service install (or: watcher run)")
    if not pulse.at:
        return Check("daemon", "starting, or unable to write its database", "look at its log")
    if age > 3 * pulse.status_every + _LEEWAY:
        detail = f"running, but silent for {duration(age)}: hung, or unable to write its database"
        return Check("daemon", detail, RESTART)
    if pulse.stuck:
        return Check("daemon", f"stuck in {', '.join(pulse.stuck)}", RESTART)
    return Check("daemon", f"running as process {pulse.pid}")


def check_work(db: Transaction, pulse: DaemonStatus, now: float) -> list[Check]:
    return [_polling(db, pulse, now), *_channels(db, pulse)]


def _polling(db: Transaction, pulse: DaemonStatus, now: float) -> Check:
    sight = db.facts.get(SourceHealth, pulse.source)
    last = (
        f"last good poll {duration(now - sight.good_at)} ago"
        if sight.good_at
        else "no good poll yet"
    )
    if sight.failures > 1 or (sight.failures and not sight.good_at):
        fix = "castform login" if sight.rejections else "check this machine's network, and Castform"
        return Check("polling", f"blind: {sight.error}; {last}", fix)
    if not sight.good_at or now - sight.good_at > 3 * pulse.status_every + _LEEWAY:
        return Check("polling", last, "start or restart the daemon")
    if unreadable := db.conditions.named(Kind.RUN_UNREADABLE):
        return Check("polling", f"cannot read {plural(len(unreadable), 'run')}", "watcher alerts")
    return Check("polling", last)


def _channels(db: Transaction, pulse: DaemonStatus) -> Iterator[Check]:
    pending, opened = db.outbox.pending(), db.conditions.of_watcher()
    for name in pulse.channels:
        waiting = [delivery for delivery in pending if delivery.channel == name]
        errors = [delivery.last_error for delivery in waiting if delivery.last_error]
        if errors or failing_condition(name) in opened:
            cause = f": {errors[-1]}" if errors else ""
            detail = f"cannot deliver{cause}; {plural(len(waiting), 'alert')} waiting"
            fix = "mend its URL and try `watcher test-notify`, then restart the daemon"
            yield Check(f"channel {name}", detail, fix)
        else:
            yield Check(
                f"channel {name}",
                f"{plural(len(waiting), 'alert')} waiting" if waiting else "nothing waiting",
            )
