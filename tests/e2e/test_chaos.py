"""
Agents with known event counts, under kills, stalls, lost replies, partitions, full disks, token
rotations, clock jumps and an upgrade from the released programs.

TALLY_CHAOS_ROUNDS sets the length, and TALLY_CHAOS_SEED picks another order of faults.
"""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from harness import BUILD, history, wait_for, workloads
from harness.batches import encode
from harness.clock import Clock, needs_faketime
from harness.fleet import Bursts, Disk, audit, hits_of, wait_for_hits
from harness.marks import needs_root
from harness.network import HANG_UP, Proxy
from harness.servers import ADMIN_TOKEN, Agent, Collector

pytestmark = [needs_root, needs_faketime]

ROUNDS = int(os.environ.get("TALLY_CHAOS_ROUNDS", 0))
SEED = int(os.environ.get("TALLY_CHAOS_SEED", 1))
HOUR, DAY = 3600, 86400
# A host whose clock is over a day ahead has its batches rejected, until the clock is set.
JUMPS = [90, -90, 2 * HOUR, -2 * HOUR, 20 * HOUR, -3 * DAY]
COLLECTOR_JUMPS = [*JUMPS, 40 * DAY]
EVER = {"from_": "-5d", "to": int(time.time()) + 2 * DAY}


def replace_text(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def use_build(server, build):
    """From its next start, the server is that build's program."""
    name = "tally-agent" if isinstance(server, Agent) else "tally-collector"
    server.command = [str(build / name) if w.endswith(f"/{name}") else w for w in server.command]


class Link(Proxy):
    """`in_doubt` has the batches that the collector got and never answered for."""

    def __init__(self, collector):
        self.in_doubt = {}
        super().__init__(collector)

    def forward(self, request):
        reply = super().forward(request)
        if request.is_upload and (reply is HANG_UP or reply.status >= 500):
            with self.lock:
                for batch in request.batches:
                    if not batch.stub or (batch.run_id, batch.sequence) not in self.in_doubt:
                        self.in_doubt[batch.run_id, batch.sequence] = batch
        return reply

    def at_most(self):
        """All that the collector may hold."""
        whole = {key: batch for key, batch in self.acknowledged.items() if not batch.stub}
        return self.acknowledged | self.in_doubt | whole


class Host:
    def __init__(self, name, proxy, spawn, folder, spool):
        self.name, self.proxy = name, proxy
        self.bursts = Bursts(spawn)
        self.disk = Disk(spawn, folder / f"{name}-disk", "16m")
        (folder := folder / name).mkdir()
        self.clock, self.token_file = Clock(folder), folder / "ingest-token"
        flags = [*self.bursts.flags(folder / "agent.conf"), "--host", name]
        flags += ["--state", self.disk.path / "state", "--spool-size", spool]
        flags += ["--collector-token-file", self.token_file]
        self.agent = Agent(folder, proxy.url, *flags, prefix=self.disk.prefix, env=self.clock.env)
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

    def __init__(self, stack, spawn, folder):
        self.rng = random.Random(SEED)
        self.disk = Disk(spawn, folder / "store", "96m")
        self.clock, self.token_file = Clock(folder), folder / "ingest-token"
        (folder / "admin-token").write_text(ADMIN_TOKEN)
        flags = ["--data", self.disk.path / "data", "--token-file", folder / "admin-token"]
        flags += ["--ingest-token-file", self.token_file]
        self.collector = Collector(
            folder / "collector", *flags, prefix=self.disk.prefix, env=self.clock.env
        )
        self.hosts = [
            Host(name, stack.enter_context(Link(self.collector)), spawn, folder, spool)
            for name, spool in [("steady", "8M"), ("roomy", "8M"), ("cramped", "64K")]
        ]
        self.servers = [self.collector, *(host.agent for host in self.hosts)]
        self.released = []  # the servers that are yet to be upgraded
        self.seen = Counter()
        for server in self.servers:
            stack.callback(lambda s=server: print(f"--- log of {s.folder.name}\n{s.log[-3000:]}"))
            stack.callback(server.kill)

    def start(self, release=None):
        for holder in (self, *self.hosts):
            holder.token_file.write_text("the-first-ingest-token")
        for server in self.servers:
            if release:
                use_build(server, release)
                self.released.append(server)
            server.start()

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

    def stall_a_program(self):
        server = self.rng.choice(self.servers)
        server.process.send_signal(signal.SIGSTOP)
        yield
        server.process.send_signal(signal.SIGCONT)

    def stall_the_network(self):
        """Requests arrive late, perhaps at a collector that has been restarted meanwhile."""
        over = threading.Event()
        for host in self.hosts:
            host.proxy.rule = lambda request: over.wait() and None
        yield
        over.set()

    def rotate_token(self):
        """The collector first, so that it refuses the agents until they have the new token too."""
        token = f"ingest-token-{self.rng.getrandbits(64):016x}"

        def is_taken():
            self.collector.process.send_signal(signal.SIGHUP)  # it then looks at once
            return self.collector.request("POST", "/v1/batches", b"", token=token).status != 401

        replace_text(self.token_file, token)
        wait_for(is_taken, "the new token")
        yield
        for host in self.hosts:
            replace_text(host.token_file, token)

    def jump_a_clock(self):
        owner = self.rng.choice([self, *self.hosts])
        owner.clock.set(self.rng.choice(COLLECTOR_JUMPS if owner is self else JUMPS))
        yield
        owner.clock.set(0)

    def upgrade(self):
        """In any order, so a new agent may have to wait for its collector."""
        server = self.released.pop(self.rng.randrange(len(self.released)))
        use_build(server, BUILD)
        if server is self.collector:
            yield from self.kill_collector()
            return
        host = next(host for host in self.hosts if host.agent is server)
        host.settle()
        server.stop()
        host.revive()
        yield

    def deck(self):
        """Each fault once, in a new order."""
        faults = [self.kill_collector, self.kill_agent, self.kill_agent_at_work, self.partition]
        faults += [self.drop_replies, self.fill_a_disk, self.stall_a_program]
        faults += [self.stall_the_network]
        # The release takes a new token only at its start, and trusts its clock.
        faults += [self.upgrade] * len(self.released) or [self.rotate_token, self.jump_a_clock]
        return self.rng.sample(faults, len(faults))

    def run(self, rounds):
        deck = []
        for number in range(rounds):
            deck = deck or self.deck()
            chosen = [deck.pop()]
            # A second fault on top, of those that need no agent to be up.
            extra = self.rng.choice([self.kill_collector, self.drop_replies, self.fill_a_disk])
            if self.rng.random() < 0.4 and chosen[0] not in (extra, self.upgrade):
                chosen.append(extra)
            self.seen.update(fault.__name__ for fault in chosen)
            held = [fault() for fault in chosen]
            for fault in held:
                next(fault)
            for host in self.hosts:
                host.fire(f"round-{number}", self.rng.randint(1, 60))
            time.sleep(self.rng.uniform(0.02, 0.3))
            for fault in self.rng.sample(held, len(held)):
                next(fault, None)
            time.sleep(self.rng.uniform(0, 0.6))


def drain(host):
    """A stopping agent sends at once, whatever its backoff."""
    host.agent.stop()
    while "left in the spool" in host.agent.log.rsplit("listening on", 1)[1]:
        host.agent.start().stop()


def check(collector, host):
    selection = {"match": f"host={host.name}", **EVER}
    hits = hits_of(collector, **selection)
    readings = [batch.readings[0] for batch in host.proxy.acknowledged.values()]

    # Nothing acknowledged is lost, and nothing is counted twice.
    possible = [batch.readings[0] for batch in host.proxy.at_most().values()]
    assert sum(r.count for r in readings) <= hits["count"] <= sum(r.count for r in possible)
    kept = hits["samples"]["kept"]
    assert sum(r.kept for r in readings) <= kept <= sum(r.kept for r in possible)
    assert kept + hits["samples"]["dropped"] == hits["count"]
    assert host.bursts.total - host.at_risk <= hits["count"] <= host.bursts.total
    folded = collector.get(
        "/v1/profile", capture="hits", event=hits["event"], format="folded", **selection
    )
    by_round = Counter()
    for frames, weight in workloads.read_folded(folded.ok().text).items():
        by_round[frames[0]] += weight
    assert all(by_round[name] <= fired for name, fired in host.fired.items())
    assert host.kills or by_round == host.fired

    # What is missing is reported as missing.
    answer = audit(collector, **selection)
    shown, findings = answer["coverage"], [finding["code"] for finding in answer["findings"]]
    windows = {}
    for batch in host.proxy.acknowledged.values():
        windows.setdefault(batch.run_id, set()).add(batch.window)
    holes = sum(max(seen) - len(seen) for seen in windows.values())
    assert shown["batches_missing"] >= holes - (len(possible) - len(readings))
    if hits["count"] < host.bursts.total:
        assert shown["share"] < 1 and "batches_missing" in findings
    if not host.kills:
        assert (hits["count"], shown["batches_missing"]) == (host.bursts.total, 0)
    print(
        f"{host.name}: {host.kills} kills, {hits['count']} of {host.bursts.total} hits, "
        f"{host.at_risk} at risk, {hits['samples']['dropped']} in stubs, {len(readings)} batches, "
        f"{len(possible) - len(readings)} in doubt, "
        f"{shown['batches_missing']} missing, coverage {shown['share']:.3f}, {findings}"
    )


def check_batches(collector, host):
    """Most windows have no hit, so batches are also accounted for by length and by receipt."""
    sure, possible = host.proxy.acknowledged.values(), host.proxy.at_most().values()
    held_ns = audit(collector, match=f"host={host.name}", **EVER)["coverage"]["covered_ns"]
    lacking_ns = max(sum(batch.duration_ns for batch in sure) - held_ns, 0)
    doubled_ns = max(held_ns - sum(batch.duration_ns for batch in possible), 0)
    lost = len(sure) - collector.post("/v1/batches", encode(*sure)).ok().json()["duplicate"]
    print(
        f"{host.name}: {len(sure)} batches acknowledged, {lost} lost, "
        f"{lacking_ns} ns lacking, {doubled_ns} ns doubled"
    )
    assert (lost, lacking_ns, doubled_ns) == (0, 0, 0)


def play(spawn, folder, rounds, release=None):
    with ExitStack() as stack:
        chaos = Chaos(stack, spawn, folder)
        chaos.start(release)
        chaos.run(rounds)
        for host in chaos.hosts:
            drain(host)
        chaos.collector.kill()
        chaos.collector.start()
        print(f"{rounds} rounds: {dict(chaos.seen)}")
        assert not chaos.released
        for host in chaos.hosts:
            check(chaos.collector, host)
            check_batches(chaos.collector, host)


def test_chaos(spawn, tmp_path):
    play(spawn, tmp_path, ROUNDS or 12)


@pytest.mark.long
@pytest.mark.skipif(not history.has_release(), reason="needs the repository's history")
def test_chaos_across_an_upgrade(spawn, tmp_path):
    # Without optimization it builds in a third of the time.
    release = history.build_release("release-unoptimized", "CFLAGS=-O0", "all")
    play(spawn, tmp_path, ROUNDS or 24, release)
