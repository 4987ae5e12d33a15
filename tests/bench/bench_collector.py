"""
The collector under the fleet simulator: how it scales, and an hour's flame graph against pprof.

The fleet's stacks come from a recording of the standard load, made on the spot. Compilers have
about the longest tail of stacks that there is, so these figures are for a hard fleet.

Ingest gets every batch as an agent sends it. The stores that are only queried are filled with
--merge, which leaves the blocks that 10 s windows would leave, in a fraction of the time.
"""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import load
from harness import AGENT, wait_for
from harness.servers import Collector
from harness.simulator import simulate

BUSY_CORE = 190  # samples in a 10 s window at 19 Hz
HOUR = 3600
DAY = 86400
GRAPH_LIMITS = {"max_nodes": 150000, "limit": 20000}  # what the dashboard asks for
QUIET_SECONDS = 12  # a backlog is compacted once nothing has been added to it for 10 s


def record(bench, agent=AGENT):
    recording = bench.scratch / "load.tally"
    if not recording.exists():
        command = [agent, "record", "-F", "999", "-o", recording, "--"]
        command += load.command(bench.scratch, rounds=2)
        subprocess.run(command, check=True, capture_output=True)
    return recording


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def is_working(collector):
    """The first release has no rollups."""
    text = collector.get("/metrics").ok().text
    return bool(re.search(r"^tally_collector_(maintenance_busy|rollups_pending) [1-9]", text, re.M))


def settle(collector):
    """Waits for compaction and rollups, and returns for how long compaction was seen at work."""
    busy, quiet_until = 0, time.monotonic() + QUIET_SECONDS
    while True:
        before = time.monotonic()
        working = collector.metric("maintenance_busy")
        if not is_working(collector) and before > quiet_until:
            return busy
        time.sleep(0.1)
        busy += working * (time.monotonic() - before)


def timed_profile(collector, **query):
    started = time.monotonic()
    reply = collector.get("/v1/profile", **query).ok()
    return time.monotonic() - started, reply.json()


def profile_seconds(bench, collector, weight, **query):
    """Times the dashboard's flame graph, and checks that it counts every sample."""
    runs = [timed_profile(collector, **query) for _ in range(bench.repeats)]
    assert all(profile["total"] == weight for _, profile in runs)
    return [seconds for seconds, _ in runs]


def scaled(bench, hosts):
    return max(1, round(hosts * bench.scale))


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
        wait_for(lambda: not collector.metric("maintenance_busy"), "expiry")
        collector.stop()
        return sum(path.stat().st_size for path in collector.data.glob("tally.db*"))


def ingest_once(backend, **fleet):
    """Sends as fast as the collector takes it, from far enough back for compaction to be due."""
    with backend.collector() as collector:
        start = (int(time.time()) // HOUR - 2) * HOUR
        sent = simulate(record(backend.bench), collector.url, start=start, prepare=True, **fleet)
        sent["seconds"] += backend.settle(collector)
        sent["cpu_seconds"] = sum(map(cpu_seconds, backend.pids(collector)))
        sent["peak_mb"] = sum(map(peak_mb, backend.pids(collector)))
        query = {"from_": start, "to": start + HOUR}
        sent["query_seconds"] = profile_seconds(backend.bench, collector, sent["weight"], **query)
        sent["query_mb"] = sum(map(peak_mb, backend.pids(collector)))
        return sent


def ingest(backend, row):
    hosts = 10 * scaled(backend.bench, 200)
    sent = ingest_once(backend, hosts=hosts, windows=2, services=10)
    note = f"a backlog of {sent['batches']:,} batches of 2,000 samples, from {hosts:,} hosts"
    rate = sent["batches"] / sent["seconds"] * 10
    row("Hosts that flat-out ingest and compaction could carry", "hosts", rate, note=note)
    each = [sent[key] / sent["samples"] * 1e6 for key in ("cpu_seconds", "decode_seconds")]
    row("Its CPU for each sample", "µs", *each, "decoding alone")

    # Each service has stacks of its own, so a tenth of both is a tenth of the distinct stacks.
    small = ingest_once(backend, hosts=hosts // 10, windows=2, services=1)
    note = "at ten times the hosts and distinct stacks"
    for what, unit, key in [
        ("Ingest CPU", "s", "cpu_seconds"),
        ("Ingest memory", "MB", "peak_mb"),
        ("Memory with the flame graph", "MB", "query_mb"),
    ]:
        row(what, unit, sent[key], small[key], "a tenth", note=note, ratio_at_most=10)
    seconds = (sent["query_seconds"], small["query_seconds"])
    row("Flame graph", "s", *seconds, "a tenth", note=note, ratio_at_most=2)


def fill(backend, collector, start, seconds, **fleet):
    """Sends that stretch of a fleet's time."""
    recording = record(backend.bench)
    return simulate(recording, collector.url, start=start, windows=seconds // 10, **fleet)


def last_hour():
    """It starts two minutes past a multiple of ten, so that its edges need a finer tier."""
    return int(time.time()) // 600 * 600 - HOUR - 480


@contextmanager
def fleets_hour(backend, hosts, cores):
    """A collector that holds it, a query for it, its flame graph's times, and a description."""
    with backend.collector("--raw-retention", "0") as collector:
        fleet = {"hosts": hosts, "samples": round(cores * BUSY_CORE), "merge": "10m"}
        sent = fill(backend, collector, last_hour(), HOUR, **fleet)
        backend.settle(collector)
        query = {"from_": sent["from"], "to": sent["to"]}
        seconds = profile_seconds(backend.bench, collector, sent["weight"], **query)
        note = f"{sent['samples']:,} samples of 4 services: {cores:g} busy core a host at 19 Hz"
        yield collector, query, seconds, note


def pprof_seconds(folder, collector, hosts, **query):
    """Gets a head start: each host's hour is merged already, and nothing is drawn."""
    files = [folder / f"host-{n:05}" for n in range(hosts)]

    def export(file):
        reply = collector.get(
            "/v1/profile",
            format="pprof",
            detail="functions",
            by="none",
            match=f"host={file.name}",
            **query,
        )
        file.write_bytes(reply.ok().body)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(export, files))
    command = ["go", "tool", "pprof", "-symbolize=none", "-proto", "-output", os.devnull, *files]
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


def hour(backend, row):
    hosts = scaled(backend.bench, 1000)
    what = f"Flame graph of {hosts:,} hosts over an hour"
    # The load is what pprof can merge in a minute or two.
    with fleets_hour(backend, hosts, cores=0.1) as (collector, query, seconds, note):
        theirs = pprof_seconds(backend.bench.scratch, collector, hosts, **query)
        row(what, "s", seconds, theirs, "go tool pprof", note, ratio_at_most=1 / 20)


def measure(backend, parts):
    def row(what, *arguments, **options):
        backend.bench.row(what + backend.label, *arguments, **options)

    for part in parts:
        part(backend, row)


def run(bench):
    measure(Backend(bench), (ingest, hour))
