"""
Runs workloads that measure themselves, under several real agents that report to one collector.

Each agent is a host of its own and samples with its own timers, so one run of the workloads gives
each of them an independent picture of the same truth.
"""

import contextlib
import json
import math
import os
import random
import signal
import subprocess
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness import workloads
from harness.cgroups import own_cgroup
from harness.servers import Agent, Collector

KINDS = ["steady", "periodic", "bursty", "sleepy", "many-threaded", "short-lived"]
COPIES = 2
FUNCTIONS = ["work0", "work1", "work2", "work3"]
# Time for the workloads to learn when to begin.
LEAD_SECONDS = 1


@dataclass
class Workload:
    comm: str
    kind: str


@dataclass
class Host:
    name: str
    condition: str
    window_seconds: int
    comms: list  # the workloads that it sees


@dataclass
class Recording:
    folder: Path
    seed: int
    seconds: int
    start: int = 0
    workloads: list = field(default_factory=list)
    hosts: list = field(default_factory=list)

    def save(self):
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        (self.folder / "recording.json").write_text(json.dumps(fields, indent=1))

    @classmethod
    def load(cls, folder):
        recording = cls(folder, **json.loads((folder / "recording.json").read_text()))
        recording.workloads = [Workload(**fields) for fields in recording.workloads]
        recording.hosts = [Host(**fields) for fields in recording.hosts]
        return recording

    def truth(self, comms, start, end):
        """The CPU time that those workloads measured: a list for FUNCTIONS, and their whole."""
        width = len(FUNCTIONS) + 1
        first, last = (start - self.start) * width, (end - self.start) * width
        files = [array("q", (self.folder / comm).read_bytes())[first:last] for comm in comms]
        *parts, whole = (sum(sum(rows[i::width]) for rows in files) for i in range(width))
        return parts, whole


def pause(agent, seconds):
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    agent.process.send_signal(signal.SIGCONT)


def set_budget(agent, percent):
    (agent.folder / "agent.conf").write_text(f"cpu-budget = {percent}%\n")


def thin(agent, choose):
    """Every 2 s the agent keeps a quarter as many samples. It takes longer to recover."""
    for percent, seconds in [(0.001, choose.uniform(2.5, 6.5)), (100, 0)]:
        set_budget(agent, percent)
        agent.process.send_signal(signal.SIGHUP)
        time.sleep(seconds)


def overflow_rings(agent, choose):
    """At 1,000 Hz, a ring holds a quarter of a second of a busy CPU."""
    pause(agent, choose.uniform(0.3, 1.5))


def stall(agent, choose):
    pause(agent, choose.uniform(1.5, 4))


def restart(agent, choose):
    agent.stop(choose.choice([signal.SIGTERM, signal.SIGKILL]))
    agent.start()


# Each fault, with the frequency of its agent and the mean time between two of them. The
# frequencies are round, like half of the periodic workloads' cycles.
FAULTS = {
    "thinning": (thin, 1000, 16),
    "ring loss": (overflow_rings, 1000, 14),
    "stalls": (stall, 250, 20),
    "restarts": (restart, 250, 20),
}


def repeat_fault(agent, condition, recording, over):
    fault, _, mean_seconds = FAULTS[condition]
    choose = random.Random(f"{recording.seed} {condition}")
    # Even a short run gets each fault, in its first half.
    delay = recording.start - time.time() + choose.uniform(0.2, 0.4) * min(recording.seconds, 30)
    while not over.wait(delay):
        fault(agent, choose)
        delay = choose.uniform(0.2, 1.8) * mean_seconds


def start_workloads(recording, cgroup, stack):
    """Returns each one's process, by its name. They wait to be told when to begin."""
    program, choose = workloads.build("measured.c", "-lm"), random.Random(recording.seed)
    processes = {}
    for kind in KINDS * COPIES:
        comm = f"cal{os.getpid()}-{len(processes)}"
        words = [comm, kind, choose.getrandbits(31), recording.seconds, recording.folder / comm]
        process = subprocess.Popen([program, *map(str, words)], stdin=subprocess.PIPE, bufsize=0)
        stack.enter_context(process)
        stack.callback(process.kill)
        (cgroup / "cgroup.procs").write_text(str(process.pid))
        processes[comm] = process
        recording.workloads.append(Workload(comm, kind))
    return processes


def plan_hosts(processes, cgroup):
    """Yields each host with its agent's flags."""
    comms = list(processes)
    # The filter spares each agent the symbols of whatever else the machine runs.
    ours = ["--include", f"comm=~cal{os.getpid()}-.*"]
    yield Host("default", "default capture", 10, comms), []
    yield Host("cpus", "whole CPUs", 1, comms), ["-F", 500, *ours]
    yield Host("cgroup", "a cgroup", 1, comms), ["-F", 200, "-G", cgroup]
    for comm in comms[: len(KINDS)]:
        yield Host(comm, "a process", 1, [comm]), ["-F", 200, "-p", processes[comm].pid]
    for condition, (_, frequency, _) in FAULTS.items():
        yield Host(condition.replace(" ", "-"), condition, 1, comms), ["-F", frequency, *ours]


def make_agent(recording, collector, host, flags):
    folder = recording.folder / f"agent-{host.name}"
    if flags:
        flags = [*flags, "--flush", f"{host.window_seconds}s", "--config", folder / "agent.conf"]
    agent = Agent(folder, collector.url, "--host", host.name, *flags)
    set_budget(agent, 100)
    return agent


def record(folder, seed, seconds):
    """Leaves the truth and the collector's data in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(own_cgroup())
        collector = Collector(folder / "collector")
        stack.callback(collector.kill)
        collector.start()
        recording = Recording(folder, seed, seconds)
        processes = start_workloads(recording, cgroup, stack)
        agents = []
        for host, flags in plan_hosts(processes, cgroup):
            recording.hosts.append(host)
            agents.append(make_agent(recording, collector, host, flags))
            stack.callback(agents[-1].kill)

        pool, over = stack.enter_context(ThreadPoolExecutor(len(agents))), threading.Event()
        stack.callback(over.set)
        list(pool.map(Agent.start, agents))
        recording.start = math.ceil(time.time()) + LEAD_SECONDS
        for process in processes.values():
            process.stdin.write(b"%d" % recording.start)
        faults = [
            pool.submit(repeat_fault, agent, host.condition, recording, over)
            for agent, host in zip(agents, recording.hosts, strict=True)
            if host.condition in FAULTS
        ]
        assert not any(process.wait() for process in processes.values()), "a workload failed"
        over.set()
        for fault in faults:
            fault.result()
        list(pool.map(Agent.stop, agents))
        collector.stop()
    recording.save()
    return recording
