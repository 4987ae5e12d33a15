"""Telling real changes from noise, on workloads whose samples are far from independent."""

import math
import os
import random

import pytest
from harness.answers import json_stacks, minutes_ago, pprof_stacks, read_pprof, store, windows

START = minutes_ago(40)
SHARES = {
    "parse": 30,
    "match": 20,
    "alloc": 15,
    "hash": 10,
    "copy": 10,
    "log": 8,
    "zip": 5,
    "gc": 2,
}
COMPARISONS = int(os.environ.get("TALLY_COMPARISONS", 100))


class Fleet:
    """Each function's cost varies by host, by moment across all hosts, and by window."""

    def __init__(self, seed, noise, samples=2000):
        self.rng, self.noise, self.samples = random.Random(seed), noise, samples
        self.effects = {}

    def effect(self, *key):
        return self.effects.setdefault(key, self.rng.lognormvariate(0, self.noise))

    def run(self, host, start, count, planted=0, **fields):
        batches = windows(host, start, count, run=f"{host}{start}{fields}", **fields)
        for index, batch in enumerate(batches):
            moment = start + 10 * index
            costs = {
                name: share
                * self.effect(name, host)
                * self.effect(name, moment)
                * self.effect(name, host, moment)
                for name, share in SHARES.items()
            }
            whole = sum(costs.values())
            costs["hash"] += planted * whole
            costs["parse"] -= planted * whole
            for name, cost in costs.items():
                mean = self.samples * cost / whole
                count = max(1, round(self.rng.gauss(mean, math.sqrt(mean))))
                batch.add(f"main;{'serve' if SHARES[name] > 9 else 'idle'};{name}", count)
        return batches


def then_and_now(hosts, count):
    def design(fleet, capture, planted=0):
        batches = []
        for host in range(hosts):
            batches += fleet.run(f"h{host}", START, count, capture=capture)
            batches += fleet.run(f"h{host}", START + 10 * count, count, planted, capture=capture)
        return batches, {"from_": START + 10 * count, "to": START + 20 * count}

    return design


def these_and_those(these, those, count):
    def design(fleet, capture, planted=0):
        batches = []
        for host in range(these):
            batches += fleet.run(f"new{host}", START, count, planted, capture=capture)
        for host in range(those):
            batches += fleet.run(f"old{host}", START, count, capture=capture)
        return batches, {"match": "host=~new.*", "base_match": "host=~old.*"}

    return design


def compare(collector, design, fleet, capture="default", planted=0, basis="share"):
    batches, query = design(fleet, capture, planted)
    query["basis"] = basis
    store(collector, batches)
    return collector.json("/v1/diff", capture=capture, **query), query


def test_a_workload_compared_with_itself_seldom_shows_a_change(collector):
    designs = [
        then_and_now(4, 5),
        then_and_now(1, 12),
        these_and_those(5, 5, 4),
        these_and_those(1, 8, 2),
    ]
    reported = by_cost = naive = 0
    for seed in range(COMPARISONS):
        design, capture = designs[seed % len(designs)], f"c{seed}"
        answer, query = compare(collector, design, Fleet(seed, 0.1), capture)
        costs = collector.json("/v1/diff", capture=capture, **query | {"basis": "cost"})
        by_cost += costs["test"]["significant"] > 0
        assert answer["test"]["enough"] and answer["test"]["comparisons"] == len(SHARES) + 3
        reported += any(change["significant"] for change in answer["changes"])
        scale = 1 / answer["samples"] + 1 / answer["base"]["samples"]
        naive += any(
            own["change"] ** 2 > 9 * own["share"] * (1 - own["share"]) * scale
            for own in (change["self"] for change in answer["changes"])
        )
    print(f"{reported} of {COMPARISONS} reported a change; a test of samples would have {naive}")
    assert reported <= 0.05 * COMPARISONS and by_cost <= 0.05 * COMPARISONS
    assert naive >= 0.8 * COMPARISONS


@pytest.mark.parametrize(
    "design", [then_and_now(8, 18), then_and_now(1, 18), these_and_those(70, 70, 1)]
)
def test_a_planted_regression_of_two_points_is_ranked_first(collector, design):
    answer, query = compare(collector, design, Fleet(1, 0.05), planted=0.02)
    first = answer["changes"][0]
    assert first["name"] == "hash" and first["significant"]
    low, high = first["self"]["interval"]
    assert 0 < low < first["self"]["change"] == pytest.approx(0.02, abs=0.008) and high < 0.04
    assert {change["name"] for change in answer["changes"] if change["significant"]} <= {
        "hash",
        "parse",
    }
    table = collector.get("/v1/diff", format="top", **query).text
    assert next(line for line in table.splitlines() if line[0] != "#").endswith("*  hash")
    costs = collector.json("/v1/diff", **query | {"basis": "cost"})["changes"]
    assert {c["name"] for c in costs if c["significant"]} - {"parse"} == {"hash"}


def test_too_few_hosts_and_buckets_are_called_so(collector):
    answer, _ = compare(collector, then_and_now(2, 2), Fleet(1, 0.01), planted=0.2)
    assert not answer["test"]["enough"] and "too few" in answer["test"]["message"]
    assert (answer["test"]["hosts"], answer["test"]["base_buckets"]) == (2, 2)
    assert {change["name"] for change in answer["changes"][:2]} == {"hash", "parse"}
    assert all(c["self"]["p"] is None and not c["significant"] for c in answer["changes"])
    assert "base has no samples" in collector.json("/v1/diff")["test"]["message"]


def test_a_base_with_only_a_start_ends_where_the_selection_starts(collector):
    store(collector, [batch.add("main;a", 1) for batch in windows("h", START, 10)])
    query = {"from_": START + 70, "base_from": START + 10}
    answer = collector.json("/v1/diff", **query)
    assert (answer["base"]["samples"], answer["samples"]) == (6, 3)
    assert answer["base"]["to"] == answer["from"]
    assert collector.json("/v1/diff", base_match="host=h", **query)["base"]["samples"] == 9
    refusal = collector.get("/v1/diff", from_=START, base_from=START + 10)
    assert "base_to" in refusal.error(400)


def test_sides_of_different_size_are_normalised_in_every_format(collector):
    batches = [b.add("main;a", 30).add("main;b", 10) for b in windows("old", START, 10)]
    batches += [b.add("main;a", 3).add("main;c", 1) for b in windows("new", START, 10)]
    store(collector, batches)
    query = {"match": "host=new", "base_match": "host=old", "value": "samples", "basis": "share"}
    a, b, c = (("app", "main", name) for name in "abc")

    answer = collector.json("/v1/diff", **query)
    assert json_stacks(answer) == {a: 30, c: 10} and json_stacks(answer, "base_") == {
        a: 300,
        b: 100,
    }
    assert [
        (row["name"], row["self"]["change"], row["significant"]) for row in answer["changes"]
    ] == [
        ("c", 0.25, True),
        ("b", -0.25, True),
        ("main", 0, False),
        ("a", 0, False),
    ]
    assert answer["base"]["audit"]["events"][0]["samples"]["kept"] == 400
    assert json_stacks(collector.json("/v1/diff", detail="lines", **query), "base_") == {
        a: 300,
        b: 100,
    }
    folded = collector.get("/v1/diff", format="folded", **query).text
    assert folded == "app;main;a 300 30\napp;main;b 100 0\napp;main;c 0 10\n"
    pprof = read_pprof(collector.get("/v1/diff", format="pprof", **query).body)
    assert dict(pprof_stacks(pprof, 0)) == {a: 0, b: -10, c: 10}
    assert sum(b"verdict: sound" in text for text in set(pprof.strings)) == 2
    assert "25.00%, was 0.00%" in collector.get("/v1/diff", format="svg", **query).text
