"""Counter series, their derived metrics and the hosts that stand out."""

import csv
import io
import random

import pytest
from harness.answers import minutes_ago, store, windows

START = minutes_ago(20)
RANGE = {"from_": START, "to": START + 40}
S = 10**9


def test_gaps_are_null_and_scaled_stretches_are_marked(collector):
    batches = [
        b.reading("cycles", count=1000).reading("ref-cycles", flags=0)
        for b in windows("a", START, 4)
    ]
    batches[2].reading("cycles", running_ns=5 * S, estimate=2000)
    batches[3].reading("cycles", count=0, running_ns=0, unscheduled_ns=10 * S)
    store(collector, [batches[0], *batches[2:]])

    cycles, absent = collector.json("/v1/counters", event="*", **RANGE)["series"]
    assert cycles == cycles | {
        "state": "scaled",
        "total": 3000,
        "values": [1000, None, 2000, None],
        "rates": [100, None, 200, None],
        "running": [1, None, 0.5, 0],
        "scaled": [False, None, True, None],
    }
    assert (absent["state"], absent["total"], absent["values"]) == (
        "not_supported",
        None,
        [None] * 4,
    )
    text = collector.get("/v1/counters", event="cycles", format="csv", by="host", **RANGE).text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["host"], row["value"], row["scaled"]) for row in rows] == [
        ("a", "1000", "false"),
        ("a", "", ""),
        ("a", "2000", "true"),
        ("a", "", ""),
    ]


def test_a_rate_sums_hosts_and_neither_dips_nor_doubles_at_a_restart(collector):
    batches = (
        windows("a", START, 1) + windows("a", START + 20, 2, run="again") + windows("b", START, 4)
    )
    store(collector, [batch.reading("page-faults", count=500) for batch in batches])
    (series,) = collector.json("/v1/counters", event="page-faults", step=0, **RANGE)["series"]
    assert (series["values"], series["rates"], series["hosts"]) == ([3500], [100], [2])


def test_a_metric_takes_only_the_hosts_that_have_all_its_events(collector):
    large = [b.reading("cache-misses", count=10**9) for b in windows("large", START, 2)]
    small = [
        batch.reading("cache-misses", count=1000).reading("cache-references", count=4000, group=0)
        for batch in windows("small", START, 2)
    ]
    store(collector, large + small)
    answer = collector.json("/v1/counters", event="*", **RANGE)
    for [metric] in answer["metrics"], answer["audit"]["metrics"]:
        assert (metric["name"], metric["value"]) == ("cache_miss_rate", 0.25)


def fleet(rng):
    """Two services that differ, and in the first one host with faults and one with stalls."""
    for number in range(24):
        service, ipc, faults = ("api", 2, 1000) if number < 16 else ("db", 0.5, 9000)
        ipc, faults = (0.8 if number == 3 else ipc), (5000 if number == 5 else faults)
        for batch in windows(f"h{number}", START, 4, labels={"service": service}):
            cycles = round(10**9 * rng.uniform(0.8, 1.2))
            batch.reading("cycles", count=cycles).reading(
                "instructions", count=round(cycles * ipc), group=0
            )
            yield batch.reading("page-faults", count=round(faults * rng.uniform(0.8, 1.2)))


def test_metrics_and_outliers_by_any_label(collector):
    store(collector, list(fleet(random.Random(1))))
    answer = collector.json("/v1/counters", event="*", by="service", **RANGE)
    ipc = {metric["labels"]["service"]: metric for metric in answer["metrics"]}
    (audited,) = answer["audit"]["metrics"]
    shared = audited.keys() - {"value", "position"}
    assert (audited["name"], audited["group"]) == ("ipc", 0)
    assert {key: ipc["db"][key] for key in shared} == {key: audited[key] for key in shared}
    assert ipc["db"]["values"] == pytest.approx([0.5] * 4)
    assert {(row["host"], row["of"], row["score"] > 0) for row in answer["outliers"]} == {
        ("h3", "ipc", False),
        ("h3", "instructions", False),
        ("h5", "page-faults", True),
    }
    assert collector.json("/v1/counters", event="*", match="service=db", **RANGE)["outliers"] == []

    two = collector.json(
        "/v1/counters", event=["page-faults", "cycles"], by="host", limit=3, **RANGE
    )
    faults = [series for series in two["series"] if series["event"] == "page-faults"]
    assert len(two["series"]) == 8 and faults[-1]["labels"] == {"host": "[other]"}
    assert sum(series["total"] for series in faults) == two["audit"]["events"][1]["count"]
