"""/v1/counters?per=EVENT."""

import csv

import tally_pb2 as pb
from harness.answers import minutes_ago, store, windows
from harness.batches import Batch

START = minutes_ago(40)
RANGE = {"from_": START, "to": START + 240, "step": "60s"}


def quotients(collector, **query):
    answer = collector.json("/v1/counters", **RANGE | query)
    assert answer["per"] == query["per"]
    return {
        (row["event"], *row["labels"].values()): (row["total"], row["values"])
        for row in answer["series"]
    }


def test_each_counter_is_divided_and_what_cannot_be_is_null(collector):
    batches = windows("a", START, 3, 60)
    for batch, calls, requests in zip(batches, [70, 30, 0], [10, 0, 10], strict=True):
        batch.reading("calls", count=calls).reading("requests", count=requests)
    store(collector, batches)
    expected = {("calls",): (5, [7, None, 0, None]), ("requests",): (1, [1, None, 1, None])}
    assert quotients(collector, per="requests") == expected
    assert quotients(collector, per="requests", event="calls") == expected
    assert quotients(collector, per="typo", event="calls") == {("calls",): (None, [None] * 4)}
    text = collector.get("/v1/counters", per="requests", format="csv", **RANGE).text
    cells = [row["value"] for row in csv.DictReader(text.splitlines()) if row["event"] == "calls"]
    assert [cell and float(cell) for cell in cells] == [7, "", 0, ""]


def test_a_host_that_does_not_count_the_work_does_not_inflate_the_quotient(collector):
    both = Batch("a", START).reading("calls", count=80).reading("requests", count=10)
    store(collector, [both, Batch("b", START).reading("calls", count=80)])
    assert quotients(collector, per="requests")["calls",][0] == 8
    by_host = quotients(collector, per="requests", by="host")
    assert (by_host["calls", "a"][0], by_host["calls", "b"][0]) == (8, None)


def test_a_services_count_is_divided_only_by_its_own(collector):
    batch = Batch(start=START).reading("requests", count=10)
    for service, cycles in [("web", 600), ("db", 100)]:
        batch.count("cycles", cycles, service_name=service)
        batch.count("instructions", 200, service_name=service)
    batch.count("memory", 5, service_name="web")
    store(
        collector, [batch.reading("memory", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)]
    )
    split = quotients(collector, per="instructions", by="service_name")
    assert [split[key][0] for key in [("cycles", "web"), ("cycles", "db"), ("memory", "web")]] == [
        3,
        0.5,
        None,
    ]
    assert quotients(collector, per="requests")["cycles",][0] == 70
    assert quotients(collector, per="requests", match="service_name=web")["cycles",][0] is None
    assert "is a level" in collector.get("/v1/counters", per="memory", **RANGE).error(400)
    assert "one event" in collector.get("/v1/counters", per="*", **RANGE).error(400)
