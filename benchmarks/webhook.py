"""A json:// channel on loopback that keeps what it is sent."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from watcher.demo.platform.server import Reply, Request, Server

_STAMP = re.compile(r"(?:^|·  )#(\d+), [^\n]*\Z", re.MULTILINE)


@dataclass
class Receipt:
    at: float  # on the monotonic clock
    title: str
    body: str
    shown: bool = True  # a reader would have seen it
    acknowledged: bool = True  # and the sender was told so

    def headlines(self) -> dict[int, str]:
        """By alert id. A message of several alerts heads each one's section with its title."""
        stamped = [(part, _STAMP.search(part)) for part in self.body.split("\n\n")]
        sections = {int(stamp[1]): part for part, stamp in stamped if stamp}
        if len(sections) == 1:
            return dict.fromkeys(sections, self.title)
        return {alert_id: part.partition("\n")[0] for alert_id, part in sections.items()}


class Webhook:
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
        receipt = Receipt(time.monotonic(), message["title"], message["message"])
        self.receipts.append(receipt)
        return self._answer(receipt)
