"""Labels that sources declare for their samples and counters, in match, by and /v1/labels."""

import csv
import io

import pytest
import tally_pb2 as pb
from harness.answers import json_stacks, minutes_ago, store, windows
from harness.batches import PERIOD, Batch

START = minutes_ago(20)
RANGE = {"from_": START, "to": START + 20}
S = 10**9


def totals(answer, label):
    return {series["labels"][label]: series["total"] for series in answer["series"]}


def codes(answer):
    return {finding["code"] for finding in answer["audit"]["findings"]}


def test_a_label_is_the_sources_or_the_samples_or_empty(collector):
    of_samples = Batch("a", START).add("x", 1, tenant="red").add("y", 2, tenant="blue")
    of_source = Batch("b", START, labels={"tenant": "red"}).add("z", 4)
    neither = Batch("c", START).add("w", 8)
    for batch, lost in [(of_samples, 16), (of_source, 32), (neither, 64)]:
        batch.reading(lost=lost, lost_weight=lost * PERIOD)
    store(collector, [of_samples, of_source, neither])
    query = RANGE | {"value": "samples"}

    for match, kept, lost in [("tenant=red", 5, 32), ("tenant!=red", 10, 80), ("tenant=", 8, 80)]:
        for detail in ["functions", "lines"]:
            answer = collector.json("/v1/profile", match=match, detail=detail, **query)
            assert (answer["total"], answer["lost"], answer["whole"]) == (kept + lost, lost, 127)
        assert collector.json("/v1/timeline", match=match, **query)["total"] == kept + lost
    timeline = collector.json("/v1/timeline", by="tenant", **query)
    assert totals(timeline, "tenant") == {"red": 37, "blue": 2, "": 72, "[lost]": 16}

    labels = collector.json("/v1/labels", label="tenant", **RANGE)
    assert labels["values"] == ["blue", "red"] and "tenant" in labels["sample_labels"]
    assert "tenant" not in collector.json("/v1/labels", match="host=c", **RANGE)["labels"]
    for match, filtered in [("host=a,tenant=red", True), ("host=b,tenant=red", False)]:
        assert collector.json("/v1/audit", match=match, **RANGE)["scope"]["filtered"] is filtered


def test_a_bucket_is_zero_only_where_a_source_could_have_had_the_series(collector):
    early = Batch("a", START, labels={"tenant": "red"}).add("x", 1)
    late = Batch("b", START + 10, labels={"tenant": "green"}).add("x", 2)
    declared = [batch.add("x", 4, tenant="") for batch in windows("c", START + 20, 2)]
    declared[1].add("x", 8, tenant="blue")
    store(collector, [early, late, *declared])
    answer = collector.json(
        "/v1/timeline", by="tenant", value="samples", step=10, from_=START, to=START + 40
    )
    values = {series["labels"]["tenant"]: series["values"] for series in answer["series"]}
    assert values["red"] == [1, None, 0, 0] and values["blue"] == [None, None, 0, 8]


def test_stacks_are_judged_on_the_matching_samples(collector):
    cut = pb.ENDING_BAD_FRAME
    store(
        collector,
        [
            Batch("a", START).add("x", 50_000, comm="whole").add("y", 100, comm="cut", ending=cut),
            Batch("b", START).add("x", 500, comm="whole").add("y", 50_000, comm="cut", ending=cut),
        ],
    )
    for match, missing in [
        ("host=a", False),
        ("host=a,comm=cut", True),
        ("host=b", True),
        ("host=b,comm=whole", False),
    ]:
        for route in ["profile", "timeline"]:
            answer = collector.json(f"/v1/{route}", match=match, **RANGE)
            assert ("stacks_missing" in codes(answer)) is missing, (route, match)
    findings = collector.json("/v1/audit", match="comm=cut", **RANGE)["findings"]
    assert [row["hosts"] for row in findings if row["code"] == "stacks_missing"] == [["b", "a"]]


def test_an_interval_follows_the_weights_of_the_matching_samples(collector):
    def even(batch):
        return batch.add("x", 300, comm="even").add("y", 100, comm="even")

    uneven = even(Batch("a", START)).add("z", 1, weight=10_000 * PERIOD, comm="odd")
    store(collector, [uneven, even(Batch("b", START))])
    narrowed, alone = (
        collector.json("/v1/profile", match=match, **RANGE)
        for match in ["host=a,comm=even", "host=b"]
    )
    assert json_stacks(narrowed) == json_stacks(alone)
    # Wilson's interval for 300 of 400, with the continuity correction.
    assert narrowed["functions"][0]["self_interval"] == pytest.approx([0.704, 0.7911], abs=1e-4)


EVENTS = ["cgroup-cpu", "cgroup-throttled", "cgroup-io", "instructions", "cycles", "cgroup-memory"]


def cgroup_fleet():
    """Unit n counts (n + 1) * (the event's number) in each window, and three times that on b."""
    for host, factor in [("a", 1), ("b", 3)]:
        for batch in windows(host, START, 2):
            for number, event in enumerate(EVENTS, 1):
                for n in range(500):
                    batch.count(event, (n + 1) * number * factor, unit=f"u{n}", pod=f"p{n % 2}")
            batch.reading("cgroup-memory", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)
            yield batch.reading("page-faults", count=700)


def test_six_counters_of_500_cgroups_are_narrowed_and_split(collector):
    store(collector, list(cgroup_fleet()))
    query = RANGE | {"step": 10}

    answer = collector.json("/v1/counters", event="*", match="unit=u9", **query)
    series = {row["event"]: row for row in answer["series"]}
    assert series["cgroup-cpu"] == series["cgroup-cpu"] | {
        "by_label_set": True,
        "total": 80,
        "values": [40, 40],
        "rates": [4, 4],
        "hosts": [2, 2],
    }
    assert series["cgroup-memory"] == series["cgroup-memory"] | {
        "unit": "bytes",
        "aggregation": "level",
        "total": 240,
        "values": [240, 240],
        "rates": [None, None],
    }
    assert (series["page-faults"]["total"], series["page-faults"]["by_label_set"]) == (2800, False)
    assert [(m["name"], m["value"]) for m in answer["metrics"]] == [("ipc", 0.8)]

    everything = 8 * sum(range(1, 501))
    answer = collector.json("/v1/counters", event="cgroup-cpu", by="unit", limit=2, **query)
    assert totals(answer, "unit") == {"u499": 4000, "u498": 3992, "[other]": everything - 7992}
    assert answer["series"][2]["rates"] == [(everything - 7992) / 20] * 2
    answer = collector.json("/v1/counters", event="cgroup-cpu", by="unit", limit=500, **query)
    assert totals(answer, "unit") == {f"u{n}": 8 * (n + 1) for n in range(500)}
    (whole,) = collector.json("/v1/counters", event="cgroup-cpu", **query)["series"]
    assert whole["total"] == everything

    text = collector.get(
        "/v1/counters",
        event="cgroup-cpu",
        by="host,pod",
        match="unit=~u[01]",
        format="csv",
        **query,
    ).text
    rows = {(row["host"], row["pod"], row["value"]) for row in csv.DictReader(io.StringIO(text))}
    assert rows == {("a", "p0", "1"), ("a", "p1", "2"), ("b", "p0", "3"), ("b", "p1", "6")}
    assert collector.json("/v1/counters", event="cgroup-cpu", match="unit=x", **query)["available"]
    values = collector.json("/v1/labels", event="cgroup-cpu", label="pod", **RANGE)["values"]
    assert values == ["p0", "p1"]
    for event, by in [("page-faults", "unit"), ("cgroup-cpu", "cpu")]:
        assert f"no '{by}'" in collector.get("/v1/counters", event=event, by=by, **query).error(400)


def test_a_hosts_whole_count_is_not_taken_for_a_label_sets(collector):
    split = Batch("a", START).count("instructions", 50, running=0.5, unit="web")
    store(
        collector,
        [split.reading("cycles", count=900), Batch("b", START).reading("instructions", count=7000)],
    )
    answer = collector.json("/v1/counters", event="*", match="unit=web", **RANGE)
    series = {row["event"]: (row["total"], row["state"]) for row in answer["series"]}
    assert series["instructions"] == (100, "scaled") and answer["metrics"] == []
    answer = collector.json("/v1/counters", event="instructions", by="unit", **RANGE)
    assert totals(answer, "unit") == {"": 7000, "web": 100}


def test_outliers_are_of_the_matching_label_sets(collector):
    batches = [
        Batch(f"h{n}", START)
        .count("cgroup-cpu", 9 * S if n == 3 else S, unit="web")
        .count("cgroup-cpu", S if n == 3 else 9 * S, unit="db")
        for n in range(8)
    ]
    store(collector, batches)
    assert collector.json("/v1/counters", event="cgroup-cpu", by="unit", **RANGE)["outliers"] == []
    answer = collector.json("/v1/counters", event="cgroup-cpu", match="unit=web", **RANGE)
    assert [(row["host"], row["value"]) for row in answer["outliers"]] == [("h3", 0.9 * S)]
