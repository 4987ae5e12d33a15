"""Units and aggregations, which travel with the data."""

import collections
import random
from fractions import Fraction

import pytest
import tally_pb2 as pb
from harness.answers import json_stacks, minutes_ago, store
from harness.batches import Batch

START = minutes_ago(20)
HEAP = {"capture": "heap", "event": "inuse_space", "from_": START, "to": START + 40}
MIB = 2**20


def snapshot(host, offset, stacks, **labels):
    batch = Batch(
        host, START + offset, capture="heap", run=f"{host}{offset}{labels}", labels=labels
    )
    for stack, weight in stacks.items():
        batch.add(stack, 1, weight=weight, event="inuse_space", comm="")
    return batch.reading("inuse_space", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)


def test_levels_are_averaged_over_time_and_added_across_hosts_and_labels(collector):
    store(
        collector,
        [
            snapshot("a", 0, {"main;cache": 100 * MIB}),
            snapshot("a", 5, {"main;cache": 200 * MIB, "main;leak": 30 * MIB}),
            snapshot("a", 20, {"main;cache": 600 * MIB}),
            snapshot("a", 20, {"main;cache": 7 * MIB}, service="other"),
            snapshot("b", 20, {"main;cache": 50 * MIB}),
        ],
    )
    for detail in ["functions", "lines"]:
        answer = collector.json("/v1/profile", detail=detail, **HEAP)
        assert (answer["unit"], answer["aggregation"]) == ("bytes", "level")
        assert json_stacks(answer) == {("main", "cache"): 357 * MIB, ("main", "leak"): 10 * MIB}
    answer = collector.json("/v1/profile", match="host=b", **HEAP)
    assert (answer["total"], answer["whole"]) == (50 * MIB, 367 * MIB)
    assert collector.json("/v1/function", function="leak", **HEAP)["function"]["self"] == 10 * MIB
    assert collector.json("/v1/ratios", **HEAP)["totals"] == [367 * MIB]
    assert "367" in collector.get("/v1/profile", format="top", **HEAP).text.splitlines()[0]

    answer = collector.json("/v1/timeline", step=10, function="leak", **HEAP)
    (series,) = answer["series"]
    assert series["values"] == [165 * MIB, None, 657 * MIB, None]
    assert series["function_totals"] == [15 * MIB, None, 0, None]
    assert (answer["total"], series["function_total"]) == (367 * MIB, 10 * MIB)

    answer = collector.json("/v1/diff", **HEAP | {"from_": START + 20, "base_from": START})
    assert (answer["total"], answer["base"]["total"]) == (657 * MIB, 165 * MIB)
    (leak,) = [change["self"] for change in answer["changes"] if change["name"] == "leak"]
    assert (leak["base_value"], leak["value"]) == (15 * MIB, 0)


@pytest.mark.parametrize("seed", range(2))
def test_small_averages_are_rounded_so_that_they_add_up(collector, seed):
    rng, exact, batches = random.Random(seed), collections.Counter(), []
    for host, n_snapshots in [("a", 7), ("b", 3), ("c", 11)]:
        for offset in range(n_snapshots):
            stacks = {f"f{rng.randrange(200)}": rng.choice([1, 1, 2]) for _ in range(9)}
            batches.append(snapshot(host, offset, stacks | {"steady": 5}))
            for name, weight in (stacks | {"steady": 5}).items():
                exact[name] += Fraction(weight, n_snapshots)
    store(collector, batches)
    answer = collector.json("/v1/profile", **HEAP)
    found = json_stacks(answer)
    assert all(abs(found.get((name,), 0) - value) < 1 for name, value in exact.items())
    assert answer["total"] == round(exact.total()) and found["steady",] == 15
    assert collector.json("/v1/timeline", by="host", **HEAP)["total"] == answer["total"]


def test_the_unit_is_the_datas_and_two_are_never_added(collector):
    def batch(host, capture, unit, weight):
        made = Batch(host, START, capture=capture).add("main", 1, weight=weight)
        return made.reading(weight_unit=unit)

    assert collector.json("/v1/profile")["unit"] is None
    store(collector, [batch("a", "x", b"nanoseconds", 5), batch("b", "x", b"joules", 70)])
    store(collector, [batch("c", "y", b"count", 900)])
    for route in ["profile", "timeline", "counters", "ratios", "diff", "audit"]:
        message = collector.get(f"/v1/{route}", capture="x").error(422)
        assert "nanoseconds" in message and "joules" in message and "match=host=b" in message
    assert "capture=y" in collector.get("/v1/profile", capture="x,y", match="host!=b").error(422)
    assert collector.json("/v1/labels", capture="x", label="host")["values"] == ["a", "b"]
    assert collector.json("/v1/hosts")["count"] == 3

    for route in ["profile", "timeline", "ratios"]:
        answer = collector.json(f"/v1/{route}", capture="x", match="host=b")
        assert answer == answer | {"unit": "joules", "aggregation": "sum", "total": 70, "whole": 70}
    diff = collector.json("/v1/diff", capture="x", match="host=b", base_match="host=a")
    assert (diff["unit"], diff["base"]["unit"]) == ("joules", "nanoseconds")
