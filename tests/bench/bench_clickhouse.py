"""
The ClickHouse back end on one Debian server: what a batch costs, from which docs/clickhouse.md
projects larger fleets, and the same ingest and flame graph as are measured for SQLite.
"""

import math
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import bench_collector as common
from harness import wait_for
from harness.clickhouse import Cluster
from harness.simulator import simulate

HOUR, DAY = 3600, 86400
WINDOW_SECONDS = 10
FLEETS = [10_000, 100_000]


def in_tier(number):
    return f"table = 'blocks_v2' AND partition LIKE '({number},%'"


# Where each is, and for how long it stays on disk by default: its keep, and one partition more.
PARTS = {
    "raw batches": ("table = 'batches_v2'", 25 * HOUR),
    "single windows": (in_tier(0), 5 * HOUR),
    "the 1m tier": (in_tier(1), 36 * HOUR + DAY),
    "the 10m tier": (in_tier(2), 5 * DAY),
    "the 1h tier": (in_tier(3), 31 * DAY),
    "rollups": ("table = 'rollups_v2'", 31 * DAY),
    "receipts and the catalog": ("table IN ('receipts_v2', 'catalog_v2')", 31 * DAY),
    "the dictionary": ("table = 'dictionary_v2'", 31 * DAY),
}


class ClickHouse(common.Backend):
    label = " [ClickHouse]"
    server = None

    @contextmanager
    def collector(self, *flags):
        folder = self.bench.scratch / "clickhouse"
        with Cluster(folder, shards=1) as cluster:
            [self.server] = cluster.start().servers
            with super().collector("--clickhouse", self.server.url, *flags) as collector:
                yield collector
        shutil.rmtree(folder)

    def pids(self, collector):
        return [collector.process.pid, self.server.process.pid]

    def settle(self, collector):
        """Compaction is due at once here, and merges count as part of it."""
        started = time.monotonic()

        def is_idle():
            busy = ["store_backlog_batches", "maintenance_busy"]
            merging = self.server.sql("SELECT 1 FROM system.merges")
            return not merging and not any(collector.metric(name) for name in busy)

        wait_for(is_idle, "compaction", seconds=HOUR, every=0.5)
        seconds = time.monotonic() - started
        common.settle(collector)
        return seconds


def batch_cost(backend, row):
    """A whole hour of windows, so that each batch pays its share of every tier up to that."""
    hosts = max(2, round(8 * backend.bench.scale))
    start = (int(time.time()) // HOUR - 2) * HOUR
    with backend.collector() as collector:
        fleet = {"hosts": hosts, "services": 1, "windows": 360, "connections": 200}
        sent = simulate(common.record(backend.bench), collector.url, start=start, **fleet)
        backend.settle(collector)
        note = f"{sent['batches']:,} batches of 2,000 samples, with compaction and merges"
        for who, pid in zip(["Collector", "Server"], backend.pids(collector), strict=True):
            milliseconds = common.cpu_seconds(pid) / sent["batches"] * 1000
            row(f"{who} CPU for each batch", "ms", milliseconds, note=note)

        query = {"from_": start, "to": start + HOUR}
        runs = [common.timed_profile(collector, **query) for _ in range(backend.bench.repeats)]
        assert runs[0][1]["total"] == sent["weight"]
        what, note = f"Flame graph of {hosts} hosts over an hour", f"{sent['samples']:,} samples"
        row(what, "s", [seconds for seconds, _ in runs], note=note)

        backend.server.sql("OPTIMIZE TABLE tally.blocks_v2 FINAL")
        for what, (which, _) in PARTS.items():
            size = backend.server.sql(
                f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND {which}"
            )
            row(f"Disk for each batch, in {what}", "bytes", int(size) / sent["batches"])


def loopback_bytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def hour_of(backend, hosts):
    """Its flame graph's times, the megabytes that ClickHouse sends for it, and a description."""
    with common.fleets_hour(backend, hosts, cores=1) as (collector, query, seconds, note):
        before = loopback_bytes()
        reply = collector.get("/v1/profile", **query).ok()
        return seconds, (loopback_bytes() - before - len(reply.body)) / 1e6, note


def against_sqlite(backend, row):
    hosts = common.scaled(backend.bench, 300)
    seconds, sent, note = hour_of(backend, hosts)
    sqlite, _, _ = hour_of(common.Backend(backend.bench), hosts)
    what = f"Flame graph of {hosts} hosts over an hour"
    row(what, "s", seconds, sqlite, "SQLite", note, ratio_at_most=2)
    _, fewer, _ = hour_of(backend, max(1, hosts // 10))
    row("Sent to the collector for it", "MB", sent, fewer, "a tenth of the hosts")


def sizing(figures):
    """The table of docs/clickhouse.md, from the rows measured."""

    def figure(start):
        [value] = (value for what, value in figures.items() if what.startswith(start))
        return value

    def terabytes(*parts):
        return sum(figure(f"Disk for each batch, in {p}") * PARTS[p][1] for p in parts) / 1e12

    at_one_batch_a_second = {
        "Batches a second": 1,
        "Collectors, at one busy core each": figure("Collector CPU") / 1000,
        "Busy cores, all shards": figure("Server CPU") / 1000,
        "TB of raw batches": terabytes("raw batches"),
        "TB of the tiers finer than an hour": terabytes(
            "single windows", "the 1m tier", "the 10m tier"
        ),
        # The 1d tier is not measured, and cannot be larger than the one that it sums.
        "TB of the 1h and 1d tiers, rollups and receipts, at most": terabytes(
            "the 1h tier", "the 1h tier", "rollups", "receipts and the catalog"
        ),
        "TB of the dictionary, at most": terabytes("the dictionary"),
    }
    lines = [["projected", *(f"{hosts:,} hosts" for hosts in FLEETS)], ["---"] * (len(FLEETS) + 1)]
    for what, each in at_one_batch_a_second.items():
        lines.append([what, *(rounded_up(each * hosts / WINDOW_SECONDS) for hosts in FLEETS)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def rounded_up(value):
    return f"{math.ceil(value):,}"


def run(bench):
    first = len(bench.rows)
    common.measure(ClickHouse(bench), parts=(batch_cost, against_sqlite, common.ingest))
    figures = {row["what"]: row["tally"]["median"] for row in bench.rows[first:]}
    print(f"\nSizing, for docs/clickhouse.md:\n\n{sizing(figures)}", flush=True)
