"""`python -m benchmarks.soak --kills N [--jobs J] [--seed S]`. Exits 1 if a promise was broken."""

import argparse
import math
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice

from benchmarks.soak.first_start import kill_first_start
from benchmarks.soak.kill_loop import KillLoop

_KILLS: dict[str, Callable[[KillLoop], None]] = {
    "at random": KillLoop.kill_at_random,
    "mid-send": KillLoop.kill_mid_send,
    "mid-send to the chat": partial(KillLoop.kill_mid_send, to_chat=True),
    "mid-write": KillLoop.kill_mid_write,
    "starting": KillLoop.kill_while_starting,
    "reloading": KillLoop.kill_while_reloading,
    "after an edit": KillLoop.kill_after_edit,
    "after a rename": KillLoop.kill_after_rename,
    "after a broken edit": KillLoop.kill_after_broken_edit,
}
_FIRST_START = "first start"
_MIX = (*_KILLS, _FIRST_START, "at random", "mid-send", "mid-write", "at random", "starting")
_MOST_KILLS_EACH = 50  # runs pile up in an installation, and each life costs more than the last
_MOST_PROBLEMS_SHOWN = 30

_Tables = dict[str, Counter[str]]  # by heading


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak")
    parser.add_argument("--kills", type=int, default=100, help="in all")
    parser.add_argument("--jobs", type=int, default=1, help="installations at a time")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not 1 <= options.jobs <= options.kills:
        parser.error("--jobs must be at least 1, and --kills at least --jobs")

    began, moments = time.monotonic(), cycle(_MIX)
    count = max(options.jobs, math.ceil(options.kills / _MOST_KILLS_EACH))
    shares = [list(islice(moments, (options.kills + n) // count)) for n in range(count)]
    seeds = [f"{options.seed}/{n}" for n in range(count)]
    tables: _Tables = defaultdict(Counter)
    problems = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for counted, found in pool.map(_soak, seeds, shares):
            problems += found
            for heading, counts in counted.items():
                tables[heading].update(counts)

    took = time.monotonic() - began
    print(f"{tables['Kills'].total():,} kills with seed {options.seed}, in {took:.0f} s")
    for heading, counts in tables.items():
        print(f"\n{heading}")
        for name, count in sorted(counts.items()):
            print(f"{count:>8,}  {name}")
    print(f"\n{len(problems)} problems", *problems[:_MOST_PROBLEMS_SHOWN], sep="\n")
    return 1 if problems else 0


def _soak(seed: str, moments: list[str]) -> tuple[_Tables, list[str]]:
    """One installation, from its first start to its audit."""
    chance = random.Random(seed)
    chance.shuffle(moments)
    kills, figures = Counter[str](), Counter[str]()
    with ExitStack() as resources:
        loop = KillLoop(seed, resources)
        try:
            for moment in moments:
                kills[_kill(moment, loop, chance)] += 1
            figures = loop.settle()
        except (TimeoutError, ChildProcessError) as error:
            loop.problems.append(f"Gave up after {kills.total()} kills. {error}")
        if loop.problems:
            print(f"The files of a failed installation are in {loop.scene.keep_evidence()}")
        return {"Kills": kills, **loop.scene.counts, "Audit": figures}, loop.problems


def _kill(moment: str, loop: KillLoop, chance: random.Random) -> str:
    """Returns where the kill landed."""
    if moment == _FIRST_START:
        moment, problems = kill_first_start(chance)
        loop.problems += problems
    else:
        _KILLS[moment](loop)
    return moment


if __name__ == "__main__":
    sys.exit(main())
