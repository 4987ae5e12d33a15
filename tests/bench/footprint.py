"""What a running agent costs, read from /proc."""

import contextlib
import re
from pathlib import Path

from harness.servers import Agent, Collector

MB = 1e6


def cpu_seconds(pid):
    """Of its living threads, to the nanosecond: clock ticks are too coarse for an idle agent."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_mb(pid, field="VmRSS"):
    """With the whole of its rings, which some kernels count as resident and others do not."""
    status = Path(f"/proc/{pid}/status").read_text()
    kib = int(re.search(rf"{field}:\s+(\d+)", status)[1])
    maps = Path(f"/proc/{pid}/smaps").read_text()
    for size, counted in re.findall(r"\[perf_event\]\nSize:\s+(\d+).*?\nRss:\s+(\d+)", maps, re.S):
        kib += int(size) - int(counted)
    return kib * 1024 / MB


@contextlib.contextmanager
def running_agent(folder, *flags):
    """An agent that sends to a collector of its own."""
    collector = Collector(folder / "collector").start()
    agent = Agent(folder / "agent", collector.url, *flags)
    try:
        yield agent.start(), collector
    finally:
        agent.kill()
        collector.kill()
