"""Beyond being healthy now: will the watch last the night, and reach someone?"""

import shutil
from collections.abc import Iterator

from watcher.config import Settings
from watcher.daemon.health import RESTART, Check, check_daemon, check_work
from watcher.model import DaemonStatus, Kind, Mute, Run, SourceHealth
from watcher.store import Store
from watcher.text import clip, plural
from watcher.times import duration

_ENOUGH_DISK = 200 * 10**6


def check_overnight(store: Store, settings: Settings, is_running: bool, now: float) -> list[Check]:
    with store.reading() as db:
        pulse = db.facts.get(DaemonStatus)
        polling, *channels = check_work(db, pulse, now)
        sight = db.facts.get(SourceHealth, pulse.source)
        runs, mutes = db.runs.watched(), db.mutes.active(now)
    checks = [check_daemon(pulse, is_running, now), polling]
    if is_running and pulse.at:  # what a dead daemon once had says nothing about the next one
        checks += [_login(pulse, sight, settings, now), *channels, _heartbeat(pulse, now)]
    checks += _reach(settings, pulse if is_running else DaemonStatus(), mutes, now)
    return [*checks, _disk(store), _runs(runs, pulse, settings, now)]


def _login(pulse: DaemonStatus, sight: SourceHealth, settings: Settings, now: float) -> Check:
    fix = "castform login, or give the daemon CASTFORM_API_KEY"
    if sight.rejections or not pulse.credential:
        return Check("login", sight.error or "the daemon has no credentials", fix)
    if pulse.credential_expires_at is None:
        return Check("login", f"{pulse.credential}, with no known expiry")
    left = pulse.credential_expires_at - now
    detail = f"{pulse.credential} expires in {duration(left)}"
    return Check("login", detail, fix if left <= settings.rules.login_warning else None)


def _heartbeat(pulse: DaemonStatus, now: float) -> Check:
    if not pulse.has_heartbeat:
        return Check("heartbeat", "none; heartbeat_url would tell you if this machine dies")
    if pulse.heartbeat_error:
        return Check(
            "heartbeat", f"the ping failed: {pulse.heartbeat_error}", "check heartbeat_url"
        )
    if pulse.heartbeat_at is None:
        return Check("heartbeat", "not pinged yet; that waits for a good poll and delivery")
    return Check("heartbeat", f"pinged {duration(now - pulse.heartbeat_at)} ago")


def _reach(
    settings: Settings, pulse: DaemonStatus, mutes: list[Mute], now: float
) -> Iterator[Check]:
    names = tuple(channel.name for channel in settings.channels)
    if pulse.channels and pulse.channels != names:
        yield Check("channels", "the daemon runs with other channels than this config's", RESTART)
    elif not any(c.takes(Kind.FAILED) and not c.is_terminal for c in settings.channels):
        yield Check("channels", "a failure would reach no Slack and no mail", "watcher init")
    if mutes:
        longest = duration(max(mute.until for mute in mutes) - now)
        hides_failures = any(m.run_key is None and m.kind in (None, Kind.FAILED) for m in mutes)
        detail = f"{plural(len(mutes), 'mute')} in force, for up to {longest}"
        yield Check("mutes", detail, "watcher unmute" if hides_failures else None)


def _disk(store: Store) -> Check:
    free = shutil.disk_usage(store.path.parent).free
    fix = None if free >= _ENOUGH_DISK else f"free some space in {store.path.parent}"
    return Check("disk", f"{free / 1e9:,.1f} GB free", fix)


def _runs(runs: list[Run], pulse: DaemonStatus, settings: Settings, now: float) -> Check:
    live = [run for run in runs if not run.ended]
    if not live:
        if settings.poll.discover:
            return Check("runs", "none is running; new ones will be discovered")
        return Check("runs", "no running run is watched", "watcher add RUN")
    if foreign := [run for run in live if pulse.source and run.source != pulse.source]:
        detail = f"{_names(foreign)}: of another Castform profile than the daemon's"
        return Check("runs", detail, "run a daemon with that profile, or `watcher remove` them")
    if stale := [r for r in live if r.polled_at and r.is_stale(now, settings.poll.stale_after)]:
        return Check("runs", f"no fresh data on {_names(stale)}", "watcher alerts")
    return Check("runs", f"watching {len(live)}: {_names(live)}")


def _names(runs: list[Run]) -> str:
    return clip(", ".join(run.label for run in runs), 200)
