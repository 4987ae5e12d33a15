"""Agents that watch a workload with a known count, and small disks to put them on."""

import errno
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_for, workloads


class Bursts:
    """A process whose `event` happens exactly `total` times."""

    def __init__(self, spawn):
        pipe = subprocess.PIPE
        self.process = spawn(workloads.build("bursts.c"), stdin=pipe, stdout=pipe, text=True)
        self.event = f"mem:{self.process.stdout.readline().strip()}:w:u"
        self.total = 0

    def fire(self, hits, name="bursts"):
        print(name, hits, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"
        self.total += hits

    def flags(self, config):
        """For an agent that samples every hit, as the capture "hits", and nothing else."""
        config.write_text(
            "default-capture = off\nflush = 100ms\ncpu-budget = 100%\n"
            f"[capture hits]\nevents = {self.event}\nperiod = 1\ncall-graph = none\n"
            f"pid = {self.process.pid}\n"
        )
        return ["--config", config]


def audit(collector, **selection):
    return collector.json("/v1/audit", capture="hits", event="*", **selection)


def hits_of(collector, **selection):
    """The collector's account of that capture's one event, or None while it has none."""
    events = audit(collector, **selection)["events"]
    return events[0] if events else None


def hits_counted(collector, **selection):
    return (hits_of(collector, **selection) or {}).get("count")


def status(agent):
    return agent.json("/v1/status")


def wait_for_hits(agent, hits):
    """Until that many, since the capture began, are in windows that are spooled or delivered."""

    def seen():
        audit = agent.json("/v1/captures/hits")["audit"]
        event = audit and audit["events"][0]
        return event and event["count"] == sum(event["samples"].values()) == hits

    wait_for(seen, f"the agent to see {hits} hits", every=0.02)
    wait_for(lambda: not status(agent)["spool"]["in_memory_bytes"], "the spool", every=0.02)


def reload(agent):
    """Sends SIGHUP, and returns whether the config was taken."""
    before = status(agent)["config"]["reloads"]
    agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: status(agent)["config"]["reloads"] > before, "the reload")
    return not status(agent)["config"]["last_reload_failed"]


class Disk:
    """A tmpfs at `path`, seen only by commands that start with `prefix`."""

    def __init__(self, spawn, path, size):
        path.mkdir()
        script = 'mount -t tmpfs -o "size=$1" tmpfs "$0" && echo mounted && exec cat'
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, path, size]
        holder = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("needs the right to mount in a private namespace")
        self.path = path
        self.prefix = ["nsenter", "--mount", "--root", "--wd", "--target", holder.pid]
        self.ballast = Path(f"/proc/{holder.pid}/root{path}/ballast")

    def fill(self):
        with self.ballast.open("ab", buffering=0) as ballast, pytest.raises(OSError) as full:
            while True:
                ballast.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self.ballast.unlink(missing_ok=True)
