"""The section on an MLflow server, with a stand-in whose runs stand still."""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from benchmarks.bench.rows import Row
from benchmarks.bench.watch import NO_CAP, daemon_on
from benchmarks.waiting import wait_until

_RUNS, _STEPS = 200, 10
_SWEEPS = 35  # enough for anything that comes round slowly
_LISTS = ("experiments/search", "runs/search")


def idle() -> Iterator[Row]:
    """Requests in a sweep of an MLflow server on which nothing moved: 200 live runs"""
    polling = {"poll__status_every": "1s", "poll__progress_every": "1s"}
    with _Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = {"kind": "mlflow", "url": f"http://127.0.0.1:{server.server_port}"}
        with daemon_on(source, poll__max_requests_per_second=NO_CAP, **polling) as daemon:
            daemon.await_points(_RUNS * _STEPS)
            before = server.requests.copy()
            wait_until(lambda: (server.requests - before)[_LISTS[0]] >= _SWEEPS, "the sweeps")
            made = server.requests - before
        server.shutdown()
    sweeps = made[_LISTS[0]]
    yield Row("for the list", sum(made.pop(route) for route in _LISTS) / sweeps)
    yield Row("for single runs", made.total() / sweeps, at_most=0)


class _Server(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: Counter[str] = Counter()
        now = int(1000 * time.time())
        self.points = [
            {"key": "loss", "value": 1 / step, "step": step, "timestamp": now}
            for step in range(1, _STEPS + 1)
        ]
        about = {"experiment_id": "0", "status": "RUNNING", "start_time": now}
        self.runs = {
            run_id: {"info": about | {"run_id": run_id}, "data": {"metrics": self.points[-1:]}}
            for run_id in (f"{number:032x}" for number in range(_RUNS))
        }

    def answer(self, route: str, asked: str) -> object:
        self.requests[route] += 1
        match route:
            case "experiments/search":
                return {"experiments": [{"experiment_id": "0", "name": "Default"}]}
            case "runs/search":
                return {} if "end_time" in asked else {"runs": list(self.runs.values())}
            case "runs/get":
                return {"run": self.runs[asked.removeprefix("run_id=")]}
        return {"metrics": self.points}


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = url.path.removeprefix("/api/2.0/mlflow/")
        reply = self.server.answer(route, sent.decode() or url.query)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass
