"""Exports, and what --open and the agent's commands make of them, held against the store itself."""

import contextlib
import http.client
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
import zstandard
from harness import AGENT, COLLECTOR, released, wait_for, workloads
from harness.answers import json_stacks, minutes_ago, store, windows
from harness.batches import PERIOD, Batch, decode, encode, pb
from harness.clickhouse import PROGRAM, Cluster, new_database
from harness.clock import Clock, needs_faketime, shifted
from harness.servers import Opened

HOUR, DAY = 3600, 86400
# One for each tier, with raw batches and without, and far from every horizon.
AGES = [6 * DAY, 3 * DAY, 30 * HOUR, 10 * HOUR, 2 * HOUR]
MATCHES = ["", "comm=api", "zone=a", "{comm=~'api|db',host!=h1}", "cpu=1", "comm!=db"]
QUERIES = [
    ("/v1/profile", {"exact": "true"}),
    ("/v1/profile", {"format": "folded", "value": "samples", "exact": "true"}),
    ("/v1/function", {"function": "main"}),
    ("/v1/timeline", {"by": "comm,host", "step": "1h"}),
    ("/v1/counters", {"event": "*", "by": "host", "step": "1h"}),
    ("/v1/audit", {"event": "*"}),
    ("/v1/hosts", {}),
    ("/v1/labels", {"label": "comm"}),
    ("/v1/annotations", {}),
]


def fill(collector, rng, now):
    for number in range(3):
        host, window = f"h{number}", 0
        state = pb.HostState(cpus=2, busy_ns=10**10, agent_version=b"1", kernel=b"6")
        fields = {"labels": {"zone": "ab"[number % 2]}, "state": state}
        for age in AGES[: 5 - (number == 2)]:
            batches = []
            for step in range(rng.randrange(2, 9)):
                window += rng.choice([1, 1, 1, 2])
                batch = Batch(host, now - age + 25 * step, 25, window=window, **fields)
                for _ in range(rng.randrange(1, 8)):
                    comm, count = rng.choice(["api", "db", "private"]), rng.randrange(1, 400)
                    leaf = ("ab12", "lib.so", 64, 64 + rng.randrange(9), rng.choice(["", "zip"]))
                    stack = ["main", f"in_{comm}", *rng.choices(["a", "b", "py.c", leaf], k=2)]
                    ending = rng.choice([0, 0, 0, pb.ENDING_COPY_END, pb.ENDING_MISSING])
                    labels = {"comm": comm, "cgroup": f"/{comm}", "cpu": rng.randrange(2)}
                    weight = count * rng.choice([PERIOD, 2 * PERIOD])
                    batch.add(stack, count, weight, ending=ending, **labels)
                lost = rng.choice([0, 0, 90])
                batch.reading(lost=lost, lost_weight=lost * PERIOD)
                batch.reading("cycles", count=10**9, running_ns=rng.randrange(10**9, 25 * 10**9))
                batches.append(batch.count("cgroup-throttled", 10**9, cgroup="/api"))
            store(collector, batches)
    collector.post("/v1/annotations", {"text": "paged", "time": now - 2 * HOUR}).ok()


def settled(value):
    """Without what an export cannot know: the rest of the fleet, and the time of asking."""
    if isinstance(value, dict):
        unknown = ("now", "whole", "available")
        return {key: settled(each) for key, each in value.items() if not key.endswith(unknown)}
    return list(map(settled, value)) if isinstance(value, list) else value


def answer(server, path, **params):
    reply = server.get(path, **params).ok()
    return reply.json() if reply.headers.get_content_type() == "application/json" else reply.text


def save(collector, path, **params):
    path.write_bytes(collector.get("/v1/export", **params).ok().body)
    return path


def unpacked(path):
    with path.open("rb") as file:
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read()


def report(*words, status=0):
    done = subprocess.run([AGENT, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def check_export(collector, start_server, tmp_path, seed):
    rng, now = random.Random(seed), minutes_ago(0) // HOUR * HOUR
    fill(collector, rng, now)
    match = MATCHES[seed % len(MATCHES)]
    whole = {"from_": now - 7 * DAY, "to": now - HOUR, "match": match}
    path = save(collector, tmp_path / "export.tally", **whole)
    opened = start_server(Opened, path, env=shifted(400 * DAY))

    ranges = [whole] + [whole | {"from_": now - age, "to": now - age + 100} for age in AGES]
    ranges.append(whole | {"match": f"{match.strip('{}')},host=h0".lstrip(",")})
    for selection in ranges:
        for route, params in QUERIES:
            expected = settled(answer(collector, route, **selection, **params))
            found = settled(answer(opened, route, **selection, **params))
            assert list(released.differences(expected, found)) == [], (route, selection)
    addresses = {"detail": "lines", "format": "folded"} | whole | {"from_": now - 11 * HOUR}
    assert answer(opened, "/v1/profile", **addresses) == answer(
        collector, "/v1/profile", **addresses
    )

    expected = collector.json("/v1/profile", exact="true", **whole)
    assert json_stacks(opened.json("/v1/profile", exact="true")) == json_stacks(expected)
    reported = json.loads(report("report", path, "--format", "json", "-e", "cpu-clock"))
    assert json_stacks(reported) == json_stacks(expected)
    if "api" in match:
        assert b"in_api" in unpacked(path) and b"private" not in unpacked(path)


@needs_faketime
@pytest.mark.parametrize(
    "seed", [0, 3, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, *range(4, 12)))]
)
def test_an_export_answers_as_its_store_did(collector, start_server, tmp_path, seed):
    check_export(collector, start_server, tmp_path, seed)


@needs_faketime
@pytest.mark.long
@pytest.mark.skipif(not PROGRAM, reason="needs clickhouse-server")
def test_an_export_from_clickhouse_does_too(start_collector, start_server, tmp_path):
    with Cluster(tmp_path / "cluster") as servers:
        collector = start_collector(*servers.start().flags(new_database()))
        check_export(collector, start_server, tmp_path, 3)


def test_names_from_uploaded_symbols_and_deletions_travel(collector, start_server, tmp_path):
    program = workloads.build("split.c")
    symbols = collector.request("PUT", "/v1/symbols", program.read_bytes()).ok().json()
    main = int(
        re.search(r"(\w+) T main", subprocess.check_output(["nm", program], text=True))[1], 16
    )
    frame = (symbols["build_id"], "split", main, main, "")
    ages = [HOUR, 2 * DAY]
    store(collector, [Batch(h, time.time() - a).add([frame], 9) for h in "ab" for a in ages])
    collector.request("DELETE", "/v1/data", params={"match": "host=b"}).ok()
    wait_for(lambda: collector.json("/v1/profile", from_="-3d")["samples"] == 18, "the deletion")

    opened = start_server(Opened, save(collector, tmp_path / "x", from_="-3d"))
    profile = opened.json("/v1/profile")
    assert json_stacks(profile) == {("app", "main"): 18 * PERIOD}
    findings = json.dumps(profile["audit"])
    assert "data_deleted" in findings and "symbols_missing" not in findings
    assert "symbols_missing" not in report("report", tmp_path / "x", "--json", "-")


def test_sums_past_64_bits_and_batches_past_their_limits_stay_whole(
    collector, start_server, tmp_path
):
    start = minutes_ago(3 * 24 * 60) // 600 * 600
    batches = windows("vast", start, 8)
    for number, batch in enumerate(batches):
        batch.add("most", 3, 3 << 61)
        for row in range(4200):
            batch.add([f"f{row % 70}", f"g{number}_{row // 70}"], 1)
    store(collector, batches)
    path = save(collector, tmp_path / "x", from_=start, to=start + 600)
    asked = {"format": "folded", "exact": "true", "from_": start, "to": start + 600}
    folded = answer(start_server(Opened, path), "/v1/profile", **asked)
    assert f"app;most {3 << 64}\n" in folded and folded == answer(collector, "/v1/profile", **asked)


@pytest.fixture
def export(collector, tmp_path):
    batches = windows("a", minutes_ago(20), 6)
    store(collector, [batch.add("main;work", 1000) for batch in batches])
    return save(collector, tmp_path / "export.tally")


def refusal(path, tmp_path):
    command = [COLLECTOR, "--open", path, "--listen", "127.0.0.1:0"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode and not list(tmp_path.glob("tally-open-*"))
    return done.stderr


def test_an_export_that_is_not_whole_is_never_taken_for_one(export, collector, tmp_path):
    body, other = export.read_bytes(), tmp_path / "other"
    without_end = body[: body.rindex(b"\x28\xb5\x2f\xfd")]
    for bytes_, cause in [(without_end, "cut short"), (body + body, "joined")]:
        other.write_bytes(bytes_)
        assert cause in refusal(other, tmp_path)
        assert cause in report("report", other, status=1)
    other.write_bytes(encode(*decode(body)))
    assert "part of an export" in refusal(other, tmp_path)
    for upload in (body, other.read_bytes()):
        assert "--open" in collector.post("/v1/batches", upload).error(400)
    assert "not a file" in refusal(tmp_path / "absent", tmp_path)
    assert "no data" in collector.get("/v1/export", match="host=b").error(404)


@pytest.mark.parametrize("tries", [10, pytest.param(150, marks=pytest.mark.long)])
def test_a_garbled_export_is_refused_or_served_but_crashes_nothing(collector, tmp_path, tries):
    rng, path = random.Random(tries), tmp_path / "garbled"
    for age in (2 * DAY, HOUR):
        batch = Batch("a", time.time() - age).add("main;work", 9).count("cgroup-cpu", 7, unit="u")
        store(collector, [batch])
    collector.post("/v1/annotations", {"text": "paged", "time": "-1m"}).ok()
    whole = unpacked(save(collector, path, from_="-3d"))
    for number in range(tries):
        garbled = bytearray(whole)
        for at in rng.sample(range(len(whole)), 2):
            garbled[at] = garbled[at] & 0x80 | rng.choice([0, 0x7F, rng.randrange(0x80)])
        path.write_bytes(zstandard.compress(bytes(garbled)))
        assert subprocess.run([AGENT, "report", path], capture_output=True).returncode in (0, 1, 2)
        opened = Opened(tmp_path / f"opened-{number}", path)
        try:
            with contextlib.suppress(AssertionError):
                opened.start()
            for route, params in QUERIES if opened.url else []:
                opened.get(route, **params)
            assert opened.stop() in ((0,) if opened.url else (1, 2)), opened.log
        finally:
            opened.kill()


def test_an_export_has_one_service_and_counts_its_time_once(collector, start_server, tmp_path):
    start, shop = minutes_ago(20), {"service_name": "shop", "cgroup": "/both"}
    usual = Batch("a", start).add("serve", 100, **shop)
    usual.count("cgroup-cpu", 5 * 10**9, service_name="payroll", cgroup="/both")
    spikes = [
        Batch("a", at, capture="spike", run=str(at), labels={"triggered_by": "cpu"}, last=True)
        for at in (start, start + 600)
    ]
    store(collector, [usual, *(spike.add("serve", 500, 10**9, **shop) for spike in spikes)])
    asked = {"match": "service_name=shop", "capture": "spike,default", "to": start + 60}
    path = save(collector, tmp_path / "x", **asked)
    assert b"/both" in unpacked(path) and b"payroll" not in unpacked(path)
    assert collector.get("/v1/export", match="service_name=none").status == 404

    opened = start_server(Opened, path)
    assert opened.json("/v1/profile")["total"] == 10**9
    assert len(opened.json("/v1/captures")["captures"]) == 1
    assert "--match capture=" in report("report", path, status=2)
    assert report("report", path, "--match", "capture=spike", "--format", "folded") == (
        f"app;serve {10**9}\n"
    )


def test_a_query_is_narrowed_by_the_exports_match_and_by_its_own(collector, start_server, tmp_path):
    """A bare pattern with an open bracket would swallow a term that was written after it."""
    batch = Batch("a")
    for comm, unit, count in [("x(", "u", 1), ("x(", "v", 2), ("y", "u", 4)]:
        batch.add("work", count, comm=comm, unit=unit)
    store(collector, [batch])
    opened = start_server(Opened, save(collector, tmp_path / "x", match="comm=~x[(]"))
    assert opened.json("/v1/profile", match="unit=u")["samples"] == 1


def test_a_recording_that_is_cut_short_opens_and_says_so(start_server, tmp_path):
    whole = b"".join(batch.add("work", 5).upload() for batch in windows("a", minutes_ago(9), 3))
    (tmp_path / "cut.tally").write_bytes(whole[:-20])
    profile = start_server(Opened, tmp_path / "cut.tally").json("/v1/profile")
    assert profile["samples"] == 10 and "data_damaged" in json.dumps(profile["audit"])


def test_what_is_opened_is_read_only_and_leaves_nothing_behind(export, start_server):
    opened = start_server(Opened, export)
    for method, path in [
        ("POST", "/v1/batches"),
        ("POST", "/v1/annotations"),
        ("POST", "/v1/captures"),
        ("DELETE", "/v1/data"),
    ]:
        assert "--open" in opened.request(method, path).error(403)
    assert opened.json("/v1/profile", from_="-30d", to="2199-01-01T00:00:00Z")["samples"] == 6000
    assert opened.get("/metrics").ok() and opened.get("/healthz").ok()
    assert opened.stop() == 0 and not list(opened.folder.glob("tally-open-*"))


def test_two_exports_are_compared_by_their_cost_in_each_second(export, collector, tmp_path):
    longer = windows("b", minutes_ago(10), 18)
    store(collector, [batch.add("main;work", 1000) for batch in longer])
    other = save(collector, tmp_path / "longer.tally", match="host=b")
    found = json.loads(report("diff", export, other, "--format", "json"))
    assert found["per"] == "host-second" and found["total_cost"]["ratio"] == pytest.approx(1)


@needs_faketime
def test_a_recording_and_a_backup_open_on_their_own_data(collector, start_server, tmp_path):
    batches = windows("a", minutes_ago(200), 3, capture="laptop")
    store(collector, [batch.add("main;work", 5, event="page-faults") for batch in batches])
    collector.post("/v1/annotations", {"text": "kept", "time": minutes_ago(200) + 5}).ok()
    collector.kill()
    (tmp_path / "run.tally").write_bytes(b"".join(batch.upload() for batch in batches * 2))
    before = {path: path.read_bytes() for path in collector.data.iterdir()}

    for path in (tmp_path / "run.tally", collector.data, collector.data / "tally.db"):
        opened = start_server(Opened, path, env=shifted(400 * DAY))
        assert opened.json("/v1/profile")["samples"] == 15
    assert opened.json("/v1/annotations")["annotations"][0]["text"] == "kept"
    assert before == {path: path.read_bytes() for path in collector.data.iterdir()}


def test_a_store_of_the_first_release_opens_and_exports(start_server, tmp_path):
    released.place_sqlite_store(tmp_path / "old")
    opened = start_server(Opened, tmp_path / "old")
    again = start_server(Opened, save(opened, tmp_path / "export.tally"))
    first, second = (server.json("/v1/profile", exact="true") for server in (opened, again))
    assert first["samples"] and list(released.differences(settled(first), settled(second))) == []


def peak_kib(server):
    return int(
        re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
    )


def fill_with_noise(collector, start, hosts):
    rng = random.Random(1)
    for host in range(hosts):
        batches = windows(f"h{host}", start, 6)
        for batch in batches:
            for _ in range(100):
                batch.add([rng.randbytes(500).hex()])
        store(collector, batches)


@pytest.mark.long
def test_a_client_that_stalls_or_leaves_holds_nothing_up(start_collector):
    collector = start_collector("--max-host-rate", "0")
    fill_with_noise(collector, minutes_ago(20), 40)

    def begin():
        connection = http.client.HTTPConnection(collector.listen, timeout=60)
        connection.request("GET", "/v1/export")
        return connection, connection.getresponse()

    for _ in range(3):
        connection, reply = begin()
        reply.close()
        connection.close()
    connection, reply = begin()
    assert len(collector.get("/v1/export").ok().body) > 10**7
    assert collector.stop() == 0
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()
    connection.close()


@needs_faketime
@pytest.mark.long
def test_an_export_goes_on_while_its_range_is_merged(start_collector, start_server, tmp_path):
    clock = Clock(tmp_path)
    collector = start_collector("--max-host-rate", "0", env=clock.env)
    start = minutes_ago(4 * 60 - 2)
    fill_with_noise(collector, start, 40)
    asked = {"from_": start - HOUR, "to": start + 600}

    def resolution():
        return collector.json("/v1/audit", from_=start, to=start + 60)["resolution_ns"]

    assert resolution() == 10**9
    connection = http.client.HTTPConnection(collector.listen, timeout=60)
    connection.request("GET", f"/v1/export?from={start - HOUR}&to={start + 600}")
    reply = connection.getresponse()
    clock.set(240)
    wait_for(lambda: resolution() > 10**9, "the seconds to be merged")
    (tmp_path / "x").write_bytes(reply.read())
    connection.close()
    assert start_server(Opened, tmp_path / "x").json("/v1/profile", **asked)["samples"] == 40 * 600


@pytest.mark.long
def test_ten_times_the_data_takes_no_more_memory(start_collector):
    collector = start_collector("--max-host-rate", "0")
    fill_with_noise(collector, minutes_ago(20), 100)

    def measure(match):
        collector.stop()
        collector.start()
        time.sleep(2)
        Path(f"/proc/{collector.process.pid}/clear_refs").write_text("5")
        before = peak_kib(collector)
        size = len(collector.get("/v1/export", match=match).ok().body)
        return size // 1024, peak_kib(collector) - before

    # Compaction takes memory too, whenever it happens to run.
    peaks = [min(measure(match) for _ in range(4)) for match in ("host=~h[0-9]*0", "")]
    print("KiB exported, and added to the peak:", peaks)
    assert peaks[1][0] > 9 * peaks[0][0] and peaks[1][1] < peaks[0][1] + peaks[1][0] / 10
