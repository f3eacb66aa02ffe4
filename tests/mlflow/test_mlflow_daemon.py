import time

import pytest
from tracking_server import TrackingServer

from tests.support import Rig


@pytest.fixture
def server():
    with TrackingServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def watching(server, store, webhook):
    rig = Rig(store, webhook)
    rig.restart(sources=[{"kind": "mlflow", "url": server.url}], rules={"stall_after": "5m"})
    return rig


def live_run(server, steps):
    run = server.start_run()
    run.info["start_time"] = int(time.time() * 1000)
    for step in steps:
        run.log(step, loss=3 - step / 100)
    return run


def test_a_killed_run_is_not_fetched_at_every_poll_for_ever(server, watching):
    live_run(server, range(1, 4))
    watching.poll(10)
    assert watching.kinds == ["no_progress"]
    server.requests.clear()
    watching.poll(8)
    assert {route for route, _ in server.requests} == {"experiments/search", "runs/search"}


def test_a_resumed_run_that_is_behind_its_old_step_has_not_stalled(server, watching):
    run = live_run(server, range(1, 30))
    watching.poll()
    for step in range(5, 17):
        run.log(step, loss=2.9 - step / 100)
        watching.poll()
    assert watching.kinds == []
