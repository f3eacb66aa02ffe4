"""`python -m benchmarks.soak --kills N [--seed S]`. Exits 1 if a promise was broken."""

import argparse
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice

from benchmarks.soak.first_start import kill_first_start
from benchmarks.soak.kill_loop import KillLoop

_MIX = ("at random", "mid-send", "first start", "at random", "mid-send", "at random", "starting")
_MOST_PROBLEMS_SHOWN = 30


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.kills < 1:
        parser.error("--kills must be at least 1")

    began, chance = time.monotonic(), random.Random(options.seed)
    moments = list(islice(cycle(_MIX), options.kills))
    chance.shuffle(moments)
    with ExitStack() as resources:
        loop = KillLoop(options.seed, resources)
        kills = Counter(_kill(moment, loop, chance) for moment in moments)
        figures = loop.settle()
        if loop.problems:
            print(f"The database and the log are kept in {loop.keep_evidence()}")

    print(f"{kills.total()} kills with seed {options.seed}, in {time.monotonic() - began:.0f} s")
    for heading, counts in {"Kills": kills, **loop.faults, "Audit": figures}.items():
        print(f"\n{heading}")
        for name, count in sorted(counts.items()):
            print(f"{count:>8,}  {name}")
    print(f"\n{len(loop.problems)} problems", *loop.problems[:_MOST_PROBLEMS_SHOWN], sep="\n")
    return 1 if loop.problems else 0


def _kill(moment: str, loop: KillLoop, chance: random.Random) -> str:
    """Returns where the kill landed."""
    match moment:
        case "first start":
            moment, problems = kill_first_start(chance)
            loop.problems += problems
        case "starting":
            loop.kill_while_starting()
        case "mid-send":
            loop.kill_mid_send()
        case _:
            loop.kill_at_random()
    return moment


if __name__ == "__main__":
    sys.exit(main())
