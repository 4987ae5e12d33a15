"""No mistaken setting, wrong clock or greedy host erases history, and the store is private."""

import contextlib
import os
import re
import signal
import sqlite3
import stat
import struct
import subprocess
import time

import pytest
from harness import COLLECTOR, wait_for
from harness.batches import PERIOD, Batch
from harness.clickhouse import new_database, with_checksum
from harness.clock import Clock, needs_faketime

HOUR, DAY, NS = 3600, 86400, 10**9


@pytest.fixture(params=["sqlite", pytest.param("clickhouse", marks=pytest.mark.slow)])
def store(request):
    """The flags for a new store of each kind."""
    if request.param == "sqlite":
        return []
    return ["--clickhouse", f"{request.getfixturevalue('clickhouse').url}/{new_database()}"]


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


def batch(age=60, host="web"):
    return Batch(host, start=time.time() - age).add("main;work")


def fill(collector, days=29, offset=0):
    ages = [day * DAY + 600 - offset for day in range(days)]
    assert collector.upload(*map(batch, ages))["stored"] == days


def profile(collector, age=100 * DAY, **query):
    now = int(time.time())
    return collector.json("/v1/profile", from_=now - age, to=now + 2 * DAY, **query)


def samples(collector, **query):
    return profile(collector, **query)["total"] // PERIOD


def findings(collector, **query):
    return {finding["code"] for finding in profile(collector, **query)["audit"]["findings"]}


def hold(collector):
    text = collector.get("/metrics").text
    return float(re.search(r"^tally_collector_expiry_hold_seconds (\S+)$", text, re.M)[1])


@contextlib.contextmanager
def restarted(collector, *flags):
    command = collector.command
    collector.stop()
    collector.command = [*command, *map(str, flags)]
    try:
        yield collector.start()
    finally:
        collector.stop()
        collector.command = command


def refusal(collector, *flags):
    command = [*collector.command, "--listen", "127.0.0.1:0", *flags]
    collector.stop()
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=30, check=False, env=collector.env
    )
    assert done.returncode == 2, done.stderr
    return done.stderr


def sql(collector, statement):
    """Changes a stopped collector's store. After VACUUM, the next start renews its checksums."""
    with contextlib.closing(sqlite3.connect(collector.data / "tally.db")) as database:
        database.executescript(f"{statement}; VACUUM")


def forget_the_last_run(collector):
    """Leaves the store as the first release did, which kept no record of its limits or clock."""
    collector.stop()
    sql(collector, "DELETE FROM documents WHERE kind = 'retention'")


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("retention", "30", "30d for days"),
        ("retention", "3M", "months or minutes"),
        ("retention", "1.5 M", "months or minutes"),
        ("raw-retention", "24", "24h for hours"),
        ("host-expiry", "24", "has no unit"),
        ("max-size", "20", "at least 4M"),
    ],
)
def test_an_ambiguous_value_is_refused(tmp_path, key, value, complaint):
    (tmp_path / "conf").write_text(f"{key} = {value}\n")
    for flags in ([f"--{key}", value], ["--config", tmp_path / "conf"]):
        command = [COLLECTOR, "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_minutes_and_zero_still_work(start_collector):
    collector = start_collector("--retention", "3m", "--raw-retention", "0", "--host-expiry", "1H")
    assert "kept for only 180 seconds" in collector.log


def test_a_much_shorter_retention_needs_confirming(start_collector, store):
    collector = start_collector(*store)
    fill(collector)
    message = refusal(collector, "--retention", "7d")
    assert "--retention 7d erases 75% of the stored history: 21d" in message
    assert "--confirm-expiry" in message
    assert samples(collector.start()) == 29
    with restarted(collector, "--retention", "27d"):
        assert samples(collector, age=26 * DAY - 2 * HOUR) == 26
    with restarted(collector, "--retention", "156h", "--confirm-expiry"):
        assert samples(collector) == 7
        assert "data_expired" not in findings(collector)
    with restarted(collector, "--retention", "156h"):
        assert samples(collector) == 7


def test_a_confirmation_left_in_the_config_counts_once(collector, tmp_path):
    config = tmp_path / "conf"
    config.write_text("confirm-expiry = true\n")
    fill(collector)
    for _ in range(2):
        with restarted(collector, "--config", config, "--retention", "156h"):
            assert samples(collector) == 7
    for _ in range(2):
        assert "at the last start too" in refusal(
            collector, "--config", config, "--retention", "3h"
        )
    refusal(collector, "--retention", "3h")
    with restarted(collector, "--config", config, "--retention", "3h"):
        assert samples(collector) == 1


def test_a_collector_cannot_join_a_shared_store_and_erase_it(start_collector, clickhouse):
    store = ["--clickhouse", f"{clickhouse.url}/{new_database()}"]
    first, second = start_collector(*store), start_collector(*store)
    fill(first)
    assert "erases 96%" in refusal(second, "--retention", "1d")
    assert samples(first) == 29


def test_a_store_with_no_record_of_its_limits_is_guarded_too(collector):
    fill(collector)
    assert collector.upload(batch(20 * HOUR))["stored"] == 1
    forget_the_last_run(collector)
    assert "stored history" in refusal(collector, "--retention", "30s")
    assert "stored raw batches" in refusal(collector, "--raw-retention", "24m")
    assert (samples(collector.start()), hold(collector)) == (30, 0)


@needs_faketime
@pytest.mark.parametrize("recorded", [True, False])
def test_an_old_backup_is_served_whole(start_collector, clock, recorded):
    clock.set(-35 * DAY)
    collector = start_collector(env=clock.env)
    fill(collector, offset=-35 * DAY)
    collector.stop()
    if not recorded:
        forget_the_last_run(collector)
    clock.set(0)
    assert collector.start().upload(batch())["stored"] == 1
    assert "35d later than the store last knew it" in collector.log
    wait_for(lambda: hold(collector) < DAY, "the hold to run")
    left = hold(collector)
    collector.stop()
    assert DAY - 600 < hold(collector.start()) <= left
    assert samples(collector) == 30
    with restarted(collector, "--retention", "90d"):
        assert samples(collector) == 30


@needs_faketime
def test_a_clock_that_is_ahead_erases_nothing(start_collector, store, clock):
    collector = start_collector(*store, env=clock.env)
    fill(collector)
    clock.set(35 * DAY)
    wait_for(lambda: hold(collector), "a hold while running")
    assert samples(collector) == 29
    collector.stop(signal.SIGKILL)
    assert "stored history" in refusal(collector, "--retention", "1d")
    assert hold(collector.start()) > 0
    assert collector.upload(batch())["stored"] == 1
    clock.set(0)
    wait_for(lambda: not hold(collector), "the hold to end")
    assert collector.upload(batch())["stored"] == 1
    assert samples(collector) == 31


@needs_faketime
def test_a_clock_that_is_behind_loses_no_batch_and_no_detail(start_collector, store, clock):
    collector = start_collector(*store, env=clock.env)
    fill(collector)
    age = 10 * DAY + 12 * HOUR  # between two batches, even if the hour turns
    before = profile(collector, age)
    clock.set(-400 * DAY)
    wait_for(lambda: hold(collector), "a hold")
    late = batch()
    assert collector.upload(late)["retry"] == 1
    collector.stop()
    after = profile(collector.start(), age)
    assert (after["total"], after["resolution_ns"]) == (before["total"], before["resolution_ns"])
    clock.set(0)
    wait_for(lambda: not hold(collector), "the hold to end")
    assert collector.upload(late)["stored"] == 1
    assert samples(collector) == 30


def horizons_at(now):
    """What a collector leaves whose clock read `now`: those of the five tiers, and the raw one."""
    ages = [4 * HOUR, 36 * HOUR, 4 * DAY, 30 * DAY, 30 * DAY, DAY]
    return [(int(now) - age) // HOUR * HOUR * NS for age in ages]


def assert_takes_the_present(collector):
    assert collector.upload(batch(), batch(3 * DAY))["stored"] == 2
    assert samples(collector) == 2
    assert samples(collector, age=600, detail="lines") == 1


def test_horizons_in_the_future_come_back(collector):
    fill(collector)
    forget_the_last_run(collector)
    for position, start in enumerate(horizons_at(time.time() + 35 * DAY)):
        sql(collector, f"REPLACE INTO horizons VALUES ({position}, {start})")
    assert_takes_the_present(collector.start())
    assert "data_expired" in findings(collector)


def test_horizons_in_the_future_come_back_in_clickhouse(start_collector, clickhouse):
    database, ahead = new_database(), int(time.time()) + 35 * DAY
    collector = start_collector("--clickhouse", f"{clickhouse.url}/{database}")
    collector.stop()
    rows = [struct.pack("<BqB6q", slot, ahead * NS, 6, *horizons_at(ahead)) for slot in range(64)]
    body = b"".join(map(with_checksum, rows))
    insert = {"query": f"INSERT INTO {database}.horizons_v2 FORMAT RowBinary"}
    clickhouse.request("POST", "/", body, insert, token="").ok()
    check = [COLLECTOR, "--data", collector.data, "--clickhouse", f"{clickhouse.url}/{database}"]
    assert b"intact" in subprocess.check_output([*check, "--check"])
    assert_takes_the_present(collector.start())


def bulky(host, start):
    """Some 60 kB of names that never repeat, and so fill the dictionaries too."""
    made = Batch(host, start=start)
    for _ in range(100):
        made.add(["main", os.urandom(600).hex()])
    return made


def send(collector, *batches):
    """As an agent does, until the collector has room."""
    body = b"".join(made.upload() for made in batches)

    def accepted():
        reply = collector.post("/v1/batches", body)
        return reply.status != 503 and reply.ok().json()

    assert wait_for(accepted, "room in the store", every=0.02)["rejected"] == 0


@pytest.mark.parametrize("ahead", [8 * HOUR, -300])
def test_a_host_that_fills_the_store_harms_only_itself(start_collector, ahead):
    collector = start_collector("--max-size", "4M")
    fill(collector)
    start = time.time() + ahead
    for i in range(70):
        send(collector, bulky("greedy", start + i), batch(200 - i))
    assert samples(collector, match="host=web") == 29 + 70
    assert samples(collector, match="host=web", age=HOUR, detail="lines") == 1 + 70
    assert "data_expired" not in findings(collector, match="host=web")
    assert samples(collector, match="host=greedy") < 7000
    assert "data_expired" in findings(collector, match="host=greedy")
    assert "data_expired" in findings(collector)
    lines = collector.get("/v1/profile", to=int(start) + 600, detail="lines")
    assert "more than its share" in lines.error(410)


def test_hosts_with_a_wrong_clock_harm_only_themselves_even_as_a_majority(start_collector):
    collector = start_collector("--max-size", "4M")
    fill(collector)
    start = time.time() + 8 * HOUR
    for i in range(40):
        send(collector, bulky("fast-1", start + i), bulky("fast-2", start + i), batch(200 - i))
    assert "data_expired" in findings(collector, match="host=~fast-.*")
    assert samples(collector, match="host=web") == 29 + 40


def test_an_answer_says_that_its_range_was_given_up(start_collector):
    collector = start_collector("--max-size", "0")
    now = time.time()
    send(collector, *(bulky(f"web-{i % 4}", now - (80 - i) * 8 * HOUR) for i in range(80)))
    assert re.search(r"--max-size 4.0.MiB erases \d\d%", refusal(collector, "--max-size", "4M"))
    assert samples(collector.start()) == 8000
    with restarted(collector, "--max-size", "4M", "--confirm-expiry"):
        wait_for(lambda: samples(collector) < 8000, "old data to go")
        old = collector.json("/v1/profile", from_="-28d", to="-26d")
        assert old["total"] == 0
        assert "data_expired" in {finding["code"] for finding in old["audit"]["findings"]}
        assert old["audit"]["verdict"] != "sound"


def test_only_its_user_can_read_the_store(start_collector, tmp_path):
    folder = tmp_path / "made-by-hand"
    folder.mkdir(0o755)
    prefix = ["sh", "-c", 'umask 022; exec "$@"', "sh"]
    collector = start_collector("--data", folder, prefix=prefix)
    files = [folder / f"tally.db{suffix}" for suffix in ("", "-wal", "-shm")]
    for _ in range(2):
        assert collector.request("GET", "/healthz").ok()
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3
        collector.stop(signal.SIGKILL)
        for file in files:
            file.chmod(0o644)
        collector.start()
