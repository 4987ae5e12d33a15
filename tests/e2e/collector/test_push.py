"""Profiles that SDKs and Alloy push, to /ingest and Push."""

import base64
import gzip
import sqlite3
import time

import pytest
from harness import wait_for
from harness.answers import minutes_ago, store, windows
from harness.batches import PERIOD
from harness.clickhouse import new_database
from harness.clock import Clock, needs_faketime
from harness.pushes import (
    CPU,
    HEAP,
    NS,
    PUSH,
    Profile,
    answer,
    ingest,
    multipart,
    push,
    push_request,
    stacks,
)
from harness.servers import Opened

START = minutes_ago(30) // 60 * 60
HOUR, DAY = 3600, 86400


@pytest.fixture(params=["sqlite", pytest.param("clickhouse", marks=pytest.mark.slow)])
def either(request, start_collector):
    if request.param == "sqlite":
        return start_collector()
    url = request.getfixturevalue("clickhouse").url
    return start_collector("--clickhouse", f"{url}/{new_database()}")


def busy(seconds, start=0, window=0, function="work"):
    profile = Profile(*CPU, start=start, seconds=window)
    return profile.add(["main", function], int(seconds * 100), int(seconds * NS))


def heap(size, start=0, seconds=0):
    return Profile("inuse_space/bytes", start=start, seconds=seconds).add(["main", "cache"], size)


def series(name, profiles, **labels):
    return {"__name__": name, "service_name": "shop"} | labels, profiles


def curve(collector, event, step, first, last, field="values", **params):
    found = answer(collector, event, "/v1/timeline", step=step, from_=first, to=last, **params)
    return found["series"][0][field]


def test_each_column_is_an_event_with_its_unit_aggregation_and_labels(collector):
    name = "shop{env=prod,k8s.pod=shop 1,agent=x,__session_id__=77}"
    cpu = Profile(*CPU).add(["main", "pay"], 3, 30, route="/pay", span_id="ab").add(["gc"], 1, 10)
    locks = Profile("contentions/count", "delay/microseconds").add(["main", "wait"], 2, 7)
    for start in [START, START + 10]:
        ingest(collector, name, cpu, start).ok()
        ingest(collector, name, Profile(*HEAP).add(["main", "load"], 5, 500, 2, 200), start).ok()
        ingest(collector, name, Profile("goroutine/count").add(["main", "serve"], 9), start).ok()
        for kind in ["mutex", "block"]:
            shown = {"contentions": f"{kind}_count", "delay": f"{kind}_duration"}
            config = {column: {"display-name": text} for column, text in shown.items()}
            ingest(collector, name, locks, start, config=config).ok()

    expected = {
        "cpu-clock": (80, "nanoseconds", "sum"),
        "alloc_objects": (10, "count", "sum"),
        "alloc_space": (1000, "bytes", "sum"),
        "inuse_objects": (2, "count", "level"),
        "inuse_space": (200, "bytes", "level"),
        "goroutine": (9, "count", "level"),
        **{f"{kind}_contentions": (4, "count", "sum") for kind in ["mutex", "block"]},
        **{f"{kind}_delay": (14000, "nanoseconds", "sum") for kind in ["mutex", "block"]},
    }
    match = 'service_name=shop,env=prod,k8s_pod="shop 1",exported_agent=x'
    for event, measure in expected.items():
        found = answer(collector, event, match=match)
        assert (found["total"], found["unit"], found["aggregation"]) == measure, event
        assert found["audit"]["events"][0]["count"] is None
        assert found["audit"]["events"][0]["ledger"]["lost"] is None
        codes = {finding["code"] for finding in found["audit"]["findings"]}
        assert codes - {"few_samples"} == {"samples_unexplained"}
    assert answer(collector, "cpu-clock", value="samples")["total"] == 8
    assert stacks(collector, "cpu-clock", match="route=/pay") == {("main", "pay"): 60}
    assert answer(collector, "mutex_delay", "/v1/ratios")["events"] == ["mutex_delay"]
    labels = answer(collector, "cpu-clock", "/v1/labels")
    assert not {"span_id", "__session_id__"} & set(labels["labels"])
    assert set(labels["available"][0]["sampled_events"]) == set(expected)


def test_what_is_acknowledged_outlives_a_kill_and_a_resend_counts_once(either):
    timeless = push_request([series("process_cpu", [busy(8)])])
    timeless.series[0].samples[0].ID = "0b8f6b1e"

    def send():
        ingest(either, "shop", busy(1), START).ok()
        # The same bytes from another time, and from another process, are no resend.
        ingest(either, "shop", busy(1), START + 10).ok()
        ingest(either, "shop{__session_id__=2}", busy(1), START).ok()
        push(either, series("process_cpu", [busy(2, START, 10), busy(4, START, 10)])).ok()
        headers = {"Content-Type": "application/proto"}
        either.request("POST", PUSH, timeless.SerializeToString(), None, headers).ok()

    send()
    either.kill()
    either.start()
    assert answer(either, "cpu-clock", to=time.time() + 5)["total"] == 17 * NS
    send()
    assert answer(either, "cpu-clock", to=time.time() + 5)["total"] == 17 * NS


def test_replicas_with_the_same_labels_add_and_are_averaged_over_time(either):
    for offset, size in [(0.5, 1000), (4, 2000), (9.25, 6000)]:
        starts = [START + offset + 10 * turn for turn in range(12)]
        push(
            either,
            series("memory", [heap(size, start, 10) for start in starts]),
            series("process_cpu", [busy(size / 1000, start, 10) for start in starts]),
        ).ok()
    assert answer(either, "inuse_space")["total"] == 9000
    for step in [10, 20, 60]:
        assert curve(either, "inuse_space", step, START, START + 120) == [9000] * (120 // step)
        cores = curve(either, "cpu-clock", step // 2 * 2, START, START + 180, "rates")
        assert cores[1 : -(60 // step) - 1] == pytest.approx([0.9e9] * (120 // step - 2), rel=0.01)


@pytest.mark.parametrize("seconds", [10, 0], ids=["with windows", "as Alloy scrapes"])
def test_a_level_counts_for_the_time_that_its_process_lived(collector, seconds):
    def live(pod, size, first, turns):
        profiles = [heap(size, START + first + 10 * turn, seconds) for turn in range(turns)]
        push(collector, series("memory", profiles, pod=pod)).ok()

    live("steady", 1000, 3, 60)
    for generation in range(3):
        live(f"deploy-{generation}", 300, 200 * generation, 20)
    assert answer(collector, "inuse_space")["total"] == pytest.approx(1300, rel=0.01)
    assert answer(collector, "inuse_space", match="pod=deploy-1")["total"] == 300
    assert curve(collector, "inuse_space", 60, START, START + 600) == pytest.approx(
        [1300] * 10, rel=0.01
    )


@pytest.mark.parametrize("seconds", [60, 0], ids=["with windows", "as Alloy scrapes"])
def test_a_short_step_widens_until_it_holds_every_process(collector, seconds):
    for pod, offset, size in [("a", 5, 100), ("b", 35, 20)]:
        profiles = [heap(size, START + offset + 60 * turn, seconds) for turn in range(4)]
        push(collector, series("memory", profiles, pod=pod)).ok()
    for step in [{"step": 10}, {}]:
        asked = {"from_": START, "to": START + 240} | step
        found = answer(collector, "inuse_space", "/v1/timeline", **asked)
        assert (found["step_ns"], found["series"][0]["values"]) == (60 * NS, [120] * 4)


def test_steady_work_in_windows_of_15_seconds_draws_a_flat_line(collector):
    for offset in [1, 7]:
        cpu = [busy(3, START + offset + 15 * turn, 15) for turn in range(60)]
        push(collector, series("process_cpu", cpu)).ok()
    found = answer(collector, "cpu-clock", "/v1/timeline", from_=START, to=START + 900)
    assert found["series"][0]["rates"][1:-1] == pytest.approx([0.4e9] * 28, rel=0.01)


def test_an_empty_snapshot_counts_as_zero(collector):
    ingest(collector, "shop", heap(600), START).ok()
    ingest(collector, "shop", Profile("inuse_space/bytes"), START + 10).ok()
    assert answer(collector, "inuse_space")["total"] == 300


def test_totals_since_a_process_began_are_not_added_up(collector):
    def scrapes(*sizes):
        return [
            Profile(*HEAP, start=START + 15 * turn).add(["load"], 1, size, 1, 50)
            for turn, size in enumerate(sizes)
        ]

    push(collector, series("memory", scrapes(1000, 1100, 1200))).ok()
    push(collector, series("memory", scrapes(7, 8), __delta__="false", service_name="other")).ok()
    assert answer(collector, "alloc_space")["total"] == 15
    assert curve(collector, "alloc_space_total", 15, START, START + 45) == [1000, 1100, 1200]
    assert answer(collector, "inuse_space", match="service_name=shop")["total"] == 50

    locks = Profile("contentions/count", "delay/nanoseconds").add(["wait"], 2, 70)
    for start in [START, START + 10]:
        ingest(collector, "curl{__delta__=true}", locks, start).ok()
    assert answer(collector, "mutex_delay_total")["total"] == 70


def test_pushes_stay_apart_from_agents_and_are_never_silent(collector):
    store(collector, [batch.add("main;work", 50) for batch in windows("web-1", START, 2)])
    for host in ["web-1", "gone"]:
        for start in [START, START + 100]:
            ingest(collector, f"app{{host={host}}}", busy(9), start).ok()
    ingest(collector, "app", busy(1), time.time() - 10).ok()

    assert collector.json("/v1/profile")["total"] == 100 * PERIOD
    both = collector.json("/v1/profile", capture="default,sdk", from_=START + 5)
    assert both["total"] == 50 * PERIOD
    assert "imports_left_out" in {finding["code"] for finding in both["audit"]["findings"]}
    audit = answer(collector, "cpu-clock")["audit"]
    assert not audit.get("coverage") and audit["scope"]["hosts"] == 3
    assert [finding["code"] for finding in audit["findings"]] == ["samples_unexplained"]

    def states(**params):
        return {h["host"]: h["state"] for h in collector.json("/v1/hosts", **params)["hosts"]}

    assert states() == {"web-1": "stopped", "unknown": "live"}
    assert states(capture="sdk") == {"web-1": "stopped", "gone": "stopped", "unknown": "live"}
    metrics = collector.get("/metrics").text
    assert 'tally_collector_hosts{state="silent"} 0' in metrics
    assert 'samples_total{event="cpu-clock",state="kept"} 100\n' in metrics


def test_an_export_of_pushes_gives_the_same_answers(collector, start_server, tmp_path):
    for offset in [0, 4]:
        profiles = [heap(1000, START + offset + 10 * turn, 10) for turn in range(6)]
        push(collector, series("memory", profiles)).ok()
    path = tmp_path / "pushed.tally"
    path.write_bytes(collector.get("/v1/export", capture="sdk").ok().body)
    assert answer(start_server(Opened, path), "inuse_space")["total"] == 2000


def test_a_host_token_keeps_its_scope(collector):
    scope = {"match": "host=web-1,env=prod"}
    token = collector.request("POST", "/v1/tokens", scope).ok().json()["token"]
    for labels in ["", "host=web-2,env=prod", "host=web-1", "host=web-1,env=test"]:
        refusal = ingest(collector, f"shop{{{labels}}}", busy(1), START, token=token)
        assert "this token is for" in refusal.error(403)
    own = series("process_cpu", [busy(2, START)], host="web-1", env="prod")
    reply = push(collector, own, series("process_cpu", [busy(4, START)], host="db"), token=token)
    assert (reply.status, reply.json()["code"]) == (403, "permission_denied")

    # Nor can a sample's own labels leave it.
    disguised = Profile(*CPU).add(["main"], 1, 5, host="web-2", env="test")
    ingest(collector, "shop{host=web-1,env=prod}", disguised, START, token=token).ok()
    assert answer(collector, "cpu-clock")["total"] == 5
    assert answer(collector, "cpu-clock", match=scope["match"])["total"] == 5


def test_pushing_takes_the_ingest_token(start_collector, tmp_path):
    tokens, flags = {"read": "r" * 32, "ingest": "i" * 32}, []
    for kind, token in tokens.items():
        (tmp_path / kind).write_text(token)
        flags += [f"--{kind}-token-file", tmp_path / kind]
    collector = start_collector(*flags)
    assert ingest(collector, "shop", busy(1), START, token="wrong").status == 401
    assert ingest(collector, "shop", busy(1), START, token=tokens["read"]).status == 403
    assert push(collector, token="wrong").json()["code"] == "unauthenticated"
    basic = base64.b64encode(f"anyone:{tokens['ingest']}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "X-Scope-OrgID": "team"}
    reply = collector.request("POST", "/pyroscope/ingest", b"a 1", {"name": "x"}, headers, "")
    assert (reply.status, reply.body) == (200, b"")


def test_each_form_of_body_and_of_time(collector):
    def send(service, body, headers=None, scale=1, **params):
        window = {"from": START * scale, "until": (START + 10) * scale}
        collector.request(
            "POST", "/ingest", body, {"name": service} | window | params, headers
        ).ok()

    pprof, coded = bytes(busy(2)), {"Content-Encoding": "gzip"}
    counts = Profile("samples/count").add(["main", "work"], 100)
    send("a", gzip.compress(pprof), format="pprof")
    send("b.cpu{}", gzip.compress(pprof), coded, 10**3, format="pprof")
    send("c", pprof, scale=10**6)
    send("d", *multipart(profile=pprof), scale=NS)
    send("e.cpu", b"main;work 200\n")
    send("f", b"main;work\r\n\r\nmain;work", format="lines", sampleRate=1)
    send("g", bytes(counts), sampleRate=50)
    labels = [{"name": "service_name", "value": "h"}]
    raw = base64.b64encode(gzip.compress(bytes(busy(2, START, 10)))).decode()
    call = {"series": [{"labels": labels, "samples": [{"rawProfile": raw}]}]}
    reply = collector.request("POST", PUSH, call, None, {"Content-Type": "application/json"})
    assert reply.ok().json() == {}
    for service in "abcdefgh":
        query = {"match": f"service_name={service}", "from_": START, "to": START + 1}
        assert stacks(collector, "cpu-clock", **query) == {("main", "work"): 2 * NS}, service

    send("old.inuse_space", b"main;cache 64\n")
    send("old", b"main;load 3\n", units="objects")
    assert answer(collector, "inuse_space")["aggregation"] == "level"
    assert stacks(collector, "alloc_objects") == {("main", "load"): 3}


def test_what_is_refused_says_why_and_stores_nothing(collector):
    def send(body, headers=None, **params):
        return collector.request("POST", "/ingest", body, {"name": "x"} | params, headers)

    good = bytes(busy(1))
    assert "OTLP" in send(*multipart(jfr=b"FLR\0", labels=b""), format="jfr").error(422)
    assert "OTLP" in send(*multipart(jfr=b"FLR\0")).error(422)
    assert "OTLP" in send(gzip.compress(b"FLR\0\0\2\0\1")).error(422)
    assert "upgrade" in send(*multipart(profile=good, prev_profile=good)).error(422)
    assert "trie" in send(good, format="trie").error(422)
    for name in ["", "a b", "{x=1}", "a{x}", "a{x=1", "a{=1}"]:
        assert "name=shop" in send(good, name=name).error(400), name
    assert "from" in send(good, **{"from": "soon"}).error(400)
    assert "before from" in send(good, until=START, **{"from": START + 1}).error(400)
    assert "too old" in send(good, **{"from": START - 100 * DAY}).error(400)
    assert "not a pprof" in send(good[:-3], format="pprof").error(400)
    body, headers = multipart(profile=good)
    assert "cut short" in send(body[:-12], headers).error(400)
    assert "no part named" in send(*multipart(other=good)).error(400)
    assert "JSON object" in send(*multipart(profile=good, sample_type_config=b"[")).error(400)
    assert "must be in bytes" in send(bytes(Profile("inuse_space/count").add(["a"], 1))).error(400)
    assert "sample types" in send(bytes(Profile(*[f"c{n}/count" for n in range(33)]))).error(413)

    # Alloy sends again after any other code.
    reply = push(collector, series("process_cpu", [good]), series("memory", [b"\x0a\xff"]))
    assert reply.json()["code"] == "invalid_argument" and "series 2" in reply.json()["message"]
    assert answer(collector, "cpu-clock")["available"] == []
    assert "refused a pushed profile" in collector.log


def test_a_small_request_cannot_stand_for_a_huge_one(collector):
    padded = Profile(*CPU)
    padded.text("x" * (24 << 20))
    bomb = gzip.compress(bytes(padded), 1)
    reply = push(collector, series("process_cpu", [bomb] * 3))
    assert "once decompressed" in reply.json()["message"]
    assert "decompressed" in collector.post("/ingest", bomb * 3, name="x").error(413)
    assert "8192" in push(collector, series("x", [Profile(*HEAP)] * 2049)).json()["message"]

    deep = Profile(*CPU).add(["f" * 4000], 1, 1)
    deep.message.samples[0].locations.extend([1] * 600_000)
    assert "spelled out" in ingest(collector, "x", deep, START).error(413)
    assert answer(collector, "cpu-clock")["available"] == []


def test_labels_past_the_limit_are_counted(collector):
    labels = {f"label_{n:02}": "x" for n in range(30)} | {"host": "web-1"}
    push(collector, series("process_cpu", [busy(1, START)], **labels)).ok()
    assert answer(collector, "cpu-clock", match="host=web-1,label_23=x")["total"] == NS
    assert "tally_collector_pushed_labels_dropped_total 6" in collector.get("/metrics").text


def test_processes_that_come_and_go_give_way_at_the_limit_on_sources(start_collector):
    collector = start_collector("--max-sources", "1100")
    push(collector, series("memory", [heap(5, START + 10 * n, 10) for n in range(60)])).ok()
    for first in range(0, 1200, 100):
        jobs = range(first, first + 100)
        made = [series("memory", [heap(1, START + n / 2, 10)], job=str(n)) for n in jobs]
        wait_for(lambda made=made: push(collector, *made).status == 200, "room")
    assert answer(collector, "inuse_space", match='job=""')["total"] == 5
    assert answer(collector, "inuse_space", match="job=1199")["total"] == 1
    assert answer(collector, "inuse_space", match="job=0")["total"] == 0
    assert "erased" in str(answer(collector, "inuse_space")["audit"]["findings"])


@pytest.mark.long
def test_old_pushes_are_compacted_and_a_service_can_be_erased(either):
    first = (START - 5 * DAY) // HOUR * HOUR
    starts = [first + 10 * turn + offset for turn in range(6) for offset in [0, 4]]
    sent = [
        series("process_cpu", [busy(1, start, 10) for start in starts]),
        series("process_cpu", [busy(1, START, 10)], service_name="other"),
        series("memory", [heap(100, start, 10) for start in starts]),
    ]
    push(either, *sent).ok()
    wait_for(lambda: "store_backlog_batches 0" in either.get("/metrics").text, "compaction")
    push(either, *sent).ok()
    assert answer(either, "cpu-clock", from_="-7d")["total"] == 13 * NS
    assert answer(either, "inuse_space", from_="-7d")["total"] == 200

    either.request("DELETE", "/v1/data", params={"match": "service_name=shop"}).ok()
    wait_for(lambda: answer(either, "cpu-clock", from_="-7d")["total"] == NS, "the deletion")
    push(either, series("process_cpu", [busy(2, time.time() + 5, 10)])).ok()
    assert answer(either, "cpu-clock", to=time.time() + 60)["total"] == 3 * NS


def test_pushes_past_the_retention_are_erased_with_their_sources(collector):
    old = START - 20 * DAY
    for service, start in [("gone", old), ("shop", old), ("shop", START)]:
        push(
            collector,
            series("process_cpu", [busy(1, start, 10)], service_name=service),
            series("memory", [heap(100, start, 10)], service_name=service, pod=str(start)),
        ).ok()

    def sources():
        with sqlite3.connect(f"file:{collector.data}/tally.db?mode=ro", uri=True) as database:
            return database.execute("SELECT count(*) FROM sources").fetchone()[0]

    assert (sources(), answer(collector, "cpu-clock", from_="-30d")["total"]) == (5, 3 * NS)
    collector.stop()
    collector.command = [*collector.command, "--retention", "7d", "--confirm-expiry"]
    collector.start()
    wait_for(lambda: sources() == 2, "the old sources to be erased")
    push(collector, series("process_cpu", [busy(1, old, 10)], service_name="gone"))
    assert (sources(), answer(collector, "cpu-clock", from_="-30d")["total"]) == (2, NS)
    assert answer(collector, "inuse_space", from_="-30d")["total"] == 100


@needs_faketime
def test_weeks_of_pushes_keep_few_sources_and_are_compacted(start_collector, tmp_path):
    clock = Clock(tmp_path)
    collector = start_collector("--retention", "21d", env=clock.env)
    today = int(time.time()) // DAY * DAY
    for day in range(1, 21):
        starts = [today - day * DAY + 10 * turn for turn in range(6)]
        cpu = [busy(1, start, 10) for start in starts]
        push(
            collector,
            *[series("process_cpu", cpu, pod=f"{day}-{n}", __session_id__="x") for n in range(3)],
            series("memory", [heap(100 + n, s + n, 10) for s in starts for n in range(3)]),
        ).ok()

    def count(table):
        with sqlite3.connect(f"file:{collector.data}/tally.db?mode=ro", uri=True) as database:
            return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    assert count("sources") == 2
    assert answer(collector, "cpu-clock", from_="-30d")["total"] == 20 * 18 * NS
    day = {"from_": today - 9 * DAY, "to": today - 8 * DAY}
    assert answer(collector, "inuse_space", **day)["total"] == 303

    # A longer leap would be taken for a wrong clock.
    for hours in [2, 4, 6, 8]:
        collector.stop()
        clock.set(hours * HOUR)
        collector.start()
    wait_for(lambda: count("receipts") == 0, "receipts to be forgotten")
    wait_for(lambda: count("blocks") < 200, "compaction")
    assert answer(collector, "inuse_space", **day)["total"] == 303
    assert answer(collector, "cpu-clock", match="pod=9-1", **day)["total"] == 6 * NS
