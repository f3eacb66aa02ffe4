"""An SMTP server on loopback that keeps what it is sent."""

import email
import email.policy
import html
import re
import time
from typing import Self

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import Envelope

from benchmarks.trainer.tools import free_port
from benchmarks.webhook import Receipt


class Inbox:
    def __init__(self) -> None:
        port = free_port()
        self.receipts: list[Receipt] = []
        self.url = f"mailto://127.0.0.1:{port}?from=watcher@example.test&to=me@example.test"
        self._controller = Controller(
            self, "127.0.0.1", port, ready_timeout=60, server_hostname="localhost"
        )

    def __enter__(self) -> Self:
        self._controller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._controller.stop()

    async def handle_DATA(self, _server: object, _session: object, envelope: Envelope) -> str:
        mail = email.message_from_bytes(
            envelope.original_content or b"", policy=email.policy.default
        )
        page = mail.get_body(("html",))
        text = html.unescape(re.sub(r"<[^>]*>", "", page.get_content())) if page else ""
        self.receipts.append(Receipt(time.monotonic(), str(mail["Subject"]), text))
        return "250 OK"
