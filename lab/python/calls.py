"""The Python package against its peers, in bursts. It needs them installed: scripts/compare does that."""

import gc
import random
import statistics
import subprocess
import sys
import time
import timeit

import flakegen
import snowflake
import sonyflake_turbo
import uuid_utils

# Few enough to stay inside one tick of each format, so that no side waits.
BURST = 1_000
ROUNDS = 301
PROCESSES = 7

SIDES = {
    "flakegen's `next_id()`": "ours.next_id()",
    "snowflake-id's `next()`": "next(pure)",
    "sonyflake-turbo's `next()`": "next(turbo)",
    "`uuid_utils.uuid7()`": "uuid7()",
    "an empty native call": "empty()",
}


def one_process() -> None:
    names = {
        "ours": flakegen.Generator(worker=1),
        "pure": snowflake.SnowflakeGenerator(1),
        "turbo": sonyflake_turbo.SonyFlake(*range(256)),
        "uuid7": uuid_utils.uuid7,
        "empty": gc.isenabled,
    }
    for call in list(SIDES.values())[:-1]:
        assert len({eval(call, names) for _ in range(BURST)}) == BURST
    timers = [timeit.Timer(call, globals=names) for call in SIDES.values()]
    samples: list[list[float]] = [[] for _ in timers]
    for _ in range(ROUNDS):
        for side in random.sample(range(len(timers)), len(timers)):
            until = time.perf_counter() + 0.001
            while time.perf_counter() < until:
                pass
            samples[side].append(timers[side].timeit(BURST) / BURST * 1e9)
    print(*map(statistics.median, samples))


def report() -> None:
    printed = [subprocess.check_output([sys.executable, __file__, "one"]) for _ in range(PROCESSES)]
    runs = [[float(word) for word in line.split()] for line in printed]
    print("| call | ns | our speed over it |\n| --- | --: | --: |")
    for side, name in enumerate(SIDES):
        ratios = [run[side] / run[0] for run in runs]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if side else ""
        print(f"| {name} | {statistics.median(run[side] for run in runs):.0f} | {spread} |")


if sys.argv[1:]:
    one_process()
else:
    report()
