"""Warnings and errors, which go to stderr: as text, or for a script that asked for JSON."""

import json
import sys

from watcher.text import printable


class Remarks:
    """Under `--json` warnings wait for the command's end, so that an error can carry them.

    A failed command's stderr is then one JSON object, and nothing else.
    """

    def __init__(self) -> None:
        self.as_json = False
        self._held: list[str] | None = None

    def begin(self, as_json: bool) -> None:
        self.as_json = as_json
        self._held = [] if as_json and not (sys.stderr and sys.stderr.isatty()) else None

    def warn(self, text: str) -> None:
        if self._held is None:
            from rich.console import Console  # slow to import, and `--help` does without it
            from rich.text import Text

            Console(stderr=True).print(Text(printable(text), "yellow"), soft_wrap=True)
        else:
            self._held.append(printable(text))

    def release(self) -> None:
        """Prints the warnings that wait, and later ones at once, as a command that blocks must."""
        held, self._held = self._held or [], None
        for text in held:
            self.warn(text)

    def fail(self, message: str, exit_code: int) -> int:
        """Prints the error that ends the command, and returns its exit code."""
        if self.as_json:
            warnings, self._held = self._held or [], None
            error = {"error": printable(message), "exit_code": exit_code, "warnings": warnings}
            print(json.dumps(error), file=sys.stderr)
        else:
            print(f"Error: {printable(message)}", file=sys.stderr)
        return exit_code


remarks = Remarks()
