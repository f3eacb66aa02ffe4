"""Every setting and its default. config.example.toml explains each one."""

import os
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from platformdirs import user_state_path
from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from watcher import secrets
from watcher.config import values
from watcher.config.section import Section
from watcher.config.thresholds import Threshold
from watcher.errors import UsageError
from watcher.model import EvalOverrides, Kind, Severity
from watcher.text import read_text
from watcher.times import HOUR, MINUTE

APP_NAME = "castform-watcher"
TERMINAL_URL = "terminal://"


class Poll(Section):
    status_every: values.Duration = 15.0
    progress_every: values.Duration = 60.0
    max_requests_per_second: FiniteFloat = Field(default=20, ge=1)
    max_reply_size: values.Size = 64 * 10**6
    discover: bool = True

    @property
    def stale_after(self) -> float:
        """The age at which a live run's data has missed several polls."""
        return 3 * max(self.status_every, self.progress_every) + 2


class Rules(Section):
    stall_after: values.DurationOrAuto = None
    pending_after: values.Duration = 45 * MINUTE
    blind_after: values.Duration = 5 * MINUTE
    login_warning: values.Duration = 12 * HOUR
    auto_stop_grace: values.Duration = 15 * MINUTE
    repeat_every: values.Duration = 4 * HOUR
    max_repeats: int = Field(default=3, ge=0)
    metric: str | None = None
    direction: values.AnyDirection | None = None
    baseline: FiniteFloat | None = None
    sensitivity: values.AnySensitivity | None = None
    thresholds: tuple[Threshold, ...] = ()

    @property
    def overrides(self) -> EvalOverrides:
        return EvalOverrides(self.metric or None, self.direction, self.baseline, self.sensitivity)


class ChannelSettings(Section):
    name: str = Field(min_length=1, max_length=60)
    url: SecretStr | None = None
    url_env: str | None = None
    url_file: values.UserPath | None = None
    min_severity: values.AnySeverity = Severity.INFO
    kinds: values.Kinds | None = Field(default=None, min_length=1)
    quiet_hours: values.Hours | None = None
    timezone: values.Zone | None = None
    mention: values.Names = ()

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if sum(source is not None for source in (self.url, self.url_env, self.url_file)) != 1:
            raise ValueError("set exactly one of url, url_env and url_file")
        return self

    def read_url(self) -> str:
        """Read only by commands that send, so the others work without the daemon's secrets."""
        if self.url_file:
            url = read_text(self.url_file)
        elif self.url:
            url = self.url.get_secret_value()
        elif not (url := os.environ.get(self.url_env or "", "")):
            shown = self.url_env if (self.url_env or "").isidentifier() else "that url_env names"
            raise UsageError(f"the variable {shown} is not set")
        return url.strip()

    @property
    def is_terminal(self) -> bool:
        return self.url is not None and self.url.get_secret_value().strip().lower() == TERMINAL_URL

    def takes(self, kind: Kind) -> bool:
        return kind.severity.at_least(self.min_severity) and kind in (self.kinds or Kind)

    def is_quiet(self, now: float, default_zone: tzinfo | None) -> bool:
        if self.quiet_hours is None:
            return False
        start, end = self.quiet_hours
        clock = datetime.fromtimestamp(now, UTC).astimezone(self.timezone or default_zone).time()
        return start <= clock < end if start < end else not end <= clock < start


class Digest(Section):
    at: values.TimeOfDay | None = None


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class Log(Section):
    level: Annotated[LogLevel, BeforeValidator(partial(values.parse_choice, LogLevel))] = (
        LogLevel.INFO
    )
    format: Annotated[LogFormat, BeforeValidator(partial(values.parse_choice, LogFormat))] = (
        LogFormat.TEXT
    )


def _default_database() -> Path:
    return user_state_path(APP_NAME) / "watcher.db"


class Settings(Section):
    database: values.UserPath = Field(default_factory=_default_database)
    heartbeat_url: SecretStr | None = None
    timezone: values.Zone | None = None
    title_prefix: str = Field(default="", max_length=40)
    retention: values.DurationOrForever = None
    poll: Poll = Poll()
    rules: Rules = Rules()
    digest: Digest = Digest()
    log: Log = Log()
    channels: tuple[ChannelSettings, ...] = Field(default=(), validate_default=True)

    @property
    def blind_gap(self) -> float:
        """A gap between good polls that is long enough to own up to."""
        return max(self.rules.blind_after, self.poll.stale_after)

    @field_validator("heartbeat_url")
    @classmethod
    def _is_web_address(cls, secret: SecretStr | None) -> SecretStr | None:
        if not (url := secret.get_secret_value().strip() if secret else ""):
            return None
        secrets.remember(url)
        return SecretStr(values.parse_web_address(url))

    @field_validator("channels")
    @classmethod
    def _are_distinct(cls, channels: tuple[ChannelSettings, ...]) -> tuple[ChannelSettings, ...]:
        names = [channel.name for channel in channels]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"more than one channel is named {', '.join(repeated)}")
        return channels or (ChannelSettings(name="terminal", url=SecretStr(TERMINAL_URL)),)
