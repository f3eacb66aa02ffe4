"""The loops that the daemon is compared with: `loops.py floor|sdk SWEEPS` prints CPU a sweep.

The official client's interpreter runs this too, so it imports nothing of the project's.
"""

import os
import sys
import time
from collections.abc import Callable
from importlib import import_module

import httpx


def floor() -> Callable[[], None]:
    """The least that the protocol allows. It stores nothing and judges nothing."""
    from pydantic_core import from_json  # the fastest parser at hand, for the lowest floor

    runs = f"{os.environ['CASTFORM_PLATFORM_URL']}/v1/train/runs"
    http = httpx.Client(headers={"Authorization": f"Bearer {os.environ['CASTFORM_API_KEY']}"})
    steps: dict[str, int] = {}

    def sweep() -> None:
        for run in from_json(http.get(runs).content):
            details = from_json(http.get(f"{runs}/{run['id']}/details").content)
            if details["latestStep"] != steps.get(run["id"], details["latestStep"]):
                for mode in details["modes"]:
                    reply = http.get(f"{runs}/{run['id']}/scalars", params={"mode": mode})
                    from_json(reply.content)
            steps[run["id"]] = details["latestStep"]

    return sweep


def sdk() -> Callable[[], None]:
    """The obvious loop on the official SDK, which fetches every history every time."""
    client = import_module("castform.platform").TrainerClient()

    def sweep() -> None:
        for run in client.list_runs():
            for mode in client.get_run_details(run["id"])["modes"]:
                client.get_run_scalars(run["id"], mode)

    return sweep


if __name__ == "__main__":
    one_sweep, sweeps = {"floor": floor, "sdk": sdk}[sys.argv[1]](), int(sys.argv[2])
    one_sweep()
    began = time.process_time()
    for _ in range(sweeps):
        one_sweep()
    print((time.process_time() - began) / sweeps)
