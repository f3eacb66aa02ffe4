"""How the platform and the channels misbehave: now and then, and in spells."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence

from benchmarks.webhook import Receipt
from watcher.demo.platform import Platform, Reply, Request

_SPELL = 2.0  # seconds
_BAD_SPELLS, _STRAY_FAULTS = 0.2, 0.1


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
