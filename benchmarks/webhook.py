"""Channels on loopback that keep what they are sent."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from watcher.demo.platform.server import Reply, Request, Server


@dataclass
class Receipt:
    at: float  # on the monotonic clock
    title: str
    body: str
    token: str | None = None
    shown: bool = True  # a reader would have seen it
    acknowledged: bool = True  # and the sender was told so


class Webhook:
    """A json:// channel."""

    def __init__(self, answer: Callable[[Receipt], Reply] = lambda _: Reply()) -> None:
        self.receipts: list[Receipt] = []
        self._answer = answer
        self._server = Server(0, self._receive)
        self.url = f"json://127.0.0.1:{self._server.server_port}/"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def _receive(self, request: Request) -> Reply:
        try:
            message = json.loads(request.body)
        except ValueError:  # the sender died between the headers and the body
            return Reply(400)
        receipt = self._read(message)
        self.receipts.append(receipt)
        return self._answer(receipt)

    def _read(self, message: Any) -> Receipt:
        return Receipt(time.monotonic(), message["title"], message["message"])


class Chat(Webhook):
    """A misskey:// channel, since apprise knows it to take little and lets us choose its host."""

    LONGEST = 512  # characters

    def url_with(self, token: str) -> str:
        return f"misskey://{token}@127.0.0.1:{self._server.server_port}"

    def _read(self, message: Any) -> Receipt:
        title, _, body = message["text"].replace("\r", "").partition("\n")
        return Receipt(time.monotonic(), title, body, message["i"])
