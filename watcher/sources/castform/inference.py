"""Asking the inference service for a checkpoint. Each answer costs credits."""

from collections.abc import Mapping

from watcher.model import CheckpointState
from watcher.sources import values
from watcher.sources.castform.client import Client
from watcher.sources.errors import BadReply, SourceError
from watcher.sources.http import parse_json
from watcher.text import one_line

_LOADING = "model_unavailable"
_UNKNOWN_MODEL = "model_not_found"


def base_model(launch_args: Mapping[str, object]) -> str | None:
    return values.line(launch_args.get("model"))


def checkpoint_name(base: str, run_id: str, step: int | None) -> str:
    """Without a step, the latest. "Qwen/Qwen3.5-4B" is spelled "qwen3.5-4b" here."""
    return f"ft:{base.rpartition('/')[2].lower()}:{run_id}:{'latest' if step is None else step}"


def is_checkpoint_name(name: str) -> bool:
    return name.startswith("ft:")


def probe(client: Client, model: str) -> tuple[CheckpointState, str | None]:
    """Asks for one token. Returns how that went, and the service's reason if it declined.

    A failure that says nothing about the checkpoint, such as a rejected login, is raised.
    """
    url = f"{client.profile.url('llm_url')}/chat/completions"
    request = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    try:
        reply = values.table(parse_json(client.request("POST", url, payload=request)), "a token")
        if not reply.get("choices"):
            raise BadReply(one_line(str(reply.get("error") or "the reply holds no token")))
    except SourceError as error:
        said = str(error)
        if _LOADING in said or error.status in (502, 503, 504):
            return CheckpointState.NOT_YET, said
        about_model = error.status in (400, 422) and "model" in said.lower()
        if _UNKNOWN_MODEL in said or about_model or error.status in (404, 410):
            return CheckpointState.NOT_AVAILABLE, said
        raise
    return CheckpointState.SERVED, None
