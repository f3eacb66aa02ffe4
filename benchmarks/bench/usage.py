"""What a running process has used, as Linux accounts for it."""

import os
import re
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
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    text = (process / "status").read_text() + (process / "io").read_text()
    fields = {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", text, re.M)}
    return Usage(
        cpu=(int(user) + int(system)) / os.sysconf("SC_CLK_TCK"),
        resident=fields["VmRSS"] * 1024 / 1e6,
        peak_resident=fields["VmHWM"] * 1024 / 1e6,
        written=fields["wchar"],
    )
