"""A stand-in for Castform on loopback, for the demo, the tests and the benchmarks."""

from watcher.demo.platform.account import Platform
from watcher.demo.platform.runs import HostedExample, HostedExternalEval, HostedRollout, HostedRun
from watcher.demo.platform.sample_rollouts import add_rollouts
from watcher.demo.platform.server import Reply, Request

__all__ = [
    "HostedExample",
    "HostedExternalEval",
    "HostedRollout",
    "HostedRun",
    "Platform",
    "Reply",
    "Request",
    "add_rollouts",
]
