"""Sending one message to one channel, in the form that the service needs."""

import html
import logging
import re
import shutil
import sys
import textwrap
import threading
from concurrent.futures import Future
from functools import cache
from typing import Any

from apprise import Apprise, AppriseAsset
from apprise.attachment.memory import AttachMemory
from jinja2 import Environment, PackageLoader, Template

from watcher.config import ChannelSettings
from watcher.config.settings import APP_NAME
from watcher.errors import UsageError, WatcherError
from watcher.model import Severity
from watcher.notify import urls
from watcher.notify.messages import Message
from watcher.text import one_line, printable

SEND_TIMEOUT = 60.0
_READ_TIMEOUT = 15.0
_CHART_NAME = "chart.png"
_SLACK_MENTION = re.compile(
    r"<?[@!]?(?:([UW][A-Z0-9]{2,})|(S[A-Z0-9]{2,})|((?i:channel|here|everyone)))>?"
)
_LOOKS_LIKE_MENTION = re.compile(r"(?<=@)(?=channel|here|everyone|all\b|room\b)|(?<=<)(?=[@!])")
_NETWORK_CAUSE = re.compile(
    r"refused|timed out|reset by peer|not known|name resolution|unreachable|closed"
    r"|certificate verify failed|(?<=\()[45]\d\d(?=, b)",
)
_TYPES = {Severity.INFO: "info", Severity.WARNING: "warning", Severity.CRITICAL: "failure"}
_COLORS = {"info": "#2f6fde", "warning": "#d98a00", "failure": "#d1342f", "success": "#1f9254"}

# apprise logs URLs whole. We read what it says from each result instead.
_apprise_log = logging.getLogger("apprise")
_apprise_log.propagate = False
_apprise_log.addHandler(logging.NullHandler())
_apprise_log.setLevel(logging.DEBUG)


class SendFailed(WatcherError):
    pass


class Channel:
    """Any apprise service. Subclasses adapt the message to services that need it."""

    spacing = 0.0  # seconds between messages

    def __init__(self, settings: ChannelSettings, url: str) -> None:
        self.settings = settings
        self.name = settings.name
        self._url = url

    @property
    def takes_charts(self) -> bool:
        return bool(self._plugin().attachment_support)

    def send(self, message: Message, timeout: float = SEND_TIMEOUT) -> str | None:
        """Raises SendFailed. After a timeout the message may have arrived all the same.

        Returns what went wrong if only part arrived, such as for one recipient of two, or the text
        without its chart. That is no failure, because a retry would repeat the part that did.
        """
        outcome: Future[str | None] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(self._send(message))
            except SendFailed as error:
                outcome.set_exception(error)
            except Exception as error:  # whatever a plugin raises may quote the URL
                outcome.set_exception(SendFailed(f"{type(error).__name__} while sending"))

        # apprise's timeouts are per read, so a dripping server would hold us for ever.
        threading.Thread(target=attempt, daemon=True, name=f"send to {self.name}").start()
        try:
            return outcome.result(timeout)
        except TimeoutError:
            raise SendFailed(f"no answer within {timeout:g} s") from None

    def _send(self, message: Message) -> str | None:
        plugin = self._plugin()
        plugin.overflow_mode = "split"
        title, body = message.title, message.body
        if plugin.service_name not in ("JSON", "XML", "Form"):  # people read it, not a program
            title, body = (_LOOKS_LIKE_MENTION.sub("\N{WORD JOINER}", t) for t in (title, body))
        if message.is_urgent and self.settings.mention:
            body = f"{' '.join(self.settings.mention)}\n{body}"
        return _notify(plugin, message, title, body, "text")

    def _plugin(self) -> Any:
        plugin = _instantiate(self._url)
        if "rto=" not in self._url:  # apprise's 4 s would have a slow server's message sent again
            plugin.socket_read_timeout = _READ_TIMEOUT
        return plugin


class Mail(Channel):
    def _send(self, message: Message) -> str | None:
        plugin = self._plugin()
        plugin.inline = True
        color = _COLORS[_type_of(message)]
        page = _mail_template().render(message=message, color=color, chart_name=_CHART_NAME)
        return _notify(plugin, message, message.title, page, "html")


class Slack(Channel):
    spacing = 1.0

    def __init__(self, settings: ChannelSettings, url: str) -> None:
        super().__init__(settings, url)
        self._mentions = " ".join(map(_slack_mention, settings.mention))

    @property
    def takes_charts(self) -> bool:
        return bool(self._plugin().mode == "bot")  # webhooks drop attachments

    def _send(self, message: Message) -> str | None:
        plugin = self._plugin()
        plugin.include_image = plugin.include_footer = False
        plugin.overflow_mode = "truncate"
        mentions = self._mentions if message.is_urgent else ""
        # We escape the title ourselves: apprise escapes wanted mentions too, and on
        # workflow URLs it escapes no title at all.
        headline = f"{mentions} {html.escape(message.title, quote=False)}".strip()
        post = plugin._send

        def post_with_headline(url: str, payload: dict[str, Any], **options: Any) -> Any:
            if "attachments" in payload:  # phones show top-level text in their previews
                payload = payload | {"text": headline, "mrkdwn": bool(mentions)}
            elif "text" in payload:
                payload = payload | {"text": f"{headline}\n{payload['text']}"}
            return post(url, payload, **options)

        plugin._send = post_with_headline
        return _notify(plugin, message, "", message.body, "text")


class Terminal(Channel):
    takes_charts = False

    def _send(self, message: Message) -> str | None:
        title, body = printable(message.title), printable(message.body)
        if sys.stdout.isatty():
            title, body = f"\x1b[1m{_wrapped(title)}\x1b[0m", _wrapped(body)
        sys.stdout.write(f"{title}\n{body}\n\n")
        sys.stdout.flush()
        return None


def open_channel(settings: ChannelSettings) -> Channel:
    """Raises UsageError, which never quotes the URL, if the channel cannot work."""
    url = settings.read_url()
    if settings.is_terminal:
        return Terminal(settings, url)
    urls.remember_secrets(url)
    urls.exempt_this_machine_from_proxies()
    if url.lower().startswith("mailto"):
        urls.check_mail_url(url)
    plugin = None if "\n" in url else _instantiate(url)
    if plugin is None:
        raise UsageError(
            "the URL is neither a whole Slack webhook (https://hooks.slack.com/…) "
            "nor an apprise URL such as mailtos://… or json://…"
        )
    if plugin.service_name == "E-Mail" and not plugin.targets:
        raise UsageError("the mail URL has no valid recipient; add ?to=ADDRESS")
    return {"Slack": Slack, "E-Mail": Mail}.get(str(plugin.service_name), Channel)(settings, url)


def _instantiate(url: str) -> Any:
    """A fresh plugin for every send: a used one throttles by local time, even across DST."""
    # With no service timeout apprise sends in our thread, not in a pool that hung sends can fill.
    asset = AppriseAsset(app_id=APP_NAME, app_desc=APP_NAME, service_timeout=0)
    return Apprise.instantiate(url, asset=asset)


def _notify(plugin: Any, message: Message, title: str, body: str, body_format: str) -> str | None:
    sender = Apprise(asset=plugin.asset)
    sender.add(plugin)
    chart = message.chart and AttachMemory(message.chart, name=_CHART_NAME, mimetype="image/png")
    with sender.notify(
        body=body,
        title=title,
        notify_type=_type_of(message),
        body_format=body_format,
        attach=chart or None,
        log_level=logging.DEBUG,
    ) as result:
        if result:
            return None
        entries = list(result.logs())
    if any(entry.level == "INFO" and entry.message.startswith("Sent ") for entry in entries):
        return f"only part of it arrived: {_explain(entries)}"
    raise SendFailed(_explain(entries))


def blames_the_text(error: str | None) -> bool:
    """Whether a failure's status says that the channel works, but not for this message."""
    return bool(re.search(r"error=(400|413|422)|\(55[0-4]\)", error or ""))


def _explain(entries: list[Any]) -> str:
    """apprise's last complaint. Of its debug lines, which hold secrets, only known words."""
    complaints = [e.message for e in entries if e.level in ("WARNING", "ERROR")]
    said = re.sub(r"\S+://\S+", "the channel", complaints[-1]) if complaints else "it was refused"
    details = " ".join(e.message for e in entries if e.message.startswith("Socket Exception"))
    cause = _NETWORK_CAUSE.search(details)
    return one_line(said, 160).rstrip(".") + (f" ({cause[0]})" if cause else "")


def _wrapped(text: str) -> str:
    """Between words only, so that links stay whole."""
    columns = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(columns, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        line if line.startswith("Next:") else wrapper.fill(line) for line in text.split("\n")
    )


def _type_of(message: Message) -> str:
    return "success" if message.is_good_news else _TYPES[message.severity]


def _slack_mention(written: str) -> str:
    found = _SLACK_MENTION.fullmatch(written.strip())
    if not found:
        raise UsageError(
            'mention takes Slack member ids ("U012AB3CD"), group ids, "channel" or "here"; '
            "Slack does not notify people by name"
        )
    member, group, everyone = found.groups()
    return (
        f"<@{member}>" if member else f"<!subteam^{group}>" if group else f"<!{everyone.lower()}>"
    )


@cache
def _mail_template() -> Template:
    loader = PackageLoader("watcher.notify")
    return Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("mail.html")
