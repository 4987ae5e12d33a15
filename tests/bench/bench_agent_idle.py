"""What the agent costs with its defaults: on an idle host, and to a program that it profiles."""

import os
import statistics
import subprocess
import time

from footprint import cpu_seconds, resident_mb, running_agent
from harness import workloads

SETTLE_SECONDS = 11  # past the first window, in which files are read


def time_taken(program, seconds):
    """The share of their time that programs on every CPU lose, in per cent."""
    copies = [
        subprocess.Popen(["taskset", "-c", str(cpu), program, str(seconds)], stdout=subprocess.PIPE)
        for cpu in os.sched_getaffinity(0)
    ]
    return 100 * statistics.mean(float(copy.communicate()[0]) for copy in copies)


def run(bench):
    program, seconds = workloads.build("interrupted.c"), 10 * bench.scale
    idle, resident, slowdown = [], [], []
    for number in range(bench.repeats):
        alone = time_taken(program, seconds)
        with running_agent(bench.scratch / str(number)) as (agent, _):
            pid = agent.process.pid
            time.sleep(SETTLE_SECONDS)
            before = cpu_seconds(pid)
            time.sleep(2 * seconds)
            idle.append(100 * (cpu_seconds(pid) - before) / (2 * seconds))
            resident.append(resident_mb(pid))
            slowdown.append(time_taken(program, seconds) - alone)
    bench.row("Agent CPU on an idle host", "% of a core", idle, at_most=0.1)
    bench.row("Its memory then", "MB", resident)
    note = "time taken by samples, the agent and its collector"
    bench.row("Slowdown of a profiled program", "%", slowdown, note=note, at_most=0.5)
