"""Upgrades of release 1's stores that are interrupted, shared, or carried on afterwards."""

import contextlib
import itertools
import re
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import COLLECTOR, released, wait_for
from harness.batches import decode
from harness.clickhouse import Chdb, new_database
from harness.marks import needs_command, needs_root
from harness.network import HANG_UP, Proxy

pytestmark = pytest.mark.skipif(not released.FAKETIME, reason="needs libfaketime")

SENT = (released.FIXTURES / "fleet-v1" / "batches.tally").read_bytes()
STUBS_IN_FULL = (released.FIXTURES / "fleet-v1" / "stubs-in-full.tally").read_bytes()
WEEK = {"from_": released.NOW - 7 * 86400, "to": released.NOW}


def outcomes(collector, upload):
    reply = collector.post("/v1/batches", upload).ok().json()
    return [receipt["outcome"] for receipt in reply["batches"]]


def kept_by(messages):
    """The samples of the default capture's cpu-clock."""
    readings = (r for m in messages if m.capture == b"default" for r in m.readings)
    return sum(reading.kept for reading in readings if reading.event == b"cpu-clock")


def expect_samples(collector, count):
    profile = collector.json("/v1/profile", value="samples", **WEEK)
    (event,) = profile["audit"]["events"]
    assert event["samples"]["kept"] == profile["total"] - profile["lost"] - profile["dropped"]
    assert event["samples"]["kept"] == count


def expect_receipts_and_stubs(collector, old_stub):
    """`old_stub` is the outcome for the full batch of a stub that is two days old."""
    assert set(outcomes(collector, SENT)) == {"duplicate"}
    assert outcomes(collector, STUBS_IN_FULL) == [old_stub, "stored"]
    stored = decode(STUBS_IN_FULL)[old_stub != "stored" :]
    expect_samples(collector, kept_by(decode(SENT) + stored))


def run(tmp_path, *flags, **options):
    command = [COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "data", *flags]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=released.clock_at(), **options
    )


def refusal(tmp_path, *flags):
    with run(tmp_path, *flags) as process:
        log = process.communicate(timeout=120)[1]
    assert process.returncode != 0
    return log


def test_an_sqlite_store_waits_for_its_backup_and_is_carried_on(start_collector, tmp_path):
    data = tmp_path / "data"
    released.place_sqlite_store(data)
    backup = sqlite3.connect(data / "tally.db")
    backup.execute("SELECT count(*) FROM raw").fetchall()
    assert "another program has it open" in refusal(tmp_path)
    backup.close()

    collector = start_collector("--data", data, env=released.clock_at())
    assert "copied" not in collector.log
    assert not (data / "upgrade").exists()
    assert (data / "tally.db").stat().st_mode & 0o077 == 0
    expect_receipts_and_stubs(collector, "stored")


def test_a_mostly_damaged_sqlite_store_is_left_as_it_is(tmp_path):
    path = tmp_path / "data" / "tally.db"
    released.place_sqlite_store(path.parent)
    store = sqlite3.connect(path, isolation_level=None)
    store.execute("UPDATE cells SET rows = substr(rows, 1, 9)")
    store.close()
    before = path.read_bytes()
    assert "damaged block" in refusal(tmp_path)
    assert path.read_bytes() == before


LATE = 1767313500 * 10**9  # from here on, each batch is a block of its own


def batch_to_damage():
    """One of the default capture, with samples, that alone starts at its time on its host."""
    return next(m for m in decode(SENT) if m.start_unix_ns > LATE and kept_by([m]) and not m.stub)


def expect_one_hole(collector, lost):
    assert f"of the host {lost.host.decode()}" in collector.log
    expect_samples(collector, kept_by(decode(SENT)) - kept_by([lost]))
    assert "data_damaged" in finding_codes(collector, **WEEK)
    assert "data_damaged" not in finding_codes(collector, **WEEK | {"to": released.NOW - 86400})
    assert set(outcomes(collector, SENT)) == {"duplicate"}


def finding_codes(collector, **params):
    return {finding["code"] for finding in collector.json("/v1/audit", **params)["findings"]}


def damage_sqlite_store(folder, statement, batch):
    released.place_sqlite_store(folder)
    with contextlib.closing(sqlite3.connect(folder / "tally.db", isolation_level=None)) as store:
        source = "SELECT id FROM sources WHERE instr(identity, :run) AND capture = 'default'"
        window = f"source IN ({source}) AND start = :start"
        values = {"run": batch.run_id.hex().encode(), "start": batch.start_unix_ns}
        assert store.execute(statement.format(source=source, window=window), values).rowcount == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE cells SET rows = substr(rows, 1, 3) "
        "WHERE id IN (SELECT id FROM tiles WHERE tier = 0 AND {window})",
        "DELETE FROM cells WHERE id IN (SELECT id FROM tiles WHERE tier = 0 AND {window})",
        "UPDATE tiles SET facts = substr(facts, 1, 5) WHERE tier = 0 AND {window}",
    ],
    ids=["samples", "row", "facts"],
)
def test_a_damaged_block_is_left_out_and_reported(start_collector, tmp_path, statement):
    lost = batch_to_damage()
    damage_sqlite_store(tmp_path / "data", statement, lost)
    expect_one_hole(start_collector("--data", tmp_path / "data", env=released.clock_at()), lost)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE raw SET body = substr(body, 1, 9) WHERE {window}",
        "UPDATE sources SET span = substr(span, 1, 9) WHERE id = ({source})",
        "UPDATE chunks SET body = substr(body, 1, 9) WHERE id = 7",
    ],
    ids=["raw", "source", "dictionary"],
)
def test_other_damage_does_not_stop_an_upgrade(start_collector, tmp_path, statement):
    damage_sqlite_store(tmp_path / "data", statement, batch_to_damage())
    collector = start_collector("--data", tmp_path / "data", env=released.clock_at())
    assert "left out as damaged" in collector.log
    if "raw" in statement:
        expect_samples(collector, kept_by(decode(SENT)))
    else:
        assert "data_damaged" in finding_codes(collector, capture="default", **WEEK)


@pytest.mark.slow
def test_a_damaged_block_of_clickhouse_is_left_out_and_reported(start_collector, cluster):
    server, database, lost = cluster.servers[0], new_database(), batch_to_damage()
    released.load_clickhouse_tables([server], database)
    its_row = f"tier = 0 AND bucket = {lost.start_unix_ns} AND part = {lost.sequence}"
    source = f"SELECT source FROM {database}.spans WHERE identity LIKE '%{lost.run_id.hex()}%'"
    server.sql(
        f"ALTER TABLE {database}.rollups UPDATE stacks = arrayMap(x -> bitXor(x, 1), stacks) "
        f"WHERE {its_row} AND source IN ({','.join(server.sql(source).split())})"
    )
    running = f"SELECT count() FROM system.mutations WHERE database = '{database}' AND NOT is_done"
    wait_for(lambda: server.sql(running) == "0", "the damage")
    flags = ["--clickhouse", f"{server.url}/{database}"]
    expect_one_hole(start_collector(*flags, env=released.clock_at()), lost)


def test_an_upgrade_that_is_killed_again_and_again_ends_whole(start_collector, tmp_path):
    released.place_sqlite_store(tmp_path / "data")
    for attempt in itertools.count():
        with run(tmp_path) as process:
            line = next(line for line in process.stderr if re.search("upgrading|listening", line))
            time.sleep(0.001 * 1.3**attempt)
            process.kill()
        if "listening" in line:
            break
    collector = start_collector("--data", tmp_path / "data", env=released.clock_at())
    released.expect_released_answers(collector, "sqlite")
    expect_receipts_and_stubs(collector, "stored")


@needs_root
@needs_command("unshare")
def test_an_upgrade_that_is_short_of_disk_changes_nothing(start_collector, spawn, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    data, token = tmp_path / "data", tmp_path / "token"
    data.mkdir()
    token.write_text("admin-token-for-tests")
    mount = f"mount -t tmpfs -o size=16M tmpfs {data} && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = spawn("unshare", "--mount", "sh", "-c", mount, **pipes)
    assert holder.stdout.readline()
    inside = ["nsenter", "--mount", "--target", str(holder.pid)]
    disk = Path(f"/proc/{holder.pid}/root{data}")
    flags = ["--data", data, "--token-file", token]
    released.place_sqlite_store(disk)
    before = (disk / "tally.db").read_bytes()

    for n_refusals in itertools.count():
        (disk / "filler").write_bytes(bytes((16 << 20) - len(before) - n_refusals**2 * 4096))
        command = [*inside, COLLECTOR, "--listen", "127.0.0.1:0", *flags]
        process = spawn(*command, stderr=subprocess.PIPE, text=True, env=released.clock_at())
        log = [*itertools.takewhile(lambda line: "is complete" not in line, process.stderr)]
        if (disk / "tally.db").read_bytes() != before:
            break
        assert process.wait() != 0 and "make room" in "".join(log), log
        assert not (disk / "upgrade").exists()
    process.kill()
    process.wait()
    assert n_refusals > 5
    (disk / "filler").unlink()
    collector = start_collector(*flags, prefix=inside, env=released.clock_at())
    released.expect_released_answers(collector, "sqlite")
    expect_receipts_and_stubs(collector, "stored")


def test_a_released_sqlite_store_moves_to_clickhouse(start_collector, cluster, tmp_path):
    flags = ["--clickhouse", f"{cluster.servers[0].url}/{new_database()}"]
    released.place_sqlite_store(tmp_path / "data")
    with run(tmp_path, *flags, "--migrate") as process:
        assert "complete" in process.communicate(timeout=120)[1]
    assert (tmp_path / "data" / "tally.db").read_bytes() == released.unzipped(
        "fleet-v1/tally.db.gz"
    )
    expect_receipts_and_stubs(start_collector(*flags, env=released.clock_at()), "duplicate")


def statement(request):
    query = parse_qs(urlsplit(request.path).query).get("query")
    return query[0] if query else request.body.decode()


@pytest.mark.slow
def test_clickhouse_resumes_and_needs_only_the_documented_rights(
    start_collector, cluster, tmp_path
):
    server, database = cluster.servers[0], new_database()
    released.load_clickhouse_tables([server], database)
    # This batch's rows were written, and its collector died before it could acknowledge it.
    cut_short = next(m for m in reversed(decode(SENT)) if m.start_unix_ns > 1767313500 * 10**9)
    its_receipt = f"start = {cut_short.start_unix_ns} AND sequence = {cut_short.sequence}"
    server.sql(f"CREATE TABLE {database}.copy AS {database}.receipts")
    server.sql(
        f"INSERT INTO {database}.copy SELECT tier, period, run, sequence, entry, "
        f"if({its_receipt}, 1, state), source, start FROM {database}.receipts"
    )
    server.sql(f"DROP TABLE {database}.receipts")
    server.sql(f"RENAME TABLE {database}.copy TO {database}.receipts")

    def old_rows():
        return int(server.sql(f"SELECT count() FROM {database}.rollups FINAL"))

    before = old_rows()
    with Proxy(server) as proxy:
        flags = ["--clickhouse", f"{proxy.url}/{database}"]
        # Between a block's rows and the marks that have them summed.
        proxy.rule = lambda r: HANG_UP if "INSERT INTO marks_v2" in statement(r) else None
        assert "old tables are unchanged" in refusal(tmp_path, *flags)
        assert old_rows() == before
        proxy.heal()
        collector = start_collector(*flags, env=released.clock_at())
        assert "resuming" in collector.log
        allowed = r"SELECT|INSERT INTO|CREATE TABLE IF NOT EXISTS|ALTER TABLE \S+ DELETE"
        assert [s for s in map(statement, proxy.requests) if not re.match(allowed, s)] == []
        assert "stored" in outcomes(collector, SENT)
        expect_receipts_and_stubs(collector, "duplicate")
    wait_for(lambda: old_rows() == 0, "the old rows to go")


def test_an_upgrade_shuts_out_older_collectors_and_waits_for_their_writes(cluster, tmp_path):
    server, database = cluster.servers[0], new_database()
    released.load_clickhouse_tables([server], database)
    server.sql(
        f"INSERT INTO {database}.documents SELECT 'compactors', 'running', 1, "
        "(toInt64(now()) + 35) * 1000000000, ''"
    )
    with run(tmp_path, "--clickhouse", f"{server.url}/{database}") as process:
        try:
            waiting = next(line for line in process.stderr if re.search("waiting|listening", line))
        finally:
            process.kill()
    assert "waiting" in waiting
    assert server.sql(f"SELECT max(version) FROM {database}.schema_versions") == "2"
    assert server.sql(f"SELECT count() FROM {database}.spans_v2") == "0"


def test_an_upgrade_notices_an_older_collectors_write(cluster, tmp_path):
    server, database = cluster.servers[0], new_database()
    released.load_clickhouse_tables([server], database)

    def write_meanwhile(request):
        if "INSERT INTO spans_v2" in statement(request):
            proxy.heal()
            server.sql(f"INSERT INTO {database}.documents VALUES ('a', 'b', {2**62}, 0, '')")

    with Proxy(server) as proxy:
        proxy.rule = write_meanwhile
        assert "older collector wrote" in refusal(
            tmp_path, "--clickhouse", f"{proxy.url}/{database}"
        )
    assert server.sql(f"SELECT count() FROM {database}.rollups") != "0"


@pytest.mark.long
def test_collectors_upgrade_two_shards_together(start_collector, cluster, tmp_path):
    database = new_database()
    released.load_clickhouse_tables(cluster.servers, database)
    flags = cluster.flags(database)
    with run(tmp_path, *flags) as process:
        log = [*itertools.takewhile(lambda line: "copied 1 of" not in line, process.stderr)]
        assert process.poll() is None, "".join(log)
        process.kill()
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(start_collector, *flags, env=released.clock_at()) for _ in range(3)]
        collectors = [start.result() for start in starts]
    released.expect_released_answers(collectors[0], "clickhouse")
    expect_receipts_and_stubs(collectors[1], "duplicate")


@pytest.mark.long
def test_a_current_engine_is_upgraded(start_collector, tmp_path):
    with contextlib.ExitStack() as stack:
        server = Chdb(tmp_path / "chdb", stack).start()
        released.load_clickhouse_tables([server], "tally")
        collector = start_collector("--clickhouse", server.url, env=released.clock_at())
        released.expect_released_answers(collector, "clickhouse")
        expect_receipts_and_stubs(collector, "duplicate")
