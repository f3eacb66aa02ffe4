"""The arguments that a run was launched with, flattened and fit to be shown."""

from watcher.sources.castform.client import Client
from watcher.sources.values import flat_arguments


def launch_args(client: Client, run_id: str) -> dict[str, object]:
    return flat_arguments(client.run_info(run_id, with_launch_args=True).launch_args)
