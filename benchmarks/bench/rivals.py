"""CPU a sweep for the other ways to watch a fleet, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks.bench.fleet import Fleet, Shape
from benchmarks.bench.usage import cpu_of_children
from benchmarks.installation import Installation

_LOOPS = Path(__file__).with_name("loops.py")
_CLI_SAMPLE = 4  # runs
_SHELL_LOOP = """
for run; do
    "$0" runs status "$run"
    "$0" runs scalars "$run" --mode train --json
    "$0" runs scalars "$run" --mode eval --json
done > /dev/null
"""


def floor_cpu(runs: int, shape: Shape) -> float:
    return float(_against(Fleet(runs, shape), sys.executable, "-P", _LOOPS, "floor", "10"))


def sdk_cpu(runs: int, shape: Shape, official: Path) -> float:
    return float(_against(Fleet(runs, shape), official / "bin/python", "-P", _LOOPS, "sdk", "2"))


def cli_cpu(runs: int, shape: Shape, official: Path) -> float:
    """Scaled up from a sample, since every run costs the same three processes."""
    sample, before = Fleet(_CLI_SAMPLE, shape), cpu_of_children()
    _against(sample, "sh", "-ec", _SHELL_LOOP, official / "bin/castform", *sample.runs)
    return (cpu_of_children() - before) * runs / _CLI_SAMPLE


def _against(fleet: Fleet, *command: str | Path) -> bytes:
    fleet.is_moving = True
    with fleet, Installation(fleet.platform.environ, {}) as scratch:
        return subprocess.check_output(command, env=scratch.environ, timeout=600)
