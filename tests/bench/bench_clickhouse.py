"""
The ClickHouse back end on one Debian server: what a batch costs, from which docs/clickhouse.md
projects larger fleets, and the same ingest as is measured for SQLite.
"""

import shutil
import time
from contextlib import contextmanager

import bench_collector as common
from harness import wait_for
from harness.clickhouse import Cluster
from harness.simulator import simulate

HOUR = 3600
PARTS = {
    "raw batches": "table = 'batches'",
    "single windows": "table = 'rollups' AND partition LIKE '(0,%'",
    "the 1m tier": "table = 'rollups' AND partition LIKE '(1,%'",
    "the 10m tier": "table = 'rollups' AND partition LIKE '(2,%'",
    "the 1h tier": "table = 'rollups' AND partition LIKE '(3,%'",
    "the dictionary and receipts": "table IN ('dictionary', 'receipts')",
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
            return not merging and not any(common.metric(collector, name) for name in busy)

        wait_for(is_idle, "compaction", seconds=HOUR, every=0.5)
        return time.monotonic() - started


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

        backend.server.sql("OPTIMIZE TABLE tally.rollups FINAL")
        for what, which in PARTS.items():
            size = backend.server.sql(
                f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND {which}"
            )
            row(f"Disk for each batch, in {what}", "bytes", int(size) / sent["batches"])


def run(bench):
    common.measure(ClickHouse(bench), parts=(batch_cost, common.ingest))
