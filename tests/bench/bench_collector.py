"""
The collector under the fleet simulator: ingest, an hour's flame graph, a week's, and storage.

The fleet's stacks come from a recording of the standard load, made on the spot. Compilers have
about the longest tail of stacks that there is, so these figures are for a hard fleet.
"""

import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import load
from harness import AGENT, wait_for
from harness.servers import Collector
from harness.simulator import simulate

HZ = 19
DAY = 86400
QUIET_SECONDS = 12  # a backlog is compacted once nothing has been added to it for 10 s


def record(bench):
    recording = bench.scratch / "load.tally"
    if not recording.exists():
        command = [AGENT, "record", "-F", "999", "-o", recording, "--"]
        command += load.command(bench.scratch, rounds=2)
        subprocess.run(command, check=True, capture_output=True)
    return recording


def metric(collector, name):
    text = collector.get("/metrics").ok().text
    return float(re.search(rf"^tally_collector_{name} (\S+)$", text, re.M)[1])


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def settle(collector):
    """Waits for compaction to finish, and returns for how long it was seen at work."""
    busy, quiet_until = 0, time.monotonic() + QUIET_SECONDS
    while True:
        before = time.monotonic()
        working = metric(collector, "maintenance_busy")
        if not working and before > quiet_until:
            return busy
        time.sleep(0.1)
        busy += working * (time.monotonic() - before)


def timed_profile(collector, **query):
    started = time.monotonic()
    reply = collector.get("/v1/profile", **query).ok()
    return time.monotonic() - started, reply.json()


class Backend:
    """What differs between back ends. This one is SQLite."""

    label = ""

    def __init__(self, bench):
        self.bench = bench

    @contextmanager
    def collector(self, *flags):
        """A collector on an empty store."""
        collector = Collector(self.bench.scratch / "collector", *flags)
        try:
            yield collector.start()
        finally:
            collector.kill()
            shutil.rmtree(collector.folder)

    def pids(self, collector):
        """The processes whose time and memory count."""
        return [collector.process.pid]

    def settle(self, collector):
        return settle(collector)

    def long_term_bytes(self, collector):
        """The size of what stays for the whole retention, of data that is over four days old."""
        wait_for(lambda: not metric(collector, "maintenance_busy"), "expiry")
        collector.stop()
        return sum(path.stat().st_size for path in collector.data.glob("tally.db*"))


def ingest_once(backend, **fleet):
    """Sends as fast as the collector takes it, from far enough back for compaction to be due."""
    with backend.collector() as collector:
        start = int(time.time()) // 600 * 600 - 1200
        sent = simulate(record(backend.bench), collector.url, start=start, prepare=True, **fleet)
        sent["seconds"] += backend.settle(collector)
        sent["cpu_seconds"] = sum(map(cpu_seconds, backend.pids(collector)))
        sent["peak_mb"] = sum(map(peak_mb, backend.pids(collector)))
        sent["query_seconds"], profile = timed_profile(collector, from_=start, to=sent["to"])
        assert profile["total"] == sent["weight"]
        return sent


def ingest(backend, row):
    hosts = max(20, round(2000 * backend.bench.scale))
    sent = ingest_once(backend, hosts=hosts, windows=2, services=10)
    note = f"{hosts:,} hosts, 10 services, {sent['samples']:,} samples"
    rate = sent["batches"] / sent["seconds"] * 10
    what = "Durable ingest and compaction, at 2,000 samples a host every 10 s"
    row(what, "hosts", rate, note=note, at_least=2000)
    each = [sent[key] / sent["samples"] * 1e6 for key in ("cpu_seconds", "decode_seconds")]
    row("Its CPU for each sample", "µs", *each, "decoding alone")
    row("Its peak resident memory", "MB", sent["peak_mb"], at_most=1024)

    # Each service has stacks of its own, so a tenth of both is a tenth of the distinct stacks.
    small = ingest_once(backend, hosts=hosts // 10, windows=2, services=1)
    note = "at ten times the hosts and distinct stacks"
    for what, unit, key in [
        ("Ingest CPU", "s", "cpu_seconds"),
        ("Ingest memory", "MB", "peak_mb"),
        ("Flame graph", "s", "query_seconds"),
    ]:
        row(what, unit, sent[key], small[key], "a tenth", note=note, ratio_at_most=10)


def pprof_seconds(backend, collector, hosts, **query):
    """Gets a head start: each host's hour is merged already, and nothing is drawn."""
    files = [backend.bench.scratch / f"{host}.pb.gz" for host in hosts]
    for host, file in zip(hosts, files, strict=True):
        reply = collector.get("/v1/profile", format="pprof", match=f"host={host}", **query)
        file.write_bytes(reply.ok().body)
    command = ["go", "tool", "pprof", "-symbolize=none", "-proto", "-output", os.devnull, *files]
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


def hour(backend, row):
    bench = backend.bench
    hosts, cores = max(20, round(1000 * min(bench.scale, 1))), max(bench.scale, 1) / 4
    with backend.collector() as collector:
        # The hour starts two minutes past a multiple of ten, so its edges need a finer tier.
        start = int(time.time()) // 600 * 600 - 4200 + 120
        fleet = {"hosts": hosts, "window": "4m", "windows": 15, "samples": round(240 * HZ * cores)}
        sent = simulate(record(bench), collector.url, start=start, **fleet)
        backend.settle(collector)
        query = {"from_": sent["from"], "to": sent["to"]}
        runs = [timed_profile(collector, **query) for _ in range(bench.repeats)]
        assert runs[0][1]["total"] == sent["weight"]
        note = f"{sent['samples']:,} samples of 4 services"
        what = f"Flame graph of {hosts:,} hosts over an hour"
        row(what, "s", [seconds for seconds, _ in runs], note=note, at_most=1)

        # pprof's time grows with the hosts, and Tally's more slowly, so a part flatters pprof.
        some = [f"host-{n:05}" for n in range(hosts // 10)]
        match = f"host=~{'|'.join(some)}"
        ours = [timed_profile(collector, match=match, **query)[0] for _ in range(bench.repeats)]
        theirs = pprof_seconds(backend, collector, some, **query)
        row(
            f"The same for {len(some)} of them",
            "s",
            ours,
            theirs,
            "go tool pprof",
            ratio_at_most=1 / 20,
        )


def one_host(bench):
    return {"hosts": 1, "services": 1, "window": "10m", "samples": round(600 * HZ * bench.scale)}


def week(backend, row, no_tail=False):
    bench = backend.bench
    with backend.collector("--raw-retention", "0") as collector:
        fleet = one_host(bench) | {"windows": 7 * 144, "no_tail": no_tail}
        sent = simulate(record(bench), collector.url, **fleet)
        backend.settle(collector)

        def seconds(reach):
            query = {"from_": sent["to"] - reach, "to": sent["to"]}
            return [timed_profile(collector, **query)[0] for _ in range(bench.repeats)]

        stacks = "only the stacks recorded" if no_tail else "ever new stacks"
        note = f"one host, {sent['samples']:,} samples, {stacks}"
        times = seconds(7 * DAY), seconds(3600)
        row("A week's flame graph", "s", *times, "an hour's", note, ratio_at_most=3)


def week_of_a_steady_service(backend, row):
    week(backend, row, no_tail=True)


def storage(backend, row):
    """Data from five days back is past every tier but those that stay."""
    cores, days, fleet = backend.bench.scale, 2, one_host(backend.bench)
    with backend.collector() as collector:
        start = (int(time.time()) // DAY - 5 - days) * DAY
        simulate(record(backend.bench), collector.url, start=start, windows=days * 144, **fleet)
        backend.settle(collector)
        size = backend.long_term_bytes(collector) / 1e6 / cores / days
        note = "one host of 16 CPUs, with its dictionary and all overhead"
        row(
            "Long-term storage for each busy core and day at 19 Hz",
            "MB",
            size,
            note=note,
            at_most=5,
        )


def measure(backend, parts=(ingest, hour, week, week_of_a_steady_service, storage)):
    def row(what, *arguments, **options):
        backend.bench.row(what + backend.label, *arguments, **options)

    for part in parts:
        part(backend, row)


def run(bench):
    measure(Backend(bench))
