"""What a running process has used, as Linux accounts for it."""

import ctypes
import re
import resource
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    cpu: float  # seconds, user and system, of all threads
    resident: float  # MB
    peak_resident: float
    written: int  # bytes, to files


def usage_of(pid: int) -> Usage:
    process = Path("/proc", str(pid))
    text = (process / "status").read_text() + (process / "io").read_text()
    fields = {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", text, re.M)}
    return Usage(
        cpu=_cpu_of(pid),
        resident=fields["VmRSS"] * 1024 / 1e6,
        peak_resident=fields["VmHWM"] * 1024 / 1e6,
        written=fields["wchar"],
    )


def cpu_of_children() -> float:
    """Of those that have ended."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _cpu_of(pid: int) -> float:
    """By the process's own clock, since /proc counts in hundredths of a second."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)
