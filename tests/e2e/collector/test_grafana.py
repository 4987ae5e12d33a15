"""Pyroscope's query API, called as Grafana's data source and Profiles Drilldown call it."""

import functools
import gzip
import json
import random
import re
import subprocess
from collections import Counter

import pprof_pb2
import pytest
import tally_pb2 as pb
from harness import pushes, workloads
from harness.answers import minutes_ago, store, windows
from harness.batches import PERIOD, Batch
from harness.querier import (
    CPU,
    SERVICE,
    Clients,
    ConnectError,
    graph_stacks,
    labels_of,
    plain_call,
    points_of,
    profile_stacks,
)
from harness.servers import Collector

START = minutes_ago(20)
RANGE = {"start": START * 1000, "end": (START + 120) * 1000}
FAULTS = "event:page-faults:count::"
HEAP = "memory:inuse_space:bytes:space:bytes"
# What each host does in each of its 12 windows, in samples.
SHOP = {("app", "main", "pay"): 30, ("app", "main"): 5, ("app", "[truncated]", "deep"): 2}
DB = {("pg", "main", "scan"): 10}
LOSSES = {("[lost]",): 3, ("[dropped]",): 1}


def weights(*parts, windows=24):
    return {stack: count * windows * PERIOD for part in parts for stack, count in part.items()}


def fleet_batches():
    for host in ["a", "b"]:
        for batch in windows(host, START, 12, labels={"k8s_zone": f"zone-{host}"}):
            batch.add("main;pay", 30, service_name="shop").add("main", 5, service_name="shop")
            batch.add("deep", 2, service_name="shop", ending=pb.ENDING_DEPTH)
            batch.add("main;scan", 10, service_name="db", comm="pg")
            batch.reading(lost=3, lost_weight=3 * PERIOD, dropped=1, dropped_weight=PERIOD)
            batch.add("main;map", 7, weight=700, event="page-faults", service_name="db")
            yield batch.reading("cycles", count=1000)


def heap_batches():
    """One process whose heap holds 1,000 bytes for a minute, and then 3,000."""
    for i, batch in enumerate(windows("c", START, 12, labels={"service_name": "shop"})):
        batch.add("main;cache", 1, weight=1000 if i < 6 else 3000, event="inuse_space")
        yield batch.reading("inuse_space", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """It has given tokens, so that no call gets in without one."""
    folder = tmp_path_factory.mktemp("fleet")
    flags = []
    for name in ["read", "ingest"]:
        (folder / name).write_text(f"the-{name}-token-of-this-test")
        flags += [f"--{name}-token-file", folder / name]
    collector = Collector(folder, *flags).start()
    store(collector, [*fleet_batches(), *heap_batches()])
    yield collector
    collector.kill()


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    clients = Clients(tmp_path_factory.mktemp("clients"))
    yield clients
    clients.close()


@pytest.fixture(params=["go", "proto", "json"])
def call(request, clients, fleet):
    return functools.partial(clients.call, request.param, fleet.url, "the-read-token-of-this-test")


def target(selector="{}", type_id=CPU, **more):
    return {"profileTypeID": type_id, "labelSelector": selector} | RANGE | more


def flame(collector, *arguments, **more):
    answer = plain_call(collector, "SelectMergeStacktraces", target(*arguments, **more))
    return graph_stacks(answer["flamegraph"]) if answer else {}


def series(collector, *arguments, **more):
    answer = plain_call(collector, "SelectSeries", target(*arguments, **more))
    return {tuple(labels_of(s).values()): points_of(s) for s in answer.get("series", [])}


def test_grafana_checks_its_data_source_and_then_explores(call):
    assert call("ProfileTypes", {"start": 1000, "end": 4000}) == {}

    types = call("ProfileTypes", RANGE)["profileTypes"]
    assert [each["ID"] for each in types] == [FAULTS, HEAP, CPU]
    assert ":".join(types[2].values()) == f"{CPU}:{CPU}"
    matchers = {"matchers": [f'{{__profile_type__="{CPU}"}}']} | RANGE
    assert {"service_name", "host", "k8s_zone"} < set(call("LabelNames", matchers)["names"])
    assert call("LabelValues", {"name": "service_name"} | matchers)["names"] == ["db", "shop"]

    query = target(step=15, groupBy=["service_name"], exemplarType="EXEMPLAR_TYPE_NONE")
    lines = {
        labels_of(each).get("service_name"): points_of(each)
        for each in call("SelectSeries", query)["series"]
    }
    # Steps of 15 s cut across windows of 10 s, and the work is flat all the same.
    assert lines == {
        name: {START + 15 * step: samples * PERIOD * 3 for step in range(1, 9)}
        for name, samples in [("shop", 37), ("db", 10), ("[lost]", 3), ("[dropped]", 1)]
    }
    graph = call("SelectMergeStacktraces", target(maxNodes=16384))["flamegraph"]
    assert graph_stacks(graph) == weights(SHOP, DB, LOSSES)
    assert (int(graph["total"]), int(graph["maxSelf"])) == (51 * 24 * PERIOD, 30 * 24 * PERIOD)
    assert call("SelectMergeStacktraces", target('{host="nobody"}')) == {}


def test_clients_get_errors_that_they_understand(call, fleet, clients):
    with pytest.raises(ConnectError, match="invalid_argument: bad selector"):
        call("SelectMergeStacktraces", target("{host}"))
    with pytest.raises(ConnectError, match="unimplemented: .* SelectMergeSpanProfile"):
        call("SelectMergeSpanProfile", {})
    for token, code in [("wrong", "unauth"), ("the-ingest-token-of-this-test", "permission_")]:
        with pytest.raises(ConnectError, match=f"{code}.* needs the read or the admin token"):
            clients.call(call.args[0], fleet.url, token, "ProfileTypes", {})


def test_clients_read_stats_label_sets_and_diffs(call):
    assert call("GetProfileStats", {}) == {
        "dataIngested": True,
        "oldestProfileTime": str(RANGE["start"]),
        "newestProfileTime": str(RANGE["end"]),
    }
    sets = call("Series", {"matchers": ['{comm="pg"}'], "labelNames": ["host"]} | RANGE)
    assert list(map(labels_of, sets["labelsSet"])) == [{"host": "a"}, {"host": "b"}]
    sides = {"left": target('{service_name="db"}'), "right": target('{host="a"}')}
    graph = call("Diff", sides)["flamegraph"]
    assert graph_stacks(graph, 0) == weights(DB)
    assert graph_stacks(graph, 1) == weights(SHOP, DB, LOSSES, windows=12)
    ticks = [int(graph[key]) for key in ["leftTicks", "rightTicks", "total"]]
    assert ticks == [240 * PERIOD, 612 * PERIOD, 852 * PERIOD]


def test_clients_read_a_pprof_of_one_column(call):
    profile = call("SelectMergeProfile", target())
    assert profile_stacks(profile) == weights(SHOP, DB, LOSSES)
    ((kind, unit),) = [map(int, each.values()) for each in profile["sampleType"]]
    assert (profile["stringTable"][kind], profile["stringTable"][unit]) == ("cpu", "nanoseconds")
    assert int(profile["durationNanos"]) == 120 * 10**9
    inside = call("SelectMergeStacktraces", target(format="PROFILE_FORMAT_PPROF"))
    assert inside["pprof"]["profile"] == profile

    for_go = target('{comm="pg"}', stackTraceSelector={"goPgo": {"keepLocations": 2}})
    assert profile_stacks(call("SelectMergeProfile", for_go)) == weights({("main", "scan"): 10})


def test_drilldown_goes_from_its_services_to_a_diff(fleet):
    json_type = {"content-type": "application/json"}
    settings = fleet.request("POST", "/settings.v1.SettingsService/Get", {}, headers=json_type)
    assert settings.ok().json() == {}
    assert plain_call(fleet, "GetProfileStats", {})["dataIngested"] is True
    asked = {"labelNames": ["service_name", "__profile_type__"], "matchers": []} | RANGE
    tiles = [labels_of(each) for each in plain_call(fleet, "Series", asked)["labelsSet"]]
    shown = {
        (service, type_id): flame(fleet, f'{{service_name="{service}",}}', type_id)
        for type_id, service in (tile.values() for tile in tiles)
    }
    assert shown == {
        ("shop", CPU): weights(SHOP),
        ("db", CPU): weights(DB),
        ("[no service]", CPU): weights(LOSSES),
        ("db", FAULTS): {("app", "main", "map"): 700 * 24},
        ("shop", HEAP): {("app", "main", "cache"): 2000},
    }

    matchers = {"matchers": [f'{{__profile_type__="{CPU}", service_name="shop"}}']} | RANGE
    values = {
        name: plain_call(fleet, "LabelValues", {"name": name} | matchers).get("names")
        for name in plain_call(fleet, "LabelNames", matchers)["names"]
    }
    assert (values["comm"], values["host"], values["pod"]) == (["app"], ["a", "b"], None)
    assert values["__name__"] == ["process_cpu"]

    query = f'{CPU}{{service_name="shop"}}'
    diff = fleet.json(
        "/pyroscope/render-diff",
        **{"leftQuery": query, "leftFrom": RANGE["start"], "leftUntil": (START + 30) * 1000},
        **{"rightQuery": query, "rightFrom": (START + 30) * 1000, "rightUntil": RANGE["end"]},
        **{"max-nodes": 16384},
    )
    assert graph_stacks(diff["flamebearer"], 0) == weights(SHOP, windows=6)
    assert graph_stacks(diff["flamebearer"], 1) == weights(SHOP, windows=18)
    assert (diff["leftTicks"], diff["rightTicks"]) == (37 * 6 * PERIOD, 37 * 18 * PERIOD)
    assert diff["metadata"] == {
        "format": "double",
        "name": "cpu",
        "units": "samples",
        "sampleRate": 10**9,
        "spyName": "tally",
    }


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_render_takes_times_in_any_unit(fleet, scale):
    times = {"from_": START * scale, "until": (START + 60) * scale}
    graph = fleet.json("/pyroscope/render", query=CPU, **times)["flamebearer"]
    assert graph_stacks(graph) == weights(SHOP, DB, LOSSES, windows=12)


def test_a_call_graph_counts_recursion_once_and_keeps_names_as_text(collector):
    store(collector, [Batch(start=START).add('main;a"\\;b;a"\\;b', 3).add("main;b", 1)])
    dot = collector.get("/pyroscope/render", query=CPU, from_="now-1h", format="dot").ok().text
    boxes = dict(re.findall(r'^(N\d+) \[label="((?:[^"\\]|\\[^n])*)\\n', dot, re.M))
    calls = re.findall(r'^(N\d+) -> (N\d+) \[label=".*\((.*)%\)"\]$', dot, re.M)
    a = 'a\\"\\\\'
    assert {(boxes[caller], boxes[callee]): share for caller, callee, share in calls} == {
        ("main", a): "75.00",
        (a, "b"): "75.00",
        ("b", a): "75.00",
        ("main", "b"): "25.00",
    }
    asked = target(format="PROFILE_FORMAT_DOT", maxNodes=1)
    assert plain_call(collector, "SelectMergeStacktraces", asked)["dot"].count("[label") == 1


def test_selectors_are_pyroscopes(fleet):
    for selector, expected in [
        ("", weights(SHOP, DB, LOSSES)),
        ('{"k8s.zone"="zone-a", __name__=~"process_.*"}', weights(SHOP, DB, LOSSES, windows=12)),
        (r'{__service_name__=~"\\w\\w", comm!~"a\"|b", host!="\\"}', weights(DB)),
        (f'{{__profile_type__="{HEAP}"}}', {}),
    ]:
        assert flame(fleet, selector) == expected
    # As Node's SDK spells it; and the same event in another unit.
    assert flame(fleet, "{}", "memory:inuse_space:bytes:inuse_space:bytes")
    assert not flame(fleet, "{}", "memory:inuse_space:count:space:bytes")
    either = {"name": "comm", "matchers": ['{service_name="shop"}', '{comm="pg"}']} | RANGE
    assert plain_call(fleet, "LabelValues", either)["names"] == ["app", "pg"]
    (every,) = plain_call(fleet, "Series", {"matchers": ['{host="c"}']})["labelsSet"]
    assert labels_of(every).items() > {"__profile_type__": HEAP, "comm": "app"}.items()


def test_a_level_is_averaged_at_every_step(fleet):
    for step, expected in [(10, [1000] * 6 + [3000] * 6), (60, [1000, 3000]), (120, [2000])]:
        assert list(series(fleet, "{}", HEAP, step=step)[()].values()) == expected
    average = series(fleet, "{}", HEAP, step=60, aggregation=1)
    assert list(average[()].values()) == [1000, 3000]


@pytest.mark.parametrize("seconds", [60, 0.001])
def test_a_level_holds_all_processes_although_they_report_in_turn(collector, seconds):
    for host, offset, size in [("a", 5, 100), ("b", 35, 20)]:
        for minute in range(2):
            batch = Batch(host, START + 60 * minute + offset, seconds, window=minute + 1)
            batch.add("main", weight=size, event="inuse_space")
            batch.reading("inuse_space", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)
            store(collector, [batch])
    assert list(series(collector, "{}", HEAP, step=15)[()].values()) == [120] * 8


def test_points_lie_on_the_callers_grid_and_add_up(fleet):
    chance = random.Random(24)
    for _ in range(25):
        start = RANGE["start"] - chance.randrange(10**6)
        step = chance.choice([0.25, 1, 7, 15, 20, 90, 3600])
        points = series(fleet, step=step, start=start)[()]
        assert sum(points.values()) == 51 * 24 * PERIOD
        assert all(round(time * 1000 - start) % (step * 1000) == 0 for time in points)
    # Past 2,000 buckets the store's step is wider, and Grafana still divides by its own.
    points = series(fleet, step=1, start=(START - 8000) * 1000)[()]
    assert points == {START + second: 51 * PERIOD / 5 for second in range(1, 121)}


def test_an_idle_step_is_zero_and_one_with_no_data_is_left_out(collector):
    busy, idle, _, again = windows("h", START, 4)
    for batch in busy, again:
        batch.add("main", 1, service_name="shop")
    store(collector, [busy, idle.add("main", 1, service_name="db"), again])
    points = series(collector, '{service_name="shop"}', step=10)[()]
    assert points == {START + 10: PERIOD, START + 20: 0, START + 40: PERIOD}


def test_limits_keep_the_largest_and_never_hide_a_loss(fleet):
    top = series(fleet, step=60, groupBy=["__name__", "service_name"], limit=1)
    assert list(top) == [("process_cpu", "shop")]
    assert flame(fleet, maxNodes=4) == weights(LOSSES, {("app", "other"): 37, ("other",): 10})


def test_a_call_site_keeps_the_stacks_that_begin_with_it(fleet):
    def under(*names):
        return flame(fleet, stackTraceSelector={"callSite": [{"name": name} for name in names]})

    assert under("app", "main") == weights({s: n for s, n in SHOP.items() if "main" in s})
    assert under("main") == under("app", "main", "pay", "more") == {}


def test_an_answer_is_of_one_capture(collector):
    def batch(capture, stack, service, **options):
        return Batch("h", START, capture=capture).add(stack, service_name=service, **options)

    store(
        collector,
        [
            batch("default", "agent", "shop"),
            batch("sdk", "sdk", "shop").add("js", service_name="web"),
        ]
        + [
            batch("waits", "wait", "shop", event="wall-clock").reading(
                "wall-clock", weight_unit=b"nanoseconds"
            )
        ]
        + [batch(name, name, "shop", event="sched:sched_switch") for name in ["one", "two"]],
    )

    def leaves(*arguments):
        return [stack[-1] for stack in flame(collector, *arguments)]

    assert leaves("{}") == leaves('{service_name="shop"}') == ["agent"]
    assert leaves('{service_name="web"}') == ["js"]
    assert leaves('{service_name="shop",capture="sdk"}') == ["sdk"]
    assert leaves("{}", "wall:wall:nanoseconds:wall:nanoseconds") == ["wait"]
    assert leaves('{capture="two"}', "sched:sched_switch:count::") == ["two"]
    with pytest.raises(ConnectError, match='2 captures .*\n.* capture="one" or capture="two"'):
        leaves("{}", "sched:sched_switch:count::")


def test_services_that_only_push_are_plotted_apart_and_never_silently_left_out(collector):
    store(collector, [Batch("h", START).add("main", 5, service_name="shop")])

    def send(service, weight):
        profile = pushes.Profile(*pushes.CPU).add(["main"], 1, weight)
        pushes.ingest(collector, service, profile, START).ok()

    def totals(*by, **more):
        found = series(collector, step=60, groupBy=by, **more)
        return {labels: sum(points.values()) for labels, points in found.items()}

    def root(selector="{}"):
        answer = plain_call(collector, "SelectMergeStacktraces", target(selector))
        return answer["flamegraph"]["names"][0]

    agent = 5 * PERIOD
    send("shop", 9 * agent)
    assert (totals(), root()) == ({(): agent}, "total")
    assert totals("capture") == {("default",): agent, ("sdk",): 9 * agent}

    send("web", 2 * agent)
    assert totals("service_name") == {("shop",): agent, ("web",): 2 * agent}
    assert totals("service_name", limit=1) == {("web",): 2 * agent}
    assert totals() == {("default",): agent, ("sdk",): 11 * agent}
    assert root() == 'total (without the services only in capture="sdk")'
    assert root('{service_name="shop"}') == root('{service_name="web"}') == "total"
    assert sum(flame(collector).values()) == agent
    dot = plain_call(collector, "SelectMergeStacktraces", target(format="PROFILE_FORMAT_DOT"))
    assert "without the services" in dot["dot"]


def test_an_sdks_wall_time_does_not_hide_that_of_the_agents(collector):
    wall = "wall:wall:nanoseconds:wall:nanoseconds"
    batch = Batch("h", START, capture="waits")
    batch.add("wait", service_name="db", event="wall-clock")
    store(collector, [batch.reading("wall-clock", weight_unit=b"nanoseconds")])
    pushes.ingest(collector, "web", pushes.Profile("wall/nanoseconds").add(["js"], 7), START).ok()
    assert set(series(collector, "{}", wall, step=60, groupBy=["service_name"])) == {
        ("db",),
        ("web",),
    }
    graph = plain_call(collector, "SelectMergeStacktraces", target("{}", wall))["flamegraph"]
    assert graph["names"][0] == 'total (without the services only in capture="waits")'


def test_what_sdks_push_shows_beside_the_agents_under_pyroscopes_types(collector):
    store(collector, list(fleet_batches()))
    for start in range(START, START + 120, 15):
        for pod, offset in [("one", 0), ("two", 7)]:
            cpu = pushes.Profile(*pushes.CPU).add(["main", "serve"], 150, 15 * 10**8)
            heap = pushes.Profile(*pushes.HEAP).add(["main", "cache"], 3, 300, 1, 1000)
            for profile in cpu, heap:
                name = f"web{{k8s.pod={pod}}}"
                pushes.ingest(collector, name, profile, start + offset, seconds=15).ok()

    asked = {"name": "__profile_type__", "matchers": ['{service_name="web"}']} | RANGE
    memory = [
        "alloc_objects:count",
        "alloc_space:bytes",
        "inuse_objects:count",
        "inuse_space:bytes",
    ]
    types = plain_call(collector, "LabelValues", asked)["names"]
    assert types == [*(f"memory:{each}:space:bytes" for each in memory), CPU]
    one = '{service_name="web","k8s.pod"="one"}'
    assert flame(collector, one) == {("main", "serve"): 8 * 15 * 10**8}
    assert sum(series(collector, one, step=10)[()].values()) == 8 * 15 * 10**8
    both = series(collector, '{service_name="web"}', step=15, end=(START + 135) * 1000)[()]
    assert list(both.values())[2:-2] == pytest.approx([30 * 10**8] * 5, rel=0.05)
    assert flame(collector, '{service_name="web"}', HEAP) == {("main", "cache"): 2000}
    assert set(series(collector, '{service_name="web"}', HEAP, step=5)[()].values()) == {2000}
    assert flame(collector) == weights(SHOP, DB, LOSSES)


def test_every_event_has_an_id_of_its_own_and_odd_text_stays_text(collector, clients):
    events = ["cycles:u", "cpu/event=0x3c,umask=0/", "a:b:c", "event:x", "x", "memory:inuse_space"]
    events += ["inuse_space", ":y", "y:", 'q"{%41}', "qA", b"\xff"]
    batch = Batch(start=START)
    for number, event in enumerate(events, 1):
        batch.add([b"f\xfe<"], weight=number, event=event, service_name=b"caf\xe9")
    batch.add("f", weight=99, event="held")
    store(
        collector, [batch.reading("held", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)]
    )
    call = functools.partial(clients.call, "proto", collector.url, collector.token)

    ids = [each["ID"] for each in call("ProfileTypes", {})["profileTypes"]]
    # Grafana would divide bytes by the step.
    ids.remove("event:held:decbytes::")
    (service,) = call("LabelValues", {"name": "service_name"})["names"]
    found = Counter()
    for type_id in ids:
        answer = call("SelectMergeStacktraces", target(f'{{service_name="{service}"}}', type_id))
        found.update(graph_stacks(answer["flamegraph"]).items())
    assert found == {(("app", "f\\xfe<"), n): 1 for n in range(1, len(events) + 1)}


FRAME_FILTER = {"stackTraceSelector": {"frameFilter": {"includeFunctionNames": ["pay"]}}}


@pytest.mark.parametrize(
    ("method", "asked", "expected"),
    [
        ("SelectMergeStacktraces", target(spanSelector=["ab"]), "unimplemented: .* span"),
        ("SelectMergeStacktraces", target(traceIdSelector=["ab"]), "unimplemented: .* trace"),
        ("SelectMergeStacktraces", target(profileIdSelector=["ab"]), "unimplemented: .* profile"),
        ("SelectMergeStacktraces", target(format=2), "unimplemented: .* format 2"),
        ("SelectMergeStacktraces", target(format=-1), "unimplemented: .* format -1"),
        ("SelectMergeStacktraces", target(**FRAME_FILTER), "unimplemented: .* call site"),
        ("SelectMergeStacktraces", target("{}", "cpu"), "invalid_argument: 'cpu' is not the id"),
        ("SelectMergeStacktraces", target(end=1), "invalid_argument: the range .* is empty"),
        ("SelectMergeProfile", target(profileIdSelector=["ab"]), "unimplemented: .* profile"),
        ("SelectSeries", target(step=15, **FRAME_FILTER), "unimplemented: .* a series"),
        ("SelectSeries", target(step=15, aggregation=1), "unimplemented: .* average"),
        ("SelectSeries", target(), "invalid_argument: step must"),
        ("SelectSeries", target(step="NaN"), "invalid_argument: step must"),
        ("SelectSeries", target(step=0.001), "invalid_argument: .* 120000 points"),
        ("SelectSeries", target(step=15, groupBy=list("abcdefghi")), "at most 8 labels"),
        ("LabelValues", {}, "invalid_argument: a label's name is empty"),
        ("LabelNames", {"matchers": ["{}"] * 17}, "at most 16 matchers"),
        ("Diff", {"left": target()}, "needs both left and right"),
        ("Diff", {"left": target(), "right": target("{}", HEAP)}, "different profile types"),
        ("Diff", {"left": target(), "right": target(**FRAME_FILTER)}, "unimplemented: .* a diff"),
    ],
)
def test_what_cannot_be_answered_is_refused(fleet, clients, method, asked, expected):
    for kind in ["proto", "json"]:
        with pytest.raises(ConnectError, match=expected):
            clients.call(kind, fleet.url, fleet.token, method, asked)


def test_a_total_past_63_bits_is_refused(collector):
    store(collector, [Batch(h, START).add("f", weight=2**62, event="e") for h in "abc"])
    with pytest.raises(ConnectError, match="more than this format can hold"):
        flame(collector, "{}", "event:e:count::")


def test_bodies_are_held_to_connects_rules_and_to_limits(fleet):
    def post(body, kind="application/json; charset=utf-8", **headers):
        headers = {k.replace("_", "-"): v for k, v in headers.items()} | {"Content-Type": kind}
        return fleet.request("POST", SERVICE + "SelectSeries", body, headers=headers)

    def refusal(*arguments, **headers):
        reply = post(*arguments, **headers)
        assert reply.headers["Content-Type"] == "application/json"
        return "{} {code}: {message}".format(reply.status, **reply.json())

    asked = json.dumps(target(step=0.1)).encode()
    reply = post(gzip.compress(asked), Content_Encoding="gzip", Accept_Encoding="gzip").ok()
    assert gzip.decompress(reply.body) == post(asked).body
    assert "samples_lost" in reply.headers["Tally-Findings"]

    large = asked + b" " * 300_000
    assert re.match("400 invalid_argument: the body is larger", refusal(large))
    assert "once decompressed" in refusal(gzip.compress(large), Content_Encoding="gzip")
    assert re.match("501 unimplemented: .*'br'", refusal(asked, Content_Encoding="br"))
    assert re.match("415 .*not gRPC", refusal(b"", "application/grpc"))
    assert re.match("400 .*not a protobuf message", refusal(asked, "application/proto"))
    assert re.match("400 .*not JSON", refusal(asked[:-1]))
    assert re.match("400 .*must be 1", refusal(asked, Connect_Protocol_Version="2"))


def test_a_querys_limits_hold(start_collector):
    small = start_collector("--query-memory", "16M")
    batch = Batch(start=START, seconds=100)
    for number in range(100):
        batch.add("main", comm=f"p{number}")
    store(small, [batch])
    assert len(series(small, step=10, groupBy=["comm"])) == 100
    with pytest.raises(ConnectError, match="resource_exhausted: .*\n.*--query-memory"):
        series(small, step=0.02, groupBy=["comm"])


def test_drilldown_gets_a_functions_lines_and_a_file_for_pprof(collector):
    """The function is called from code that was inlined, which the flame graph does not show."""
    program = workloads.build("inlined.c", "-Wl,--build-id")
    build_id = collector.request("PUT", "/v1/symbols", program.read_bytes()).json()["build_id"]
    listing = subprocess.check_output(["objdump", "-d", program], text=True)
    main, churn = (int(re.search(rf"(\w+) <{f}>:", listing)[1], 16) for f in ["main", "churn"])
    call = int(re.search(r"(\w+):.*\s(call|bl)\s.*<churn>", listing)[1], 16)
    frames = [(build_id, "app", main, call + 1, ""), (build_id, "app", churn, churn, "")]
    store(collector, [Batch(start=START).add(frames, 5).add(frames[:1], 2)])
    assert ("app", "main", "churn") in flame(collector)

    asked = {"profile_typeID": CPU, "label_selector": "{}", "maxNodes": 500} | RANGE
    asked["stackTraceSelector"] = {"call_site": [{"name": n} for n in ["app", "main", "churn"]]}
    profile = plain_call(collector, "SelectMergeProfile", asked)
    ((stack, weight),) = profile_stacks(profile).items()
    assert (stack[:4], weight) == (("app", "main", "drive", "churn"), 5 * PERIOD)
    text = profile["stringTable"]
    (function,) = [f for f in profile["function"] if text[int(f["name"])] == "churn"]
    assert text[int(function["filename"])].endswith("inlined.c")

    # Fields 1 and 2 of the request, as Drilldown encodes them itself.
    body = b"\x0a" + bytes([len(CPU)]) + CPU.encode() + b"\x12\x02{}"
    headers = {"content-type": "application/proto"}
    download = collector.request("POST", SERVICE + "SelectMergeProfile", body, headers=headers)
    samples = pprof_pb2.Profile.FromString(download.ok().body).samples
    assert sorted(list(sample.values) for sample in samples) == [[2 * PERIOD], [5 * PERIOD]]
