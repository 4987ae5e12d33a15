"""
Agents with known event counts, under kills, lost replies, partitions and full disks.

TALLY_CHAOS_ROUNDS=100 is the long form, and TALLY_CHAOS_SEED picks another order of faults.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

from harness import workloads
from harness.fleet import Bursts, Disk, audit, hits_of, wait_for_hits
from harness.marks import needs_root
from harness.network import Proxy

ROUNDS = int(os.environ.get("TALLY_CHAOS_ROUNDS", 12))
SEED = int(os.environ.get("TALLY_CHAOS_SEED", 1))


class Host:
    def __init__(self, name, proxy, spawn, start_agent, tmp_path, spool):
        self.name, self.proxy = name, proxy
        self.bursts = Bursts(spawn)
        self.disk = Disk(spawn, tmp_path / name, "16m")
        flags = [*self.bursts.flags(tmp_path / f"{name}.conf"), "--host", name]
        flags += ["--state", self.disk.path / "state", "--spool-size", spool]
        self.agent = start_agent(proxy.url, *flags, prefix=self.disk.prefix)
        self.fired = {}
        self.in_run = 0  # hits since the agent last started
        self.exposed = 0  # those that a kill could take with it
        self.at_risk = 0  # all that were exposed at a kill, or fired with no agent
        self.kills = 0

    def fire(self, name, hits):
        self.bursts.fire(hits, name)
        self.fired[name] = hits
        self.in_run += hits
        self.exposed += hits

    def settle(self):
        wait_for_hits(self.agent, self.in_run)
        self.exposed = 0

    def kill(self):
        self.agent.kill()
        self.kills += 1

    def revive(self):
        self.at_risk += self.exposed
        self.in_run = self.exposed = 0
        self.agent.start()


class Chaos:
    """Each fault is a generator: the fault holds at its yield, while the workloads run."""

    def __init__(self, collector, disk, hosts, rng):
        self.collector, self.disk, self.hosts, self.rng = collector, disk, hosts, rng

    def victim(self):
        """The first host is never killed, so that its count must come out exact."""
        return self.rng.choice(self.hosts[1:])

    def kill_collector(self):
        self.collector.kill()
        yield
        self.collector.start()

    def kill_agent(self):
        host = self.victim()
        host.settle()
        host.kill()
        yield
        host.revive()

    def kill_agent_at_work(self):
        host = self.victim()
        host.settle()
        yield
        host.kill()
        host.revive()

    def drop_replies(self):
        for host in self.hosts:
            host.proxy.drop_replies = True
        yield
        for host in self.hosts:
            host.proxy.heal()

    def partition(self):
        host = self.rng.choice(self.hosts)
        host.proxy.partition()
        yield
        host.proxy.heal()

    def fill_a_disk(self):
        disks = [self.disk, self.rng.choice(self.hosts).disk]
        for disk in disks:
            disk.fill()
        yield
        for disk in disks:
            disk.free()

    def run(self, rounds):
        faults = [self.kill_collector, self.kill_agent, self.kill_agent_at_work]
        faults += [self.drop_replies, self.partition, self.fill_a_disk]
        deck = []
        for number in range(rounds):
            deck = deck or self.rng.sample(faults, len(faults))
            chosen = [deck.pop()]
            # A second fault on top, of those that need no agent to be up.
            extra = self.rng.choice([self.kill_collector, self.drop_replies, self.fill_a_disk])
            chosen += [extra] if extra != chosen[0] and self.rng.random() < 0.4 else []
            held = [fault() for fault in chosen]
            for fault in held:
                next(fault)
            for host in self.hosts:
                host.fire(f"round-{number}", self.rng.randint(1, 60))
            time.sleep(self.rng.uniform(0.02, 0.3))
            for fault in self.rng.sample(held, len(held)):
                next(fault, None)
            time.sleep(self.rng.uniform(0, 0.3))


def drain(host):
    """A stopping agent sends at once, whatever its backoff."""
    host.agent.stop()
    while "left in the spool" in host.agent.log.rsplit("listening on", 1)[1]:
        host.agent.start().stop()


def check(collector, host):
    selection = {"match": f"host={host.name}"}
    hits = hits_of(collector, **selection)
    readings = [batch.readings[0] for batch in host.proxy.acknowledged.values()]

    # Nothing acknowledged is lost, and nothing is counted twice.
    assert hits["count"] == sum(reading.count for reading in readings)
    assert hits["samples"]["kept"] == sum(reading.kept for reading in readings)
    assert hits["samples"]["dropped"] == sum(reading.dropped for reading in readings)
    assert host.bursts.total - host.at_risk <= hits["count"] <= host.bursts.total
    folded = collector.get(
        "/v1/profile", capture="hits", event=hits["event"], format="folded", **selection
    )
    by_round = Counter()
    for frames, weight in workloads.read_folded(folded.ok().text).items():
        by_round[frames[0]] += weight
    assert all(by_round[name] <= fired for name, fired in host.fired.items())

    # What is missing is reported as missing.
    answer = audit(collector, **selection)
    shown, findings = answer["coverage"], [finding["code"] for finding in answer["findings"]]
    windows = {}
    for batch in host.proxy.acknowledged.values():
        windows.setdefault(batch.run_id, set()).add(batch.window)
    holes = sum(max(seen) - len(seen) for seen in windows.values())
    assert shown["batches_missing"] >= holes
    if hits["count"] < host.bursts.total:
        assert shown["share"] < 1 and "batches_missing" in findings
    if not host.kills:
        assert (hits["count"], shown["batches_missing"]) == (host.bursts.total, 0)
    print(
        f"{host.name}: {host.kills} kills, {hits['count']} of {host.bursts.total} hits, "
        f"{host.at_risk} at risk, {hits['samples']['dropped']} in stubs, {len(readings)} batches, "
        f"{shown['batches_missing']} missing, coverage {shown['share']:.3f}, {findings}"
    )


@needs_root
def test_chaos(start_collector, start_agent, spawn, tmp_path):
    disk = Disk(spawn, tmp_path / "store", "96m")
    collector = start_collector("--data", disk.path / "data", prefix=disk.prefix)
    with ExitStack() as proxies:
        hosts = [
            Host(name, proxies.enter_context(Proxy(collector)), spawn, start_agent, tmp_path, spool)
            for name, spool in [("steady", "8M"), ("roomy", "8M"), ("cramped", "64K")]
        ]
        Chaos(collector, disk, hosts, random.Random(SEED)).run(ROUNDS)
        for host in hosts:
            drain(host)

    collector.kill()
    collector.start()
    for host in hosts:
        check(collector, host)
