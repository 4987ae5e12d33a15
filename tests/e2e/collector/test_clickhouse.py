"""The ClickHouse back end, on real servers, held against SQLite."""

import collections
import contextlib
import gzip
import itertools
import json
import os
import random
import re
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
import tally_pb2 as pb
from harness import BUILD, COLLECTOR, simulator, wait_for
from harness.batches import Batch
from harness.clickhouse import CLUSTER, PASSWORD, USER, Chdb, Cluster, new_database
from harness.network import Proxy
from harness.querier import CPU, SERVICE, plain_call
from harness.servers import Collector
from harness.week import Week, seconds_off
from harness.workloads import build, read_folded

HOSTILE = [b"o'; DROP TABLE rollups; --", b"\\'\"`{a:String}%s\n", b"\xff\xfe<b>"]
HOUR, DAY = 3600, 86400
PATIENT = ["--query-timeout", "2m"]


@pytest.fixture(scope="module")
def chdb(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Chdb(tmp_path_factory.mktemp("chdb"), stack).start()


@pytest.fixture
def target(request):
    """A new database in the topology that the test names, and a server through which to see it."""
    database = new_database()
    if request.param.startswith("current"):
        server = request.getfixturevalue("chdb")
    else:
        server = request.getfixturevalue("cluster").servers[0]
    flags = ["--clickhouse", f"{server.url}/{database}"]
    if request.param == "current-cluster":
        flags += ["--clickhouse-cluster", CLUSTER]
    if request.param == "two-shards":
        flags = request.getfixturevalue("cluster").flags(database)
    return SimpleNamespace(server=server, flags=flags, database=database, name=request.param)


def on(*topologies):
    """The long form runs the test on all of them."""
    every = ["one-server", "two-shards", "current-engine", "current-cluster"]
    chosen = [t if t in topologies else pytest.param(t, marks=pytest.mark.long) for t in every]
    return pytest.mark.parametrize("target", chosen, indirect=True)


def make_history():
    """Batches in every tier, with all that the back ends could disagree about."""
    choose, now, program = random.Random(1), int(time.time()), build("inlined.c")
    notes = subprocess.run(["readelf", "-n", program], capture_output=True, text=True).stdout
    nameless = (notes.split("Build ID: ")[1].split()[0], "app", 0x1050, 0x1062, "")
    words = [*"abcdefg", *HOSTILE, nameless]
    ages = [6 * DAY + 100, 6 * DAY, 2 * DAY + 700, 2 * DAY, 9 * HOUR, 1500, 900, 890, 300, 100, 90]
    batches = []
    for host in ["web-1", "web-2", "db-1", HOSTILE[0]]:
        for window, age in enumerate(ages, 1):
            zone = {"zone": HOSTILE[1] if host == "db-1" else "east"}
            batch = Batch(host, now - age, labels=zone, window=window, last=age == ages[-1])
            batch.reading("context-switches", count=choose.randrange(2**64))
            batch.add([words[i % 7] for i in range(choose.choice([8, 64, 65, 200]))])
            batch.add("huge", weight=2**63 if age > DAY else 5, event="page-faults")
            for _ in range(12):
                labels = {"comm": choose.choice(["app", *HOSTILE]), "cpu": choose.randrange(-1, 3)}
                ending = choose.choice([pb.ENDING_ROOT, pb.ENDING_ROOT, pb.ENDING_NO_RULE])
                stack = choose.choices(words, k=choose.randrange(1, 12))
                batch.add(stack, choose.randrange(1, 9), ending=ending, **labels)
            batches.append(batch.reading(lost=1, lost_weight=10**7))
    return SimpleNamespace(batches=batches, now=now, symbols=program.read_bytes())


def questions(now):
    week, hour = {"from": now - 7 * DAY, "to": now}, {"from": now - HOUR, "to": now}
    earlier = {"base_from": now - 7 * DAY, "base_to": now - HOUR}
    return [
        *(("/v1/profile", week | {"format": f}) for f in ["json", "top", "folded", "pprof", "svg"]),
        ("/v1/profile", hour | {"format": "folded", "detail": "lines"}),
        ("/v1/profile", week | {"match": "comm=~o'.*,cpu!=1,zone=east"}),
        ("/v1/profile", week | {"event": "page-faults", "format": "folded"}),
        ("/v1/profile", hour | {"match": "host=none"}),
        ("/v1/function", week | {"function": "a"}),
        ("/v1/diff", hour | earlier),
        ("/v1/timeline", hour | {"step": "10s", "by": "comm"}),
        ("/v1/timeline", week | {"step": "1d", "by": "host", "function": "b"}),
        ("/v1/diff", week | {"match": "comm=app", "base_match": "comm!=app"}),
        ("/v1/timeline", week | {"by": "comm", "focus": "^[ab]$", "ignore": "c"}),
        ("/v1/diff", week | {"base_match": "comm!=app", "group": "file", "focus": "^[ab]$"}),
        ("/v1/regressions", week | {"by": "zone"}),
        ("/v1/ratios", week),
        ("/v1/counters", week | {"step": "1h", "by": "zone"}),
        ("/v1/counters", hour | {"format": "csv"}),
        ("/v1/audit", week),
        ("/v1/hosts", week),
        ("/v1/labels", week),
        ("/v1/labels", week | {"label": "comm"}),
        ("/v1/symbols/missing", week),
        ("/v1/symbols", {}),
        ("/pyroscope/render", {"query": CPU, "from": now - 7 * DAY, "until": now}),
        (SERVICE + "Series", {"start": (now - 7 * DAY) * 1000, "end": now * 1000}),
    ]


def comparable(value):
    """Without the clock's readings, and with reals cut to what the order of a sum cannot change."""
    if isinstance(value, dict):
        return {k: comparable(v) for k, v in value.items() if k not in ("now", "last_contact")}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return f"{value:.9g}" if isinstance(value, float) else value


def answers(collector, now):
    for path, params in questions(now):
        if path.startswith(SERVICE):
            yield plain_call(collector, path.removeprefix(SERVICE), params)
            continue
        reply = collector.request("GET", path, params=params).ok()
        if "json" in reply.headers["Content-Type"]:
            yield comparable(reply.json())
        elif params["format"] == "pprof":
            # A comment says since when the collector has lines, which moves with its clock.
            yield re.sub(rb"kept only from [-0-9T:]+Z", b"", gzip.decompress(reply.body))
        else:
            yield reply.body


def expect_same_answers(collector, reference):
    for question, actual, expected in zip(
        questions(reference.now), answers(collector, reference.now), reference.answers, strict=True
    ):
        assert actual == expected, question


def wait_for_horizons(collector, now):
    week = {"from_": now - 7 * DAY, "to": now}
    wait_for(lambda: collector.json("/v1/profile", **week)["from"].endswith(":00:00Z"), "expiry")


def outcomes(collector, batches):
    return {receipt["outcome"] for receipt in collector.upload(*batches)["batches"]}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A stopped SQLite store with the history, and its answers."""
    history, sqlite = make_history(), Collector(tmp_path_factory.mktemp("sqlite")).start()
    try:
        wait_for_horizons(sqlite, history.now)
        assert outcomes(sqlite, history.batches) == {"stored"}
        sqlite.request("PUT", "/v1/symbols", history.symbols).ok()
        history.answers, history.data = list(answers(sqlite, history.now)), sqlite.data
    finally:
        sqlite.stop()
    assert b"inlined.c:" in history.answers[5]
    return history


def wait_for_compaction(target, now):
    def pending():
        due = f"tier = 1 AND bucket < {(now - 200) * 10**9} OR bucket < {(now - DAY) * 10**9}"
        marks = (
            f"SELECT 1 FROM {target.database}.marks_v2 WHERE {due} GROUP BY tier, bucket, source"
        )
        return target.server.sql(f"{marks}, token HAVING sum(pending) > 0")

    wait_for(lambda: not pending(), "compaction", seconds=180, every=0.2)
    assert int(target.server.sql(f"SELECT count() FROM {target.database}.blocks_v2 WHERE tier = 4"))


@pytest.mark.parametrize(
    "target",
    [pytest.param("one-server", marks=pytest.mark.slow), "two-shards", "current-engine"],
    indirect=True,
)
def test_the_store_suite_passes(target):
    """Elsewhere than on one server, the short form runs only the test that reaches every tier."""
    names = "*" if target.name == "one-server" else "answers_stay_whole*"
    run_the_store_suite(target, names)


@pytest.mark.long
@pytest.mark.parametrize(
    "target", ["two-shards", "current-engine", "current-cluster"], indirect=True
)
def test_the_whole_store_suite_passes(target):
    run_the_store_suite(target, "*")


@pytest.mark.long
@pytest.mark.parametrize("target", ["two-shards"], indirect=True)
def test_rollups_agree_with_exact_answers(target):
    assert b"OK ]" in run_unit_test("rollup_test", target)


def run_the_store_suite(target, names):
    assert b"OK ] answers_stay_whole" in run_unit_test("store_test", target, names)


def run_unit_test(program, target, *names):
    suite = BUILD / "tests" / "unit" / "collector" / program
    settings = {"TALLY_TEST_SEEDS": os.environ.get("TALLY_TEST_SEEDS", "1")}
    # It names each of its databases at the end of the last URL.
    settings["TALLY_TEST_CLICKHOUSE"] = target.flags[1].replace(f"/{target.database}", "")
    if CLUSTER in target.flags:
        settings["TALLY_TEST_CLICKHOUSE_CLUSTER"] = CLUSTER
    result = subprocess.run([suite, *names], env=settings, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout


@pytest.mark.slow
@on("two-shards", "current-cluster")
def test_the_same_batches_give_the_same_answers_on_every_route(start_collector, target, reference):
    first, second = (start_collector(*target.flags, *PATIENT) for _ in range(2))
    wait_for_horizons(first, reference.now)
    wait_for_horizons(second, reference.now)
    assert outcomes(first, reference.batches[::2]) == {"stored"}
    wait_for_compaction(target, reference.now)
    assert outcomes(second, reference.batches[::2]) == {"duplicate"}
    assert outcomes(second, reference.batches[1::2]) == {"stored"}
    first.request("PUT", "/v1/symbols", reference.symbols).ok()
    first.stop()
    expect_same_answers(second, reference)


def total(collector, **params):
    return collector.json("/v1/profile", value="samples", **params)["total"]


@pytest.mark.slow
def test_a_put_cut_short_before_its_receipts_counts_once(start_collector, cluster):
    """With merges stopped, and with the first copy already summed into the coarser tiers."""
    target = SimpleNamespace(server=cluster.servers[0], database=new_database())
    first, second = (start_collector(*cluster.flags(target.database)) for _ in range(2))
    now, week = int(time.time()), {"from_": "-7d"}
    batches = [Batch(f"h{i}", now - age).add("a", 3) for i in range(4) for age in (600, 3 * DAY)]
    wait_for_horizons(first, now)
    wait_for_horizons(second, now)
    first.upload(*batches)
    wait_for_compaction(target, now)
    for server in cluster.servers:
        server.sql(f"SYSTEM STOP MERGES {target.database}.blocks_v2_local")
        server.sql(f"TRUNCATE TABLE {target.database}.receipts_v2_local")
    assert outcomes(second, batches) == {"stored"}
    assert total(first, **week) == 24
    wait_for_compaction(target, now)
    assert total(first, **week) == 24
    assert first.json("/v1/audit", **week)["events"][0]["samples"]["kept"] == 24
    assert total(first, detail="lines") == 12


def test_a_shard_down_pushes_back_and_fails_queries(start_collector, cluster):
    collector = start_collector(*cluster.flags(new_database()))
    collector.upload(*(Batch(f"h{i}").add("a") for i in range(16)))
    late = Batch("late").add("a")
    for server in cluster.servers:
        server.kill()
        try:
            refusal = collector.post("/v1/batches", late.upload())
            assert refusal.status == 503 and refusal.headers["Retry-After"]
            for path in ["profile", "counters", "audit", "hosts", "labels", "symbols"]:
                assert "ClickHouse" in collector.get(f"/v1/{path}").error(503)
        finally:
            server.start()
        assert total(collector) == 16
    assert outcomes(collector, [late]) == {"stored"}


def test_stacks_that_a_server_lost_in_a_crash_are_written_again(start_collector, cluster):
    database = new_database()
    collector = start_collector(*cluster.flags(database))
    collector.upload(Batch("before").add("a;b"))
    for server in cluster.servers:
        server.sql(f"TRUNCATE TABLE {database}.dictionary_v2_local")
    cluster.servers[1].kill()
    try:
        collector.get("/v1/profile").error(503)
    finally:
        cluster.servers[1].start()
    collector.upload(Batch("after").add("a;b"))
    assert total(collector) == 2


def expect_refusals(collector, reason):
    wait_for(lambda: reason in collector.get("/v1/profile").text, "the collector to notice")
    for path in ["profile", "hosts", "captures", "symbols"]:
        assert reason in collector.get(f"/v1/{path}").error(503), path
    assert collector.post("/v1/batches", Batch("late").add("a").upload()).status == 503
    assert reason in collector.post("/v1/captures", {"events": "cpu-clock"}).error(503)


def test_a_removed_or_emptied_shard_is_not_taken_for_a_quiet_one(
    start_collector, cluster, tmp_path
):
    database = new_database()
    flags = cluster.flags(database)
    collector = start_collector(*flags)
    with cluster.rearranged(cluster.shards[:1]):
        expect_refusals(collector, "put the shards back")
        assert "put the shards back" in refusal(tmp_path, *flags)
    with cluster.rearranged([cluster.shards[0]] * 2):
        assert "more than once" in refusal(tmp_path, *cluster.flags(new_database()))
        expect_refusals(collector, "hold the same rows")
    assert outcomes(collector, [Batch().add("a")]) == {"stored"}

    # As on a new disk. A collector that starts there makes the tables again, but empty.
    cluster.servers[1].sql(f"DROP DATABASE {database}")
    flags[1] = ",".join(reversed(flags[1].split(",")))
    assert "lost its part" in refusal(tmp_path, *flags)
    expect_refusals(collector, "lost its part")


@pytest.mark.slow
def test_a_shard_removed_during_compaction_has_all_when_it_is_back(start_collector, cluster):
    with Proxy(cluster.servers[0]) as proxy, contextlib.ExitStack() as removal:

        def remove_once_the_marks_are_read(request):
            if "due_structure" in request.path:
                proxy.heal()
                removal.enter_context(cluster.rearranged(cluster.shards[:1]))

        proxy.rule = remove_once_the_marks_are_read
        flags = [
            f.replace(cluster.servers[0].url, proxy.url) for f in cluster.flags(new_database())
        ]
        collector = start_collector(*flags)
        collector.upload(*(Batch(f"h{i}", time.time() - 300).add("a") for i in range(16)))
        wait_for(lambda: "put the shards back" in collector.log, "the collector to notice")
        removal.close()
        assert total(collector) == 16


def test_a_collector_whose_clock_is_ahead_expires_nothing(start_collector, cluster):
    server, database = cluster.servers[0], new_database()

    def set_back(request):
        request.body = request.body.replace(b"now()", b"now() - 40 * 86400")
        request.headers.replace_header("Content-Length", str(len(request.body)))

    with Proxy(server) as proxy:
        proxy.rule = set_back
        collector = start_collector("--clickhouse", f"{proxy.url}/{database}")
        wait_for(lambda: "set the wrong clock" in collector.log, "a warning")
        assert server.sql(f"SELECT count() FROM {database}.horizons_v2") == "0"
        proxy.heal()
        wait_for(lambda: "maintenance works again" in collector.log, "the clocks to agree")


@pytest.mark.slow
def test_a_capture_reaches_an_agent_of_the_other_collector(start_collector, start_agent, cluster):
    flags = cluster.flags(new_database())
    ours, theirs = start_collector(*flags), start_collector(*flags)
    agent = start_agent(theirs.url, "--host", "far", "--flush", "1s")
    wait_for(lambda: ours.json("/v1/hosts")["hosts"], "the host to show")
    order = {"events": "cpu-clock", "mode": "count", "duration": "1s", "match": "host=far"}
    capture = ours.post("/v1/captures", order).ok().json()

    def states():
        return [host["state"] for host in ours.json(f"/v1/captures/{capture['id']}")["hosts"]]

    wait_for(lambda: states() == ["done"], "the capture to end")
    wait_for(lambda: ours.json("/v1/audit", capture=capture["id"])["events"], "its counts")

    agent.stop()
    [host] = ours.json("/v1/hosts")["hosts"]
    ours.request("DELETE", f"/v1/hosts/{host['id']}").ok()
    assert theirs.json("/v1/hosts")["hosts"] == []


def refusal(tmp_path, *flags):
    command = [COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path / "data", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.slow
@on("one-server")
def test_a_migration_resumes_and_keeps_every_answer(start_collector, target, reference, tmp_path):
    command = [COLLECTOR, "--data", reference.data, *target.flags, "--migrate"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        assert any("copied 1 of" in line for line in first.stderr)
        first.send_signal(signal.SIGKILL)
    assert "unfinished" in refusal(tmp_path, *target.flags)
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "resuming" in log and "complete" in log

    collector = start_collector(*target.flags, *PATIENT)
    assert outcomes(collector, reference.batches) == {"duplicate"}
    expect_same_answers(collector, reference)


def test_mistakes_are_named_with_their_remedies(start_collector, cluster, reference, tmp_path):
    database, server = new_database(), cluster.servers[0]
    url, flags = f"{server.url}/{database}", cluster.flags(database)
    for wrong, remedy in [
        (["--clickhouse", "localhost:8123"], "http://HOST:8123"),
        (["--clickhouse", f"{server.url}/a;b"], "letters, digits"),
        (["--clickhouse", url, "--clickhouse-cluster", "a'b"], "letters, digits"),
        (["--clickhouse", url, "--clickhouse-cluster", "other"], "no cluster named other"),
        (["--clickhouse", url, "--clickhouse-cluster", CLUSTER], "the URL of each server"),
        (["--clickhouse", f"http://127.0.0.1:{server.ports['https_port']}"], "cannot reach"),
        (flags[:2], "need --clickhouse-cluster"),
        (["--clickhouse", url, "--migrate"], "there is no SQLite store"),
    ]:
        assert remedy in refusal(tmp_path, *wrong)
    message = refusal(tmp_path, "--clickhouse", url.replace("//", "//me:secret@"))
    assert "credentials-file" in message and "secret" not in message

    wait_for_horizons(start_collector(*flags), reference.now)
    assert "already used" in refusal(tmp_path, *flags, "--migrate", "--data", reference.data)
    assert f"with --clickhouse-cluster {CLUSTER}" in refusal(tmp_path, "--clickhouse", url)
    server.sql(f"INSERT INTO {database}.schema_versions_local VALUES (3, 0, '', '')")
    assert "newer collector" in refusal(tmp_path, *flags)


def test_tls_and_credentials(start_collector, tmp_path):
    key, certificate, secret = tmp_path / "key", tmp_path / "certificate", tmp_path / "secret"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        + ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    with Cluster(tmp_path, shards=1) as single:
        [server] = single.servers
        server.configure(
            f"""<openSSL><server><certificateFile>{certificate}</certificateFile>
            <privateKeyFile>{key}</privateKeyFile><verificationMode>none</verificationMode>
            </server></openSSL>"""
        ).start()
        flags = ["--clickhouse", f"https://127.0.0.1:{server.ports['https_port']}"]
        flags += ["--clickhouse-credentials-file", secret]
        secret.write_text(f"{USER}:wrong")
        assert "--clickhouse-ca-file" in refusal(tmp_path, *flags)
        flags += ["--clickhouse-ca-file", certificate]
        assert "--clickhouse-credentials-file" in refusal(tmp_path, *flags)

        secret.write_text(f"\N{BYTE ORDER MARK}{USER}:{PASSWORD}\r\n\r\n", encoding="utf-8")
        collector = start_collector(*flags)
        collector.upload(Batch().add("a;b", 2))
        text = collector.get("/v1/profile", format="folded", value="samples").ok().text
        assert read_folded(text) == {("app", "a", "b"): 2}
        assert PASSWORD not in collector.log


def simulate_through(trouble, collectors, tmp_path):
    """Runs fleets against the collectors, and calls each of `trouble` while batches arrive."""
    recording = tmp_path / "recording"
    recording.write_bytes(Batch().add("main;a;b", 5).add("main;a;c", 3).add("main;d").upload())
    size = {"hosts": 6, "windows": 5, "samples": 40, "connections": 6}
    seeds, sent = itertools.count(1), collections.Counter()

    def interrupts_a_fleet(cause):
        urls = [collector.url for collector in collectors]
        command = simulator.command(recording, *urls, seed=next(seeds), **size)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as fleet:
            try:
                wait_for(lambda: total(collectors[0]) > sent["samples"], "the first batches")
                if in_time := fleet.poll() is None:
                    cause()
                totals = json.loads(fleet.communicate(timeout=300)[0])
            finally:
                fleet.kill()
        assert fleet.returncode == 0
        sent.update(samples=totals["samples"], weight=totals["weight"])
        return in_time

    for cause in trouble:
        assert any(interrupts_a_fleet(cause) for _ in range(10)), "each fleet finished too soon"
    for collector in collectors:
        assert total(collector) == total(collector, detail="lines") == sent["samples"]
        assert collector.json("/v1/profile")["total"] == sent["weight"]
        audit = collector.json("/v1/audit", event="cpu-clock")
        assert audit["events"][0]["samples"]["kept"] == sent["samples"]


def crash(server):
    return lambda: (server.kill(), server.start())


@pytest.mark.slow
def test_killing_a_collector_or_a_shard_loses_and_doubles_nothing(
    start_collector, cluster, tmp_path
):
    flags = cluster.flags(new_database())
    collectors = [start_collector(*flags) for _ in range(2)]
    simulate_through([crash(s) for s in [*collectors, *cluster.servers]], collectors, tmp_path)


@pytest.mark.long
def test_two_shards_of_two_replicas(start_collector, reference, tmp_path):
    with Cluster(tmp_path, replicas=2, zookeeper=True) as cluster:
        database = new_database()
        flags = [*cluster.start().flags(database), *PATIENT]
        collectors = [start_collector(*flags) for _ in range(2)]
        for server in cluster.servers:
            engines = server.sql(f"SELECT engine FROM system.tables WHERE database = '{database}'")
            assert {engine[:10] for engine in engines.split()} == {"Replicated", "Distribute"}

        other = start_collector(*cluster.flags(new_database()), *PATIENT)
        wait_for_horizons(other, reference.now)
        other.upload(*reference.batches)
        other.request("PUT", "/v1/symbols", reference.symbols).ok()
        expect_same_answers(other, reference)
        other.kill()

        simulate_through([crash(collectors[1]), crash(cluster.servers[3])], collectors, tmp_path)
        whole = total(collectors[0], from_="-1h")
        wait_for(cluster.is_in_step, "the replica to rejoin")
        for server in cluster.servers[1:]:
            server.kill()
            assert total(collectors[0], from_="-1h") == whole
            server.start()
            wait_for(cluster.is_in_step, "the replica to rejoin")

        # A server that hangs refuses no connection.
        hung, spare = cluster.shards[0]
        collector = start_collector(flags[0], f"{flags[1]},{spare.url}", *flags[2:])
        hung.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: collector.get("/v1/profile").status == 200, "the spare", seconds=300)
        assert total(collector, from_="-1h") == whole


@on()
def test_a_scan_finds_the_planted_steps(target, start_collector):
    """Rollups are still being built, so it reads some of those and the stacks of the rest."""
    collector, week = start_collector(*target.flags), Week(12, 3, shares=[0.02], days=4)
    week.send(collector)
    found, false = week.score(collector.json("/v1/regressions", **week.range)["regressions"])
    assert all(seconds_off(*pair) < 600 for pair in zip(week.steps, found, strict=True))
    assert false == []
