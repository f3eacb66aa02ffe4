"""The config file, and what its user does to it."""

import json
import random
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.soak.world import CHAT_RUNS, OTHER_RUNS
from benchmarks.webhook import Chat

CHAT = "chat"  # its names are chat-0, chat-1 and so on
_MISTAKES = ("", "[poll\n", "no_such_key = 1\n", '[poll]\nstatus_every = "soon"\n')


class Config:
    def __init__(self, file: Path, folder: Path, urls: Mapping[str, str], chat: Chat) -> None:
        self._file, self._folder, self._urls, self._chat = file, folder, urls, chat
        self.edits: Counter[str] = Counter()
        self.mend()

    @property
    def chat_name(self) -> str:
        return f"{CHAT}-{self.edits['renamed channel']}"

    @property
    def mistakes(self) -> int:
        return self.edits["broken"]

    def rename_chat(self) -> None:
        self._edit("renamed channel")

    def change_polling(self) -> None:
        """The daemon replaces its pollers for this, and opens its sources anew."""
        self._edit("changed polling")

    def change_filters(self) -> None:
        """The daemon's couriers live on through this, each with a new queue."""
        self._edit("changed filters")

    def spoil(self, chance: random.Random) -> None:
        self.edits["broken"] += 1
        self._save(chance.choice(_MISTAKES))

    def mend(self) -> None:
        poll = {
            "status_every": "1s",
            "progress_every": "1s",
            "max_requests_per_second": 500 + self.edits["changed polling"],
        }
        unused = f"nothing-{self.edits['changed filters']}"
        channels = [(name, url, OTHER_RUNS) for name, url in self._urls.items()]
        # The name is the token too, so that a receipt shows under which name it was sent.
        channels.append((self.chat_name, self._chat.url_with(self.chat_name), CHAT_RUNS))
        self._save(
            _table("[poll]", **poll)
            + _table("[rules]", blind_after="2s")
            + _table("[[sources]]", kind="castform")
            + _table("[[sources]]", kind="folder", path=str(self._folder))
            + "".join(
                _table("[[channels]]", name=name, url=url, runs=[*runs, unused])
                for name, url, runs in channels
            )
        )

    def _edit(self, what: str) -> None:
        self.edits[what] += 1
        self.mend()

    def _save(self, text: str) -> None:
        draft = self._file.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self._file)


def _table(heading: str, **values: object) -> str:
    return f"{heading}\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in values.items())
