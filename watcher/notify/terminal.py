"""The channel that prints."""

import shutil
import sys
import textwrap

from watcher.notify.base import Channel
from watcher.notify.messages import Message
from watcher.text import printable


class Terminal(Channel):
    spacing = 0.0
    takes_charts = False

    def fits(self, message: Message) -> bool:
        return True

    def _send(self, message: Message) -> str | None:
        title, body = printable(message.title), printable(message.body)
        if sys.stdout.isatty():
            title, body = f"\x1b[1m{_wrapped(title)}\x1b[0m", _wrapped(body)
        sys.stdout.write(f"{title}\n{body}\n\n")
        sys.stdout.flush()
        return None


def _wrapped(text: str) -> str:
    """Between words only, so that links stay whole."""
    columns = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(columns, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        line if line.startswith("Next:") else wrapper.fill(line) for line in text.split("\n")
    )
