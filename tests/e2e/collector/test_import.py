"""Other tools' profiles coming in, and Tally's going out to go tool pprof."""

import gzip
import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from harness import ROOT
from harness.answers import json_stacks, minutes_ago, store
from harness.batches import Batch
from harness.marks import needs_command
from harness.workloads import build, read_folded

FOLDED = b"main;parse 30\nmain;parse;read 12\n"


def follow(collector, reply, **params):
    link = urlsplit(reply.ok().json()["profile"])
    return collector.get(
        f"{link.path}?{link.query}" + "".join(f"&{k}={v}" for k, v in params.items())
    )


@pytest.fixture
def go(tmp_path):
    def run(*words):
        env = os.environ | {
            "PPROF_TMPDIR": str(tmp_path),
            "GOCACHE": str(ROOT / "build" / "go-cache"),
        }
        command = ["go", *map(str, words)]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True)

    return run


def flat_and_cumulative(top):
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.+?)(?: \(inline\))?$", top, re.M)
    assert rows, top
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def test_an_import_is_kept_as_given_and_its_ledger_is_unknown(collector):
    reply = collector.post("/v1/import", FOLDED, format="folded", host="laptop")
    assert follow(collector, reply, format="folded").body == FOLDED
    answer = follow(collector, reply).json()
    assert answer["unit"] == "count" and answer["lost"] is None
    assert answer["functions"][0]["self_interval"] is None
    (event,) = answer["audit"]["events"]
    assert event["count"] is event["ledger"]["lost"] is event["ledger"]["unexplained"] is None
    assert collector.json("/v1/profile")["total"] == 0
    assert [(h["host"], h["state"]) for h in collector.json("/v1/hosts")["hosts"]] == [
        ("laptop", "stopped")
    ]
    again = collector.post("/v1/import", FOLDED, format="folded")
    assert again.json()["capture"] != reply.json()["capture"]


def test_imports_land_at_their_time_and_add_up_under_one_capture(collector):
    start = minutes_ago(90)
    for offset, body in enumerate([FOLDED, gzip.compress(FOLDED)]):
        params = {"capture": "ci", "event": "cycles", "time": start + offset}
        collector.post("/v1/import", body, format="folded", **params).ok()
    query = {"capture": "ci", "event": "cycles", "from_": start}
    answer = collector.json("/v1/profile", **query)
    assert json_stacks(answer) == {("main", "parse"): 60, ("main", "parse", "read"): 24}
    assert answer["audit"]["coverage"]["batches_missing"] == 0
    assert collector.json("/v1/profile", to=start + 1, **query)["total"] == 42


def test_a_bad_import_changes_nothing(collector):
    for body, params, part in [
        (FOLDED + b"main;oops\n", {"format": "folded"}, "line 3"),
        (FOLDED, {"format": "pprof"}, "not a pprof"),
        (FOLDED, {"format": "perf"}, "format=folded"),
        (b"main;a 1main;b 2main;c 3", {}, "curl -d"),
        (FOLDED.decode().encode("utf-16"), {"format": "folded"}, "UTF-8"),
        (FOLDED, {"format": "folded", "time": "2150-01-01T00:00:00Z"}, "not stored"),
        (FOLDED, {"format": "folded", "capture": "a/b"}, "capture"),
    ]:
        assert part in collector.post("/v1/import", body, **params).error(400)
    assert collector.json("/v1/labels")["available"] == []


@needs_command("perf")
def test_what_perf_folds_comes_back_the_same(collector, tmp_path):
    def perf(*words):
        done = subprocess.run(["perf", *words], cwd=tmp_path, capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"perf {words[0]} does not work here: {done.stderr[:200]}")
        return done.stdout

    program = build("split.c", "-fno-omit-frame-pointer")
    perf("record", "-N", "-g", "-e", "cpu-clock:u", "-o", "perf.data", "--", program, "0.2")
    folded = perf("script", "report", "stackcollapse", "-i", "perf.data")
    reply = collector.post("/v1/import", folded.encode(), format="folded")
    assert read_folded(follow(collector, reply, format="folded").text) == read_folded(folded) != {}


@needs_command("go")
def test_go_profiles_import_with_the_figures_that_pprof_gives(collector, go, tmp_path):
    cpu, heap = tmp_path / "cpu.pprof", tmp_path / "heap.pprof"
    go("run", ROOT / "tests" / "workloads" / "busy.go", cpu, heap)
    for body, path, params, flags in [
        (cpu.read_bytes(), cpu, {}, ["-unit=ns"]),
        (gzip.decompress(cpu.read_bytes()), cpu, {}, ["-unit=ns"]),
        (heap.read_bytes(), heap, {"event": "alloc_space"}, ["-unit=B", "-alloc_space"]),
    ]:
        expected = flat_and_cumulative(
            go("tool", "pprof", "-top", "-nodefraction=0", *flags, path).stdout
        )
        answer = follow(
            collector, collector.post("/v1/import", body, format="pprof", **params)
        ).json()
        assert answer["event"] == params.get("event", "cpu-clock") and "main.main" in expected
        assert {row["name"]: (row["self"], row["total"]) for row in answer["functions"]} == expected
        assert answer["unit"] == ("bytes" if params else "nanoseconds")

    # Memory in use is a level, so the same snapshot twice is no more, but a second host is.
    top = go("tool", "pprof", "-top", "-unit=B", "-inuse_space", heap).stdout
    in_use = int(re.search(r"of (\d+)B total", top)[1])
    place = {"capture": "heap", "event": "inuse_space"}
    for host, hosts in [("a", 1), ("a", 1), ("b", 2)]:
        params = place | {"format": "pprof", "host": host, "time": "-1m"}
        collector.post("/v1/import", heap.read_bytes(), **params).ok()
        answer = collector.json("/v1/profile", **place)
        assert (answer["aggregation"], answer["total"]) == ("level", hosts * in_use)
    message = collector.post("/v1/import", FOLDED, format="folded", **place).error(409)
    assert "bytes" in message and "count" in message


@needs_command("go")
def test_go_tool_pprof_opens_the_profile_as_typed(collector, go):
    batch = Batch(last=True).add("main;std::vector<int>::size", 75).add("main;b", 25)
    store(collector, [batch.reading(lost=10, lost_weight=10**8)])
    url = f"{collector.url}/v1/profile?format=pprof"
    for flags in ([], ["-seconds=600"]):
        result = go("tool", "pprof", "-top", "-unit=ms", *flags, url)
        assert "symboliz" not in result.stderr.lower()
        assert flat_and_cumulative(result.stdout) == {
            "std::vector<int>::size": (750, 750),
            "b": (250, 250),
            "[lost]": (100, 100),
            "main": (0, 1000),
            "app": (0, 1000),
        }
    comments = go("tool", "pprof", "-comments", url).stdout
    assert "degraded" in comments and "samples_lost" in comments
    assert "110 total" in go("tool", "pprof", "-top", f"{url}&value=samples").stdout
