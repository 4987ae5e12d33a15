"""What release 1 stored gives the answers that it gave then, field for field."""

import subprocess

import pytest
from harness import AGENT, released
from harness.clickhouse import Cluster
from harness.released_changes import reconcile

pytestmark = pytest.mark.skipif(not released.FAKETIME, reason="needs libfaketime")


def test_a_recording_in_report():
    for flags, output_format, answer in released.recorded_answers("report"):
        command = [AGENT, "report", released.RECORDING, *flags]
        # A pprof now has inlined calls by default, from whatever debug info this machine has.
        command += ["--detail", "functions"] * (output_format == "pprof")
        output = subprocess.run(command, capture_output=True, check=True).stdout
        old, new, _ = reconcile(answer, released.content(output, output_format), output_format)
        found = list(released.differences(old, new))
        assert not found, flags


def test_a_recording_in_a_collector(start_collector):
    collector = start_collector(*released.FOR_EVER, env=released.clock_at())
    collector.post("/v1/batches", released.RECORDING.read_bytes()).ok()
    released.expect_released_answers(collector, "recording")


def test_a_spool(start_collector, tmp_path):
    collector = start_collector(*released.FOR_EVER, env=released.clock_at(released.SPOOL_NOW))
    released.deliver_spool(tmp_path / "agent", collector)
    released.expect_released_answers(collector, "spool")


def test_an_sqlite_store(start_collector, tmp_path):
    released.place_sqlite_store(tmp_path / "released")
    collector = start_collector("--data", tmp_path / "released", env=released.clock_at())
    released.expect_released_answers(collector, "sqlite")


@pytest.mark.slow
def test_clickhouse_tables(start_collector, tmp_path):
    with Cluster(tmp_path, shards=1) as cluster:
        (server,) = cluster.start().servers
        released.load_clickhouse_tables([server], "tally")
        collector = start_collector("--clickhouse", server.url, env=released.clock_at())
        released.expect_released_answers(collector, "clickhouse")
