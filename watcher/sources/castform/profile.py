"""Which Castform deployment the user means, by the official client's rules."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from watcher.config.values import parse_web_address
from watcher.errors import UsageError
from watcher.text import read_text

_DEFAULT_NAME = "prod"
_DEFAULT_DOMAIN = "castform.com"
# Profile key: (variable, default).
_SERVICES = {
    "platform_url": ("CASTFORM_PLATFORM_URL", "https://api.{}"),
    "auth_url": ("CASTFORM_AUTH_URL", "https://auth.{}"),
    "app_url": ("CASTFORM_WEB_APP_URL", "https://app.{}"),
    "llm_url": ("CASTFORM_LLM_URL", "https://llm.{}/v1"),
}


@dataclass(frozen=True)
class Profile:
    name: str
    urls: Mapping[str, str]

    def url(self, service: str) -> str:
        if service not in self.urls:
            raise UsageError(f'The Castform profile "{self.name}" needs a domain or a {service}.')
        return self.urls[service]

    def run_page(self, run_id: str) -> str:
        app = self.urls.get("app_url")
        return f"{app}/train/{quote(run_id, safe='')}" if app else ""


def find_profile(environ: Mapping[str, str]) -> Profile:
    path = Path(environ.get("CASTFORM_CONFIG_PATH") or "~/.castform/config.toml").expanduser()
    config = _read_config(path)
    name = str(environ.get("CASTFORM_PROFILE") or config.get("active_profile") or _DEFAULT_NAME)
    profiles = config.get("profiles", {})
    table = profiles.get(name, {}) if isinstance(profiles, dict) else None
    if not isinstance(table, dict):
        raise UsageError(f'The Castform profile "{name}" in {path} must be a table.')
    if name == _DEFAULT_NAME and not table.keys() & {"domain", *_SERVICES}:
        table = {"domain": _DEFAULT_DOMAIN}

    domain = str(environ.get("CASTFORM_BASE_DOMAIN") or table.get("domain", "")).strip()
    urls = {}
    for key, (variable, default) in _SERVICES.items():
        if url := environ.get(variable) or table.get(key) or (domain and default.format(domain)):
            urls[key] = _web_address(str(url), variable if environ.get(variable) else key)
    if not table and "platform_url" not in urls:
        raise UsageError(f'There is no Castform profile "{name}" in {path}.')
    return Profile(name, urls)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        path.stat()
    except OSError:  # absent, or hidden from a sandboxed service
        return {}
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"Castform's config {path} is not valid TOML: {error}.") from None


def _web_address(written: str, setting: str) -> str:
    try:
        return parse_web_address(written).rstrip("/")
    except ValueError as error:
        raise UsageError(f"Castform's {setting} needs fixing: {error}.") from None


def run_id_in(reference: str) -> str | None:
    """The id in a run's URL, or the reference itself if it could be an id."""
    reference = reference.strip().strip("<>")
    if "/train/" not in reference:
        return None if "/" in reference else reference
    path = reference.partition("/train/")[2].removeprefix("runs/")
    return path.split("#")[0].split("?")[0].split("/")[0]
