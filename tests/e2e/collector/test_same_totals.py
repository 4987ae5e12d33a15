"""A selection has one total, whichever protocol is asked for it."""

import random

import pytest
import tally_pb2 as pb
from harness.answers import minutes_ago, read_pprof, store, windows
from harness.pushes import otlp_total
from harness.querier import CPU, graph_stacks, plain_call, points_of, profile_stacks
from harness.servers import Collector
from harness.workloads import read_folded

START, SECONDS = minutes_ago(30), 600
TYPES = {
    "cpu-clock": CPU,
    "page-faults": "event:page-faults:count::",
    "inuse_space": "memory:inuse_space:bytes:space:bytes",
}


def make_fleet(chance):
    """The batches, and (event, host, service, start, weight) for all that they hold."""
    batches, rows = [], []
    for host, seconds in [("a", 10), ("b", 7), ("c", 60)]:
        for batch in windows(host, START + chance.randrange(5), SECONDS // seconds, seconds):
            start = batch.head.start_unix_ns // 10**9
            for event in TYPES:
                for service in ["shop", "db"]:
                    stack = ";".join(chance.choices("fghi", k=chance.randrange(5)))
                    weight = chance.randrange(1, 10**9)
                    ending = chance.choice([pb.ENDING_ROOT, pb.ENDING_DEPTH])
                    batch.add(stack, 1, weight, event, service_name=service, ending=ending)
                    rows.append((event, host, service, start, weight))
            lost, dropped = chance.randrange(1, 10**7), chance.randrange(1, 10**7)
            batch.reading(lost=1, lost_weight=lost, dropped=1, dropped_weight=dropped)
            batch.reading("inuse_space", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)
            rows.append(("cpu-clock", host, "", start, lost + dropped))
            batches.append(batch)
    return batches, rows


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    batches, rows = make_fleet(random.Random(7))
    collector = Collector(tmp_path_factory.mktemp("totals")).start()
    store(collector, batches)
    yield collector, rows
    collector.kill()


def total_of(rows):
    """A level is each host's mean over its windows."""
    if rows[0][0] != "inuse_space":
        return sum(row[-1] for row in rows)
    hosts = [[row for row in rows if row[1] == host] for host in {row[1] for row in rows}]
    return round(sum(sum(r[-1] for r in own) / len({r[3] for r in own}) for own in hosts))


def totals_by_protocol(collector, event, selector, start, end):
    def v1(path="/v1/profile", **more):
        return collector.get(path, event=event, match=selector, from_=start, to=end, **more).ok()

    asked = {"profileTypeID": TYPES[event], "labelSelector": selector}
    asked |= {"start": start * 1000, "end": end * 1000}

    def call(method, **more):
        return plain_call(collector, method, asked | more)

    def graph_total(graph, side=None):
        return sum(graph_stacks(graph, side).values())

    render = {"query": TYPES[event] + selector, "from": start, "until": end}
    sides = {side + k.title(): v for k, v in render.items() for side in ["left", "right"]}
    totals = {
        "json": v1().json()["total"],
        "timeline": v1("/v1/timeline").json()["total"],
        "folded": sum(read_folded(v1(format="folded").text).values()),
        "pprof": sum(s.values[-1] for s in read_pprof(v1(format="pprof").body).samples),
        "otlp": otlp_total(v1(format="otlp").body),
        "flame graph": graph_total(call("SelectMergeStacktraces")["flamegraph"]),
        "pruned": graph_total(call("SelectMergeStacktraces", maxNodes=9)["flamegraph"]),
        "profile": sum(profile_stacks(call("SelectMergeProfile")).values()),
        "pruned profile": sum(profile_stacks(call("SelectMergeProfile", maxNodes=9)).values()),
        "diff": graph_total(
            plain_call(collector, "Diff", {"left": asked, "right": asked})["flamegraph"], 0
        ),
        "render": graph_total(collector.json("/pyroscope/render", **render)["flamebearer"]),
        "render-diff": graph_total(
            collector.json("/pyroscope/render-diff", **sides)["flamebearer"], 1
        ),
    }
    # The points of a level are means, and do not add up.
    for by in [[], ["host", "service_name"]] if event != "inuse_space" else []:
        lines = call("SelectSeries", step=15, groupBy=by)["series"]
        totals[f"series by {by}"] = sum(sum(points_of(line).values()) for line in lines)
    return totals


@pytest.mark.parametrize("event", TYPES)
@pytest.mark.parametrize(
    ("selector", "hosts", "services"),
    [
        ("{}", "abc", ["shop", "db", ""]),
        ('{service_name="shop"}', "abc", ["shop"]),
        ('{host=~"b|c",service_name!="db"}', "bc", ["shop", ""]),
    ],
)
@pytest.mark.parametrize(("start", "end"), [(START - 60, START + 900), (START + 73, START + 411)])
def test_every_protocol_gives_the_total_that_was_sent(
    fleet, event, selector, hosts, services, start, end
):
    collector, rows = fleet
    selected = [row for row in rows if row[0] == event and row[1] in hosts and row[2] in services]
    expected = total_of([row for row in selected if start <= row[3] < end])
    totals = totals_by_protocol(collector, event, selector, start, end)
    assert totals == dict.fromkeys(totals, expected)
