"""The routes that watching needs."""

import copy
import os
import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

from watcher.config import Poll
from watcher.model import Details, ExternalEval, Growths, History, LogEntry, Marks, Run, RunInfo
from watcher.sources import values
from watcher.sources.castform import payloads
from watcher.sources.castform.credentials import Tokens
from watcher.sources.castform.growth import read_scalars
from watcher.sources.castform.profile import find_profile
from watcher.sources.errors import (
    AuthFailed,
    Forbidden,
    NotFound,
    SourceError,
    TimedOut,
    Unreachable,
)
from watcher.sources.http import Transport, parse_json

_MOST_EXTERNAL_EVALS = 20
# Parsed JSON is ten times the size of its text, and the parser holds the interpreter anyway.
_one_parse_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Scalars:
    """Every mode's reply. `history` is None when it is byte for byte the one already known."""

    digest: int
    history: History | None  # without the series that have only grown since their marks
    growths: Growths | None = None
    error: SourceError | None = None  # from a mode that is missing here


class Client:
    """Safe to share between threads."""

    def __init__(self, poll: Poll, environ: Mapping[str, str] = os.environ) -> None:
        self.profile = find_profile(environ)
        self._runs_url = f"{self.profile.url('platform_url')}/v1/train/runs"
        self._transport = Transport(poll.max_reply_size, poll.max_requests_per_second)
        self.tokens = Tokens(self.profile, environ, self._transport)
        self._deadline: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()

    def within(self, seconds: float) -> Self:
        """This client in a hurry: its requests go first, and give up when the time is over."""
        hurried = copy.copy(self)
        hurried._deadline = time.monotonic() + seconds
        return hurried

    def list_runs(self) -> list[RunInfo]:
        self.tokens.credential()  # unlike a public run, the list always needs one
        return payloads.run_list(parse_json(self.request("GET", self._runs_url)))

    def run_info(self, run_id: str, *, with_launch_args: bool = False) -> RunInfo:
        params = {"includeConfig": "true"} if with_launch_args else {}
        return payloads.run_info(self.get(run_id, "", **params))

    def details(self, run_id: str) -> Details:
        return payloads.details(self.get(run_id, "/details"))

    def scalars(
        self,
        run_id: str,
        details: Details,
        known_digest: int | None = None,
        marks: Marks | None = None,
    ) -> Scalars:
        """One mode's failure does not cost us the others."""
        bodies, failure = {}, None
        for mode in details.modes:
            try:
                bodies[mode] = self._read(run_id, "/scalars", {"mode": mode})
            except SourceError as error:
                failure = error
        digest = 0
        for mode, body in bodies.items():
            digest = zlib.crc32(body, zlib.crc32(mode.encode(), digest))
        if digest == known_digest:
            return Scalars(digest, None, error=failure)
        history, growths = {}, {}
        with _one_parse_at_a_time:
            for mode in list(bodies):
                try:
                    history[mode], growths[mode] = read_scalars(
                        bodies.pop(mode), (marks or {}).get(mode, {}), details.latest_step
                    )
                except SourceError as error:
                    failure = error
        return Scalars(digest, history, growths, failure)

    def logs(self, run_id: str, rollout_id: str | None = None) -> list[LogEntry]:
        params = {"rolloutId": rollout_id} if rollout_id else {}
        return payloads.log_entries(self.get(run_id, "/environment-logs", **params))

    def external_evals(self, run_id: str) -> list[ExternalEval]:
        found = []
        rows = values.rows(self.get(run_id, "/external-eval"), "external evals", "evals")
        for row in rows[:_MOST_EXTERNAL_EVALS]:
            if eval_id := values.line(row.get("id")):
                names = (values.line(row.get(key), 60) for key in ("model", "modelName", "name"))
                name = next(filter(None, names), eval_id)
                found.append(ExternalEval(eval_id, name, self._external_average(run_id, eval_id)))
        return found

    def _external_average(self, run_id: str, eval_id: str) -> float | None:
        route = "/rollouts/mode-average"
        try:
            reply = self.get(run_id, route, mode="external-eval", externalEvalId=eval_id)
            return values.finite(values.table(reply, "an average").get("avg"))
        except SourceError:
            return None

    def cancel(self, run_id: str) -> str:
        """Asks the platform to stop the run, and returns what it said."""
        body = self.request("POST", self._run_url(run_id, "/cancel"))
        reply = values.table(parse_json(body), "a confirmation")
        message = values.line(reply.get("message")) or "no message"
        if reply.get("success") is False:
            raise Forbidden(f"the platform declined: {message}")
        return message

    def new_run(self, info: RunInfo) -> Run:
        """The run as it is at first sight."""
        return Run(info.id, self.profile.source, url=self.profile.run_page(info.id)).with_info(info)

    def get(self, run_id: str, route: str, **params: str | int) -> Any:
        """The JSON at one of a run's routes."""
        return parse_json(self._read(run_id, route, params))

    def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, str | int] | None = None,
        payload: object = None,
    ) -> bytes:
        """`url` must come from the profile, because it is sent the token."""

        def send(token: str | None) -> bytes:
            return self._transport.request(
                method, url, token, params=params or None, payload=payload, deadline=self._deadline
            )

        try:
            credential = self.tokens.credential()
        except AuthFailed as no_credential:
            try:
                return send(None)  # public runs can be read without one
            except (AuthFailed, Forbidden, NotFound):
                raise no_credential from None
        token = self.tokens.bearer(credential)
        try:
            return send(token)
        except AuthFailed as error:
            if not self.tokens.discard(token):
                raise AuthFailed(f"{credential.origin} was rejected ({error})", 401) from None
        return send(self.tokens.bearer(credential))

    def _read(self, run_id: str, route: str, params: Mapping[str, str | int]) -> bytes:
        """Tries twice, or a poll of several requests would rarely get through a flaky link."""
        url = self._run_url(run_id, route)
        try:
            return self.request("GET", url, params=params)
        except Unreachable as error:
            if isinstance(error, TimedOut) or error.status == 429 or error.retry_after:
                raise
        return self.request("GET", url, params=params)

    def _run_url(self, run_id: str, route: str) -> str:
        if not run_id.strip(".") or not run_id.isprintable():  # "" and ".." name other routes
            raise NotFound("that is not a run id")
        return f"{self._runs_url}/{quote(run_id, safe='')}{route}"
