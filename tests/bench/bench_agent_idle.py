"""What the agent costs with its defaults on an idle host."""

import time
from pathlib import Path

from footprint import cpu_seconds, resident_mb, running_agent

SETTLE_SECONDS = 11  # past the first window, in which files are read


def host_ticks():
    """Busy and idle, over all CPUs."""
    user, nice, system, idle = map(int, Path("/proc/stat").read_text().split()[1:5])
    return user + nice + system, idle


def run(bench):
    seconds = 40 * bench.scale
    starting, idle, resident, busy = [], [], [], []
    for number in range(bench.repeats):
        with running_agent(bench.scratch / str(number)) as (agent, _):
            pid = agent.process.pid
            time.sleep(SETTLE_SECONDS)
            before, ticks = cpu_seconds(pid), host_ticks()
            time.sleep(seconds)
            worked, rested = (now - then for now, then in zip(host_ticks(), ticks, strict=True))
            starting.append(1000 * before)
            idle.append(100 * (cpu_seconds(pid) - before) / seconds)
            resident.append(resident_mb(pid))
            busy.append(100 * worked / (worked + rested))
    note = f"the host was up to {max(busy):.1f}% busy"
    bench.row("Agent CPU on an idle host", "% of a core", idle, note=note, at_most=0.048)
    bench.row("Its memory then", "MB", resident)
    bench.row(f"Its CPU before that, in its first {SETTLE_SECONDS} s", "ms", starting)
