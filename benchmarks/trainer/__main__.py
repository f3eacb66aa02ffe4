"""`python -m benchmarks.trainer --tools VENV`. Exits 1 unless the right alerts arrive, once."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.trainer.trial import Trial


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trainer")
    parser.add_argument(
        "--tools", type=Path, required=True, help="a virtual environment with requirements.txt"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the processes are stopped

    began = time.monotonic()
    with ExitStack() as resources:
        trial = Trial(options.tools, resources)
        try:
            problems = trial.carry_out()
        except (TimeoutError, ChildProcessError) as error:
            problems = [str(error)]
        account = trial.account()
        for alert in account.alerts:
            print(f"{account.subject(alert).source:<8}{alert['title']}")
        if problems:
            kept = shutil.copytree(trial.folder, tempfile.mkdtemp(), dirs_exist_ok=True)
            print(f"\nThe logs, the outputs and the databases are kept in {kept}")
    print(f"\n{len(problems)} problems, in {time.monotonic() - began:.0f} s", *problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
