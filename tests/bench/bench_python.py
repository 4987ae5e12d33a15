"""
One busy Python process at 99 Hz, under Tally and under `py-spy record --nonblocking` in turn.

The process times the gaps in its own work, so its slowdown is the time that a profiler adds to
those. That is measured with the profiler on another CPU, and on the same one, as on a full host.
"""

import contextlib
import os
import signal
import statistics
import subprocess
import time

from footprint import cpu_seconds
from harness import AGENT, conda

SETTLE_SECONDS = 2
TURNS = 7
# For each line of input it works for a second, 30 calls deep, and prints the share that it lost.
PROGRAM = """
import sys, time
def share_lost(depth):
    if depth:
        return share_lost(depth - 1)
    start = last = time.perf_counter_ns()
    lost = 0
    while last - start < 1e9:
        now = time.perf_counter_ns()
        lost += now - last if now - last > 2000 else 0
        last = now
    return lost / (last - start)
for line in sys.stdin:
    print(share_lost(30), flush=True)
"""


def share_lost(target, turns):
    target.stdin.write(b"\n" * turns)
    return statistics.median(float(target.stdout.readline()) for _ in range(turns))


@contextlib.contextmanager
def profiling(command, cpu):
    words = [str(word) for word in ["taskset", "-c", cpu, *command]]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as profiler:
        try:
            yield profiler.pid
            assert profiler.poll() is None, f"{command[0]} ended early"
        finally:
            profiler.send_signal(signal.SIGINT)


def measure(target, command, cpu, turns):
    """The profiler's share of a core, and the target's slowdown, in per cent."""
    before = share_lost(target, 3)
    with profiling([*command, "-p", target.pid], cpu) as pid:
        share_lost(target, SETTLE_SECONDS)
        start, used = time.monotonic(), cpu_seconds(pid)
        during = share_lost(target, turns)
        cost = (cpu_seconds(pid) - used) / (time.monotonic() - start)
    return 100 * cost, 100 * max(during - before, 0)


def run(bench):
    spy = conda.install("py-spy", "py-spy") / "bin" / "py-spy"
    commands = [
        [AGENT, "record", "-F", 99, "-o", bench.scratch / "run.tally"],
        [spy, "record", "--nonblocking", "-r", 99, "-f", "raw", "-o", bench.scratch / "spy"],
    ]
    own, other, *_ = os.sched_getaffinity(0)
    program = ["taskset", "-c", str(own), "/usr/bin/python3", "-c", PROGRAM]
    turns = max(1, round(TURNS * bench.scale))
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as it:
        for place, cpu in {"another CPU": other, "the same CPU": own}.items():
            runs = [[measure(it, c, cpu, turns) for c in commands] for _ in range(bench.repeats)]
            for index, what in enumerate(["The profiler's CPU", "Python's slowdown"]):
                both = ([pair[index] for pair in tool] for tool in zip(*runs, strict=True))
                bench.row(f"{what}, from {place}", "%", *both, "py-spy", ratio_at_most=1)
