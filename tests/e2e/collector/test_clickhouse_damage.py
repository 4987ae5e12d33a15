"""Damage in ClickHouse: rows that changed or vanished, and files that the server cannot read."""

import contextlib
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from harness import COLLECTOR, wait_for
from harness.batches import Batch
from harness.clickhouse import CLUSTER, Chdb, new_database
from harness.workloads import read_folded

DAY = 86400
HOSTS = ["a", "b"]
WEEK = {"from_": "-7d", "value": "samples"}
TABLES = ["blocks", "catalog", "marks", "batches", "receipts", "dictionary", "spans", "horizons"]


class Store:
    """Two hosts, each with a window of a quarter of an hour ago, and one of three days ago."""

    def __init__(self, server, start_collector, database=None, flags=()):
        self.server, self.database = server, database or new_database()
        self.flags = ["--clickhouse", f"{server.url}/{self.database}", *flags]
        self.start = lambda: start_collector(*self.flags)
        self.collector, self.now = self.start(), int(time.time()) // 600 * 600
        self.truth = {}
        self.send("recent", self.now - 900)
        self.send("old", self.now - 3 * DAY)
        self.wait_for_compaction()

    def send(self, name, start):
        batches = [Batch(host, start).add(f"main;{name};{host}", 3) for host in HOSTS]
        assert {r["outcome"] for r in self.collector.upload(*batches)["batches"]} == {"stored"}
        self.truth |= {("app", "main", name, host): 3 for host in HOSTS}

    def sql(self, statement):
        return self.server.sql(re.sub(r"\b(\w+_v2)", rf"{self.database}.\1", statement))

    def wait_for_compaction(self):
        due = f"tier = 1 OR bucket < {(self.now - 2 * DAY) * 10**9}"
        marks = f"SELECT 1 FROM marks_v2 WHERE {due} GROUP BY tier, bucket, source, token"
        wait_for(lambda: not self.sql(f"{marks} HAVING sum(pending) > 0"), "compaction", every=0.1)

    def dump(self, table, condition="1"):
        statement = f"SELECT * FROM {self.database}.{table}_v2 WHERE {condition} FORMAT RowBinary"
        return self.server.request("POST", "/", statement.encode(), token="").ok().body

    def replace(self, table, rows):
        """Returns whether ClickHouse took them."""
        self.sql(f"TRUNCATE TABLE {table}_v2")
        params = {"query": f"INSERT INTO {self.database}.{table}_v2 FORMAT RowBinary"}
        return not rows or self.server.request("POST", "/", rows, params, token="").status == 200

    def remove(self, table, condition):
        assert self.dump(table, condition)
        assert self.replace(table, self.dump(table, f"NOT ({condition})"))

    def change(self, table, condition, column, value):
        """As if ClickHouse had been given another value, so its own checksums are good."""
        names = [line.split()[0] for line in self.sql(f"DESCRIBE {table}_v2").splitlines()]
        columns = ", ".join(value if name == column else name for name in names)
        select = f"SELECT {columns} FROM {self.database}.{table}_v2 WHERE {condition}"
        changed = self.server.request("POST", "/", f"{select} FORMAT RowBinary".encode(), token="")
        assert changed.ok().body
        assert self.replace(table, self.dump(table, f"NOT ({condition})") + changed.body)

    def folder(self, table):
        return self.server.folder / "data" / "data" / self.database / f"{table}_v2"

    def stacks(self, **params):
        reply = self.collector.get("/v1/profile", format="folded", **WEEK | params)
        return read_folded(reply.ok().text)

    def says_damaged(self, **params):
        return "data_damaged" in self.collector.get("/v1/profile", **WEEK | params).ok().text

    def check(self):
        command = [COLLECTOR, "--data", self.collector.data, *self.flags, "--check"]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    def expect_repair(self, found):
        assert found in self.check().stdout
        self.collector = self.start()

        def is_whole():
            return not self.says_damaged() and "intact" in self.check().stdout

        wait_for(is_whole, "the repair", every=0.3)
        assert self.stacks() == self.truth


@pytest.fixture
def store(clickhouse, start_collector):
    """Its collector is stopped."""
    store = Store(clickhouse, start_collector)
    store.collector.stop()
    return store


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


def test_changed_and_missing_rows_are_rebuilt_from_finer_data(store):
    assert store.check().returncode == 0
    doubled = "arrayMap(x -> x * 2, counts)"
    store.change("blocks", "tier = 4 AND kind = 1", "counts", doubled)
    store.change("blocks", "tier = 1 AND kind = 0", "source", "bitXor(source, 1)")
    store.remove("blocks", "tier = 0")
    store.change("dictionary", "body LIKE '%recent%'", "body", "replaceOne(body, 'rec', 'dec')")
    assert "the row of dictionary_v2" in store.check().stdout
    store.collector = store.start()
    windows = {"from_": store.now - 900, "to": store.now - 890, "value": "samples"}
    minute = windows | {"to": store.now - 840}
    assert store.stacks(from_="-7d", to="-1d") == {
        k: v for k, v in store.truth.items() if "old" in k
    }

    def is_whole():
        totals = [(windows, 6), (minute, 6), (WEEK, 12)]
        answers = [store.collector.json("/v1/profile", **query) for query, _ in totals]
        for answer, (_, total) in zip(answers, totals, strict=True):
            assert answer["total"] == total or "data_damaged" in str(answer)
        return "data_damaged" not in str(answers) and "the block" not in store.check().stdout

    wait_for(is_whole, "the repair", every=0.3)
    # A bad row is repaired once a query has met it, and those above may not have read every name.
    wait_for(lambda: store.stacks() == store.truth and not store.says_damaged(), "whole names")


def test_a_lost_span_is_rebuilt_from_raw_batches(store):
    store.remove("spans", "1")
    store.expect_repair("the span")


def test_lost_marks_are_restored(store):
    store.collector = store.start()
    sums = {table: store.dump(table, "tier > 0") for table in ["blocks", "catalog"]}
    store.send("late", store.now - 890)
    store.collector.stop()
    for table, before in sums.items():
        store.replace(table, before + store.dump(table, "tier = 0"))
    store.replace("marks", b"")
    store.collector = store.start()
    assert store.stacks() == store.truth


def test_a_block_with_no_copy_is_a_hole_and_compaction_goes_on(store):
    source = store.sql("SELECT min(source) FROM blocks_v2")
    store.remove("blocks", f"source = {source} AND tier = 2 AND part != 0")
    store.collector = store.start()
    store.send("late", store.now - 3 * DAY + 10)
    store.wait_for_compaction()
    [(*_, name, host)] = store.truth.keys() - store.stacks().keys()
    [other] = set(HOSTS) - {host}
    assert name == "old"
    assert store.says_damaged() and store.says_damaged(match=f"host={host}")
    assert not store.says_damaged(match=f"host={other}") and not store.says_damaged(from_="-1d")
    assert "tally_collector_store_damaged 1\n" in store.collector.get("/metrics").text
    assert "lost to earlier damage" in store.check().stdout


def test_a_lost_raw_batch_spoils_only_lines(store):
    store.remove("batches", "1")
    assert "the raw batch" in store.check().stdout
    store.collector = store.start()
    wait_for(lambda: store.says_damaged(from_="-1h", detail="lines"), "the finding")
    assert not store.says_damaged(from_="-1h")


def test_queries_go_around_a_part_that_the_server_cannot_read(store):
    store.sql("DETACH TABLE blocks_v2")
    for path in store.folder("blocks").glob("4-*/counts.bin"):
        flip(path, 8 * path.stat().st_size - 1)
    store.sql("ATTACH TABLE blocks_v2")
    assert re.search(r"the part 4-\S+ of the table blocks_v2", store.check().stdout)
    store.collector = store.start()
    assert store.stacks() == store.truth and not store.says_damaged()
    assert "cannot read its part" in store.collector.log
    assert "tally_collector_store_damaged 0" not in store.collector.get("/metrics").text


def test_check_creates_nothing(clickhouse, tmp_path):
    database = new_database()
    command = [
        COLLECTOR,
        "--data",
        tmp_path,
        "--clickhouse",
        f"{clickhouse.url}/{database}",
        "--check",
    ]
    assert "has no store" in subprocess.run(command, capture_output=True, text=True).stderr
    assert database not in clickhouse.sql("SHOW DATABASES")


def test_a_rejected_batch_does_not_grow_the_dictionary(clickhouse, start_collector):
    store = Store(clickhouse, start_collector)
    entries = "SELECT uniqExact(kind, id) FROM dictionary_v2"
    before = store.sql(entries)
    other_unit = Batch("a").add("never;seen").reading(weight_unit=b"bytes")
    expired = Batch("a", store.now - 400 * DAY).add("never;kept")
    receipts = store.collector.upload(other_unit, expired)["batches"]
    assert [receipt["outcome"] for receipt in receipts] == ["rejected"] * 2
    assert store.sql(entries) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [pytest.param([], marks=pytest.mark.long), ["--clickhouse-cluster", CLUSTER]],
    ids=["plain", "cluster"],
)
def test_the_documented_grants_are_enough(start_collector, tmp_path, flags):
    """The current engine has only those in every test. This one covers what the others do not."""
    with contextlib.ExitStack() as stack:
        engine = Chdb(tmp_path / "engine", stack).start()
        command = [COLLECTOR, "--data", tmp_path, "--clickhouse", f"{engine.url}/other"]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert "docs/clickhouse.md lists the grants" in refused.stderr
        store = Store(engine, start_collector, "tally", flags)
        assert "tally_collector_store_up 1" in store.collector.get("/metrics").text
        store.collector.request("DELETE", "/v1/data", params={"match": "host=a"}).ok()
        assert store.stacks() == {stack: n for stack, n in store.truth.items() if "a" not in stack}
        assert store.check().returncode == 0
        assert "privileges" not in store.collector.log
        # The engine has one session, which keeps the settings that the collector sent.
        sent = engine.sql("SELECT name, is_obsolete FROM system.settings WHERE changed")
        assert "skip_unavailable_shards\t0" in sent and "\t1" not in sent


@pytest.mark.long
def test_a_rebuilt_block_is_not_dropped_as_a_repeated_insert(start_collector, tmp_path):
    """With the window that replicated tables have by default."""
    with contextlib.ExitStack() as stack:
        engine = Chdb(tmp_path / "engine", stack, ["GRANT ALTER SETTINGS ON *.*"]).start()
        store = Store(engine, start_collector)
        store.sql("ALTER TABLE blocks_v2 MODIFY SETTING non_replicated_deduplication_window = 99")
        for _ in range(2):
            store.collector.stop()
            store.sql("ALTER TABLE blocks_v2 DELETE WHERE tier = 4 SETTINGS mutations_sync = 1")
            store.expect_repair("the block")


def flip_in_a_row(store, table, choose):
    rows = store.dump(table)
    while rows:
        changed, bit = bytearray(rows), choose.randrange(8 * len(rows))
        changed[bit // 8] ^= 1 << bit % 8
        if store.replace(table, changed):
            return f"bit {bit} of the rows of {table}"


def flip_in_a_file(store, table, choose):
    store.sql(f"DETACH TABLE {table}_v2")
    files = [p for p in sorted(store.folder(table).glob("*_*/*")) if p.stat().st_size]
    if files:
        path = choose.choice(files)
        flip(path, bit := choose.randrange(8 * path.stat().st_size))
    store.sql(f"ATTACH TABLE {table}_v2")
    return files and f"bit {bit} of {Path(*path.parts[-3:])}"


def picture_or_none(reply):
    """None if it owns up. Some of the server's errors name no part that a query could go around."""
    if "data_damaged" in reply.text or (reply.status == 503 and "DB::Exception" in reply.text):
        return None
    return [reply.ok().json()[key] for key in ("total", "names", "nodes")]


@pytest.mark.slow
@pytest.mark.parametrize("n_flips", [6, pytest.param(None, marks=pytest.mark.long)])
def test_no_flipped_bit_gives_a_wrong_answer_that_says_nothing(store, n_flips):
    intact = {table: store.dump(table) for table in [*TABLES, "documents"]}
    questions = [WEEK, WEEK | {"from_": store.now - 900, "to": store.now - 890, "detail": "lines"}]

    def answers():
        collector = store.start()
        replies = [collector.get("/v1/profile", **question) for question in questions]
        collector.kill()
        return [picture_or_none(reply) for reply in replies]

    right = answers()
    assert [total for total, *_ in right] == [12, 6]
    choose = random.Random(1)
    for _ in range(n_flips or int(os.environ.get("TALLY_TEST_FLIPS", "100"))):
        for table, rows in intact.items():
            assert store.replace(table, rows)
        store.sql("SYSTEM DROP MARK CACHE")  # which would keep a damaged part's offsets
        table = choose.choice([*TABLES, "blocks", "blocks", "dictionary"])
        where = choose.choice([flip_in_a_row, flip_in_a_file])(store, table, choose)
        for answer, expected in zip(answers(), right, strict=True):
            assert answer in (None, expected), where
