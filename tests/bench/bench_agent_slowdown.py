"""
What the agent takes, with its defaults, from programs that keep every CPU busy.

Timing a program with and without it cannot resolve 0.5%: a machine's speed drifts by more. So the
two ways in which it takes time are measured, and added. The programs time their own interruptions
in short turns, with the agent's events alternately on and off, and the median difference is the
kernel's part. The agent's CPU time is the rest. All of that is charged to the turns in which it
sampled, and its brief wakes count in both parts, so the sum errs high. It leaves out the time
that a program needs to warm its caches again.
"""

import contextlib
import ctypes
import fcntl
import os
import statistics
import subprocess
import time
from pathlib import Path

from footprint import cpu_seconds, running_agent
from harness import workloads

SETTLE_SECONDS = 3
TURN_SECONDS = 4 / 19  # whole periods, so that each turn has as many samples
PAIRS = 50
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401


def borrow_events(pid, stack):
    """Copies of the agent's perf descriptors."""
    process, events = os.pidfd_open(pid), []
    stack.callback(os.close, process)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link) == "anon_inode:[perf_event]":
                events.append(
                    ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(link.name), 0)
                )
                stack.callback(os.close, events[-1])
    return events


def take_turn(copies, events, sampling):
    """The share of their time that interruptions took."""
    for event in events:
        fcntl.ioctl(event, PERF_EVENT_IOC_ENABLE if sampling else PERF_EVENT_IOC_DISABLE)
    for copy in copies:
        copy.stdin.write(b"\n")
    return statistics.mean(float(copy.stdout.readline()) for copy in copies)


def measure(folder, pairs):
    """The kernel's part and the agent's, in per cent."""
    command = [workloads.build("interrupted.c"), str(TURN_SECONDS)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with running_agent(folder) as (agent, _), contextlib.ExitStack() as stack:
        pid = agent.process.pid
        copies = [
            stack.enter_context(subprocess.Popen(["taskset", "-c", str(cpu), *command], **pipes))
            for cpu in os.sched_getaffinity(0)
        ]
        events = borrow_events(pid, stack)
        take_turn(copies, events, True)
        time.sleep(SETTLE_SECONDS)
        before, differences = cpu_seconds(pid), []
        for pair in range(pairs):
            # Each goes first in half of the pairs, so that a drift cancels.
            shares = {on: take_turn(copies, events, on) for on in (pair % 2, 1 - pair % 2)}
            differences.append(shares[True] - shares[False])
        own = (cpu_seconds(pid) - before) / (pairs * TURN_SECONDS * len(copies))
    return 100 * statistics.median(differences), 100 * own


def run(bench):
    pairs = max(2, round(PAIRS * bench.scale))
    runs = [measure(bench.scratch / str(number), pairs) for number in range(bench.repeats)]
    kernel, own = zip(*runs, strict=True)
    bench.row("Slowdown of a profiled program", "%", [sum(run) for run in runs], at_most=0.5)
    bench.row("Of that, the kernel's sampling", "%", kernel)
    bench.row("Of that, the agent's own CPU", "%", own)
