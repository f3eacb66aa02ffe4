"""Self-contained web pages: no script, and nothing loaded from anywhere."""

import os
import tempfile
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from watcher.errors import WatcherError
from watcher.text import number


def render(template: str, **values: object) -> str:
    """`template` is a file under templates/ that extends page.html."""
    environment = Environment(
        loader=PackageLoader("watcher.diagnosis"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value: "–" if value is None else number(value)
    return environment.get_template(template).render(values)


def save_privately(page: str, prefix: str) -> Path:
    """In a new temporary file that only its owner can read: transcripts hold private data."""
    try:
        descriptor, name = tempfile.mkstemp(".html", f"watcher-{prefix}-")
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(page)
    except OSError as error:
        raise WatcherError(f"Cannot write the page: {error.strerror}.") from None
    return Path(name)
