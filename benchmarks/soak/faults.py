"""How the platform and the channels misbehave: now and then, and in spells."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence

from benchmarks.webhook import Chat, Receipt
from watcher.demo.platform import Platform, Reply, Request

_SPELL = 2.0  # seconds
_BAD_SPELLS, _STRAY_FAULTS = 0.2, 0.1
_CHAT_BURST, _CHAT_PER_SECOND = 2, 0.4


class Weather:
    """Says which fault, if any, a request meets."""

    def __init__(self, seed: str, faults: Sequence[str]) -> None:
        self._seed, self._faults = seed, faults
        self._chance = random.Random(seed)
        self._began = time.monotonic()
        self.is_calm = False
        self.met: Counter[str] = Counter()

    def fault(self) -> str | None:
        if self.is_calm:
            return None
        spell = random.Random(f"{self._seed}/{(time.monotonic() - self._began) // _SPELL}")
        for chance, odds in ((spell, _BAD_SPELLS), (self._chance, _STRAY_FAULTS)):
            if chance.random() < odds:
                fault = chance.choice(self._faults)
                self.met[fault] += 1
                return fault
        return None


class FaultyPlatform(Weather):
    def __init__(self, seed: str, platform: Platform) -> None:
        super().__init__(seed, ("5xx", "429", "HTML", "cut off", "dropped"))
        self._platform = platform

    def answer(self, request: Request) -> Reply | None:
        match self.fault():
            case "5xx":
                return Reply.error(self._chance.choice((500, 502, 503)), "Something broke")
            case "429":
                return Reply(429, headers={"Retry-After": "1"})
            case "HTML":
                return Reply(body=b"<html>Back soon</html>", headers={"Content-Type": "text/html"})
            case "cut off":
                whole = self._platform.answer(request).body
                assert isinstance(whole, bytes)
                # Half of them own up to their length, so that only the JSON shows the damage.
                length = self._chance.choice((len(whole), len(whole) // 2))
                return Reply(body=whole[: len(whole) // 2], headers={"Content-Length": str(length)})
            case "dropped":
                return Reply(drop=True)
        return None


class FaultyChannel(Weather):
    def __init__(self, seed: str, on_receipt: Callable[[Receipt], bool]) -> None:
        """`on_receipt` says whether it killed the sender."""
        super().__init__(seed, ("down", "429", "500", "slow", "answer lost"))
        self._on_receipt = on_receipt

    def answer(self, receipt: Receipt) -> Reply:
        if self._on_receipt(receipt):
            receipt.acknowledged = False
            return Reply(drop=True)
        fault = self.fault()
        if fault == "slow":
            time.sleep(self._chance.uniform(0.3, 1.5))
        if fault in (None, "slow"):
            return Reply()
        receipt.shown, receipt.acknowledged = fault == "answer lost", False
        return Reply(int(fault)) if fault.isdecimal() else Reply(drop=True)


class ThrottledChat(FaultyChannel):
    """It also refuses what is too long, and takes less a second than the watcher sends."""

    def __init__(self, seed: str, on_receipt: Callable[[Receipt], bool]) -> None:
        super().__init__(seed, on_receipt)
        self._allowance, self._asked_at = 0.0, 0.0

    def answer(self, receipt: Receipt) -> Reply:
        earned = (receipt.at - self._asked_at) * _CHAT_PER_SECOND
        self._allowance, self._asked_at = min(self._allowance + earned, _CHAT_BURST), receipt.at
        if len(receipt.title) + len(receipt.body) > Chat.LONGEST:
            return self._refuse(receipt, "too long", 413)
        if self._allowance < 1 and not self.is_calm:
            return self._refuse(receipt, "throttled", 429)
        self._allowance = max(0, self._allowance - 1)
        return super().answer(receipt)

    def _refuse(self, receipt: Receipt, fault: str, status: int) -> Reply:
        self.met[fault] += 1
        receipt.shown = receipt.acknowledged = False
        return Reply.error(status, fault)
