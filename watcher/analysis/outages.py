"""Whether the watcher can see: the platform answers, and the login works and will keep working."""

from dataclasses import replace

from watcher.config import Rules, Settings
from watcher.model import Cleared, Condition, Finding, Firing, Kind, Notice, Outage, SourceHealth
from watcher.times import MINUTE, duration

_LONGEST_REJECTION = MINUTE  # waiting does not mend a login, so this is said sooner
_SPELLS_KEPT = 50
_DOCTOR = "watcher doctor"
_UNWATCHED = "No run is being watched meanwhile. Training itself may be fine."


def longer_failing(failing_for: float, elapsed: float, rules: Rules) -> float:
    """Two failures with a suspend or a clock change between them are not a long outage."""
    return failing_for + min(max(elapsed, 0.0), rules.blind_after / 2)


def _discovering_since(sight: SourceHealth, now: float, settings: Settings) -> float | None:
    """From the first attempt, good or not: what is launched after it is ours to report."""
    return sight.discovering_since or (now if settings.poll.discover else None)


def after_success(
    sight: SourceHealth, now: float, settings: Settings
) -> tuple[SourceHealth, list[Finding]]:
    gap = 0.0 if sight.good_at is None else max(0.0, now - sight.good_at)
    spells = sight.blind_spells
    if gap > settings.blind_gap:
        reason = sight.error or "the watcher was not running, or its machine slept"
        spells = (*spells, Outage(now - gap, now, reason))[-_SPELLS_KEPT:]
    blind = f"It was blind for {duration(gap or sight.failing_for)}."
    lines = (f"{blind} Anything that happened meanwhile is reported separately.",)
    return SourceHealth(_discovering_since(sight, now, settings), now, now, blind_spells=spells), [
        Cleared(kind, Notice(Kind.RECOVERED, title, lines))
        for kind, title in (
            (Kind.PLATFORM_UNREACHABLE, "RECOVERED: the watcher can reach Castform again"),
            (Kind.AUTH_FAILED, "RECOVERED: Castform accepts the watcher's login again"),
        )
    ]


def after_failure(
    sight: SourceHealth, now: float, error: str, rejected: bool, settings: Settings
) -> tuple[SourceHealth, list[Finding]]:
    rules = settings.rules
    elapsed = now - sight.attempted_at if sight.failures and sight.attempted_at else 0.0
    sight = replace(
        sight,
        discovering_since=_discovering_since(sight, now, settings),
        attempted_at=now,
        failures=sight.failures + 1,
        failing_for=longer_failing(sight.failing_for, elapsed, rules),
        error=error,
        rejections=sight.rejections + 1 if rejected else 0,
    )
    if sight.rejections > 1 and sight.failing_for >= min(rules.blind_after, _LONGEST_REJECTION):
        title = "LOGIN FAILED: the watcher cannot see your runs"
        fix = "Log in again on the watcher's machine (no restart needed), or give it a new API key."
        lines = (f"Cause: {error}.", _UNWATCHED, fix)
        notice = Notice(Kind.AUTH_FAILED, title, lines, "castform login")
    elif not rejected and sight.failing_for >= rules.blind_after:
        title = f"CASTFORM UNREACHABLE: no good answer for {duration(sight.failing_for)}"
        notice = Notice(Kind.PLATFORM_UNREACHABLE, title, (f"Cause: {error}.", _UNWATCHED), _DOCTOR)
    else:
        return sight, []
    return sight, [Firing(notice, Condition(notice.kind))]


def login_expiry(
    expires_at: float | None, warned: Condition | None, now: float, rules: Rules
) -> list[Finding]:
    """`expires_at` is None for a credential that does not expire."""
    if warned and warned.value != expires_at:
        lasts = "does not expire" if expires_at is None else f"lasts {duration(expires_at - now)}"
        notice = Notice(Kind.RECOVERED, f"RECOVERED: the watcher has a new login, which {lasts}")
        return [Cleared(Kind.LOGIN_EXPIRING, notice)]
    if expires_at is None or not 0 < expires_at - now <= rules.login_warning:
        return []
    title = f"LOGIN EXPIRING in {duration(expires_at - now)}: the watcher will go blind"
    lines = ("Log in again on the watcher's machine, or give it an API key.",)
    notice = Notice(Kind.LOGIN_EXPIRING, title, lines, "castform login")
    return [Firing(notice, Condition(Kind.LOGIN_EXPIRING, value=expires_at))]
