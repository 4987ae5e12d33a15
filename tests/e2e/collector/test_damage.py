"""Damage to an SQLite store is noticed and repaired, and backups work while a collector runs."""

import contextlib
import sqlite3
import subprocess
import time

import pytest
from harness import COLLECTOR, wait_for
from harness.batches import PERIOD, Batch

DAY, PAGE = 86400, 4096


def fill(collector, age):
    batches = [Batch(f"web-{n}", start=time.time() - age).add("main;work") for n in range(5)]
    assert collector.upload(*batches)["stored"] == 5


def answer(collector):
    """How many samples the store has, and whether it says that some are damaged."""
    profile = collector.json("/v1/profile", from_=int(time.time()) - 9 * DAY)
    damaged = any(finding["code"] == "data_damaged" for finding in profile["audit"]["findings"])
    assert not damaged or profile["audit"]["verdict"] != "sound"
    return profile["total"] // PERIOD, damaged


def check(data):
    done = subprocess.run(
        [COLLECTOR, "--data", data, "--check"], capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout


def damage(collector, table, bits):
    """Flips `bits` of one byte of a table's first page, while the collector is stopped."""
    collector.stop()
    path = collector.data / "tally.db"
    with contextlib.closing(sqlite3.connect(path)) as store:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
        [page] = store.execute(query, [table]).fetchone()
    content = bytearray(path.read_bytes())
    content[page * PAGE - 30] ^= bits
    path.write_bytes(content)


def test_a_flipped_bit_is_named_and_corrected(collector):
    fill(collector, 5 * DAY)
    assert check(collector.data) == (0, "the store is intact\n")
    damage(collector, "blocks", 0x10)
    status, report = check(collector.data)
    assert status == 1 and "of the table blocks: a flipped bit" in report
    assert answer(collector.start()) == (5, False)
    assert collector.metric("store_repairs_total") > 0
    assert check(collector.data)[0] == 0


def test_a_damaged_block_is_rebuilt_from_its_raw_batch(collector):
    fill(collector, 60)
    damage(collector, "cells", 0xFF)
    status, report = check(collector.data)
    assert status == 1 and "block of the source" in report
    collector.start()
    wait_for(lambda: answer(collector) == (5, False), "the repair")
    wait_for(lambda: "the store is repaired" in collector.log, "the log line")
    assert check(collector.data)[0] == 0


def test_what_cannot_be_rebuilt_is_flagged_and_the_rest_goes_on(collector):
    fill(collector, 5 * DAY)
    damage(collector, "cells", 0xFF)
    assert answer(collector.start()) == (0, True)
    wait_for(lambda: "the store is repaired" in collector.log, "the repair")
    wait_for(lambda: collector.metric("store_damaged") == 5, "a hole for each host")
    fill(collector, 60)
    assert answer(collector) == (5, True)
    assert "damaged" in collector.get("/healthz").text
    status, report = check(collector.data)
    assert status == 1 and report.count("lost to earlier damage") == 5


@pytest.mark.parametrize("method", ["VACUUM INTO", "backup"])
def test_a_backup_of_a_running_collector_opens(start_collector, method):
    original, restored = start_collector(), start_collector()
    restored.stop()
    copy = restored.data / "tally.db"
    copy.unlink()
    fill(original, 60)
    with contextlib.closing(sqlite3.connect(original.data / "tally.db")) as store:
        if method == "backup":
            with contextlib.closing(sqlite3.connect(copy)) as target:
                store.backup(target)
        else:
            store.execute("VACUUM INTO ?", [str(copy)])
    assert check(restored.data)[0] == 0
    assert answer(restored.start()) == (5, False)
    assert restored.metric("store_repairs_total") == 0
    damage(restored, "blocks", 0x10)
    assert check(restored.data)[0] == 1


def test_a_long_backup_pushes_ingest_back_and_is_logged(start_collector):
    collector = start_collector("--max-size", "4M")

    def upload():
        return collector.post("/v1/batches", Batch("web").add("main;work").upload()).status

    with contextlib.closing(sqlite3.connect(collector.data / "tally.db")) as backup:
        backup.executescript("BEGIN; SELECT * FROM totals")
        wait_for(lambda: any(upload() != 200 for _ in range(20)), "push-back")
        assert upload() in (503, 507)
        wait_for(lambda: "such as a backup" in collector.log, "the log line")
        assert collector.metric("store_bytes") <= 4 << 20
    wait_for(lambda: upload() == 200, "room")
