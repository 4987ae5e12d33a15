"""What a running agent costs with its child process, `tally-files`, read from /proc."""

import contextlib
import os
import re
from pathlib import Path

from harness.servers import Agent, Collector

MB = 1e6


def children(pid):
    """The pids of its `tally-files` processes."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if re.match(rb"\d+ \(tally-files\) \S %d " % pid, stat.read_bytes()):
                found.append(int(stat.parent.name))
    return found


def cpu_seconds(pid):
    """Of the living threads, to the nanosecond: clock ticks are too coarse for an idle agent."""
    folders = [Path(f"/proc/{each}/task") for each in (pid, *children(pid))]
    threads = [thread for folder in folders for thread in folder.glob("*/schedstat")]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def open_descriptors(pid):
    return sum(len(os.listdir(f"/proc/{each}/fd")) for each in (pid, *children(pid)))


def resident_mb(pid, field="VmRSS"):
    """
    With the whole of its rings, which some kernels count as resident and others do not, and with
    the pages that its child now has to itself. The pages that they share are counted once.
    """
    status = Path(f"/proc/{pid}/status").read_text()
    kib = int(re.search(rf"{field}:\s+(\d+)", status)[1])
    maps = Path(f"/proc/{pid}/smaps").read_text()
    for size, counted in re.findall(r"\[perf_event\]\nSize:\s+(\d+).*?\nRss:\s+(\d+)", maps, re.S):
        kib += int(size) - int(counted)
    for child in children(pid):
        rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
        kib += sum(map(int, re.findall(r"Private_(?:Clean|Dirty):\s+(\d+)", rollup)))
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
