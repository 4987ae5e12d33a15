"""DELETE /v1/data, and what else erases data: a crash loop, and an import that fails halfway."""

import collections
import gzip
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pprof_pb2
import pytest
from harness import BUILD, wait_for
from harness.batches import Batch
from harness.clickhouse import new_database

HOUR, DAY = 3600, 86400
NOW = int(time.time()) // 60 * 60
WEEK = {"from_": NOW - 7 * DAY, "to": NOW + DAY}
AGES = [3 * DAY, 9 * HOUR, 900, 600, 300]


@pytest.fixture(params=["sqlite", pytest.param("clickhouse", marks=pytest.mark.slow)])
def flags(request):
    if request.param == "sqlite":
        return []
    return request.getfixturevalue("cluster").flags(new_database())


def history(host, **fields):
    return [
        Batch(host, NOW - age, window=i, **fields).add(f"main;in_{host}", 10**i, comm=f"of_{host}")
        for i, age in enumerate(AGES, 1)
    ]


def delete(collector, **params):
    params = {name.rstrip("_"): value for name, value in params.items()}
    return collector.request("DELETE", "/v1/data", params=params)


def samples(collector, **params):
    """By leaf function."""
    text = collector.get("/v1/profile", format="folded", value="samples", **WEEK | params).ok().text
    found = collections.Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        found[stack.split(";")[-1]] += int(count)
    return found


def findings(collector, **params):
    return {f["code"]: f for f in collector.json("/v1/audit", **WEEK | params)["findings"]}


def test_a_host_is_erased_and_a_resend_does_not_bring_it_back(start_collector, flags):
    collector = start_collector(*flags)
    batches = history("gone", labels={"zone": "a"}) + history("kept", labels={"zone": "b"})
    once = Batch("gone", NOW - 200, capture="once").add("main;once", 7)
    collector.upload(*batches, once)

    preview = delete(collector, match="host=gone", dry_run="true").ok().json()
    expected = {"samples": 111117, "windows": 6, "sources": 2, "hosts": ["gone"]}
    assert preview | expected | {"captures": ["default", "once"], "erased": False} == preview
    assert samples(collector)["in_gone"] == 111110

    done = delete(collector, match="host=gone").ok().json()
    assert done | expected | {"erased": True, "dry_run": False} == done
    assert f"deletion {done['id']} erases 111117 samples" in collector.log
    assert "match=host=gone" in collector.log

    collector.kill()
    collector.start()
    assert collector.upload(*batches, once)["duplicate"] == 11
    assert samples(collector, capture="default,once") == {"in_kept": 111110}
    assert samples(collector, from_=NOW - HOUR, detail="lines") == {"in_kept": 111000}
    assert [host["host"] for host in collector.json("/v1/hosts", **WEEK)["hosts"]] == ["kept"]
    assert "data_deleted" in findings(collector)
    assert "data_deleted" not in findings(collector, match="zone=b")

    collector.upload(Batch("gone", time.time() + 1, labels={"zone": "a"}).add("main;later", 1))
    assert samples(collector, match="host=gone") == {"later": 1}


def test_a_range_and_a_capture_limit_what_is_erased(collector):
    collector.upload(*history("a"), Batch("a", NOW - 600, capture="once").add("once", 7))
    delete(collector, match="host=a", capture="default", from_=NOW - 600, to=NOW - 300).ok()
    assert samples(collector, capture="default,once") == {"in_a": 101110, "once": 7}
    assert "data_deleted" not in findings(collector, to=NOW - HOUR)
    delete(collector, capture="once").ok()
    assert samples(collector, capture="default,once") == {"in_a": 101110}
    assert "cannot be split" in delete(collector, match="host=a", to=NOW - 3 * DAY + 1).error(400)


def test_a_slip_erases_nothing(collector):
    collector.upload(*history("a", labels={"zone": "x"}), *history("b"))
    before = samples(collector)
    for query in [
        "",
        "from=-1h",
        "match=",
        "match={}",
        "match=%20&capture=default",
        "match=&capture=default",
        "match=host=a&capture=",
        "match=host=a&capture=,",
        "match=host=a&from=",
        "match=host=a&to=",
        "match=host=a&to=0",
        "match=host=a&from=-1h&to=-2h",
        "match=host=a&form=-1h",
        "match=host=a&dry_run",
        "match=host=a&dry_run=maybe",
        "match=host=a&dryrun=true",
        "match=host=a&match=host=b",
        "match=hots=a",
        "match=host=",
        "match=zone=",
        "match=host!=",
        "match=host!=typo",
        "match=host!~typo",
        "match=host=~.%2B,host!=typo",
        "match=host=~.*",
        "match=host=~a|",
        "match=comm=of_a",
        "match=host=a,comm=of_a",
        "match=host=a,cpu=0",
    ]:
        assert collector.request("DELETE", f"/v1/data?{query}").status == 400, query
    nothing = delete(collector, match="host=typo").ok().json()
    assert (nothing["id"], nothing["sources"], nothing["hosts"]) == (None, 0, [])
    ingest = collector.post("/v1/tokens", {"match": "host=a"}).ok().json()["token"]
    for token in ["", ingest]:
        reply = collector.request("DELETE", "/v1/data?match=host=a", token=token)
        assert reply.status in (401, 403)
    assert samples(collector) == before


def bulky(host, n_windows):
    """Its functions' names are random, so that they take room however they are packed."""
    choose = random.Random(host)
    for window in range(1, n_windows + 1):
        batch = Batch(host, NOW - 10 * window, window=window)
        for _ in range(100):
            batch.add(f"{choose.randbytes(100).hex()};in_{host}")
        yield batch


def size_of(collector):
    return sum(path.stat().st_size for path in collector.data.glob("tally.db*"))


def test_the_space_comes_back_although_the_collector_is_killed(collector):
    collector.upload(*history("kept"), *bulky("bulky", 200))
    full = size_of(collector)
    with ThreadPoolExecutor() as pool:
        pool.submit(delete, collector, match="host=bulky")
        wait_for(lambda: "data_deleted" in findings(collector), "the deletion", every=0.001)
        collector.kill()
    collector.start()
    wait_for(lambda: samples(collector) == {"in_kept": 111110}, "the data to go")
    wait_for(lambda: size_of(collector) < full / 5, "the space to come back")
    assert not any(b"bulky" in path.read_bytes() for path in collector.data.glob("tally.db*"))


@pytest.mark.long
def test_the_model_holds_on_clickhouse(cluster):
    flags = cluster.flags("unnamed")
    settings = {
        "TALLY_TEST_SEEDS": os.environ.get("TALLY_TEST_SEEDS", "1"),
        "TALLY_TEST_CLICKHOUSE": flags[1].replace("/unnamed", ""),
        "TALLY_TEST_CLICKHOUSE_CLUSTER": flags[3],
    }
    suite = BUILD / "tests" / "unit" / "collector" / "deletion_test"
    result = subprocess.run([suite], env=settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.long
def test_an_agent_in_a_crash_loop_goes_on_being_stored(start_collector, flags):
    collector = start_collector(*flags, "--query-timeout", "2m")
    collector.upload(*history("loop"), *history("other"))
    for first in range(0, 10_500, 500):
        runs = [
            Batch("loop", NOW - 200 + i / 100, 0.01, run=f"run-{i}").add("main;crash")
            for i in range(first, first + 500)
        ]
        assert collector.upload(*runs)["stored"] == 500
    assert samples(collector) == {"in_loop": 111110, "in_other": 111110, "crash": 9500}
    assert "limit on sources" in findings(collector)["limit_reached"]["message"]
    assert "limit_reached" not in findings(collector, match="host=other")


def test_an_import_of_many_batches_is_stored_whole_or_not_at_all(start_collector, flags):
    collector = start_collector(*flags)
    # No two of these fit in one batch's 64 bits.
    lines = "".join(f"main;f{i} {2**63}\n" for i in range(24))
    params = {"format": "folded", "capture": "big", "time": NOW}
    collector.post("/v1/import", lines + "no count", **params).error(400)
    assert collector.post("/v1/import", lines, **params).ok().json()["stored"] == 24
    assert samples(collector, capture="big") == {f"f{i}": 2**63 for i in range(24)}


def deep_stacks(n_bytes):
    """Folded text with nothing shared, and its number of lines."""
    choose, letters = random.Random(1), bytes(97 + i % 26 for i in range(256))
    n_lines = n_bytes // 1002
    line = bytearray(b"x;" * 499 + b"x 1\n")
    text = bytearray()
    for _ in range(n_lines):
        line[0:1000:2] = choose.randbytes(500).translate(letters)
        text += line
    return bytes(text), n_lines


def imported(collector):
    events = collector.json("/v1/audit", capture="big", **WEEK)["events"]
    return sum(event["samples"]["kept"] for event in events)


def stored_batches(collector):
    lines = collector.get("/metrics").ok().text.splitlines()
    return sum(int(line.split()[-1]) for line in lines if 'outcome="stored"' in line)


def test_an_import_that_is_cut_short_leaves_nothing(collector):
    text, n_lines = deep_stacks(3 * 2**20)
    params = {"format": "folded", "capture": "big", "time": NOW}
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(collector.post, "/v1/import", text, **params)
        wait_for(lambda: stored_batches(collector), "a first batch", every=0.01)
        collector.kill()
    collector.start()
    assert imported(collector) in ([0, n_lines] if sending.exception() else [n_lines])


@pytest.mark.long
def test_an_import_of_more_than_24_full_batches_is_stored(collector):
    text, n_lines = deep_stacks(28 * 2**20)
    params = {"format": "folded", "capture": "big", "time": NOW}
    assert collector.post("/v1/import", gzip.compress(text, 1), **params).ok().json()["stored"] > 24
    assert imported(collector) == n_lines


@pytest.mark.long
def test_a_pprof_file_of_the_largest_size_is_stored(collector):
    profile = pprof_pb2.Profile(strings=[b"", b"samples", b"count", b"f"])
    profile.columns.add(name=1, unit=2)
    profile.functions.add(id=1, name=3)
    profile.locations.add(id=2**14).lines.add(function=1)
    tables = profile.SerializeToString()
    sample = pprof_pb2.Profile(samples=[{"locations": [2**14] * 16, "values": [1]}])
    sample = sample.SerializeToString()
    n_samples = (128 * 2**20 - len(tables)) // len(sample)
    params = {"format": "pprof", "capture": "big", "time": NOW}
    collector.post("/v1/import", sample * n_samples + tables, **params).ok()
    assert imported(collector) == n_samples
