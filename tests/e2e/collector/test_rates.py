"""Steady work has a flat rate, however its hosts come and go and cut their windows."""

import time

import pytest
from harness.answers import minutes_ago, store, windows

START = minutes_ago(30) // 120 * 120
PER_SECOND = 100


def steady(host, start, count, seconds=10, **fields):
    run = windows(host, start, count, seconds, **fields)
    for batch in run:
        batch.add("main;work", PER_SECOND * seconds, comm=f"flush-{seconds}")
        batch.reading("page-faults", count=PER_SECOND * seconds)
        batch.count("cgroup-cpu", PER_SECOND * seconds, unit="x")
    return run


def assert_flat(collector, n_hosts, **query):
    (timeline,) = collector.json("/v1/timeline", value="samples", function="work", **query)[
        "series"
    ]
    (faults,) = collector.json("/v1/counters", event="page-faults", **query)["series"]
    (unit,) = collector.json("/v1/counters", event="cgroup-cpu", by="unit", **query)["series"]
    for rates in [timeline["rates"], timeline["function_rates"], faults["rates"], unit["rates"]]:
        assert rates == pytest.approx([n_hosts * PER_SECOND] * len(rates))


def test_hosts_replaced_in_mid_bucket(collector):
    for i in range(4):
        store(collector, steady(f"old-{i}", START, 7 + i))
        store(collector, steady(f"new-{i}", START + 70 + 10 * i, 11 - i))
    for step in [60, 30, 0]:
        assert_flat(collector, 4, from_=START, to=START + 180, step=step)


def test_a_restart_causes_no_dip(collector):
    store(collector, steady("a", START, 18) + steady("b", START, 7, run="1"))
    store(collector, steady("b", START + 100, 8, run="2"))
    assert_flat(collector, 2, from_=START, to=START + 180, step=60)


def test_windows_of_mixed_lengths(collector):
    store(collector, steady("a", START, 36) + steady("b", START, 6, 60) + steady("c", START, 52, 7))
    for step in [{}, {"step": 10}, {"step": 45}]:
        assert_flat(collector, 3, from_=START, to=START + 360, **step)
    # This range starts inside one of b's windows, which it therefore does not hold.
    query = {"from_": START + 20, "to": START + 300, "step": 10}
    assert_flat(collector, 3, **query)
    for series in collector.json("/v1/timeline", by="comm", value="samples", **query)["series"]:
        assert series["rates"] == pytest.approx([PER_SECOND] * 28)


def test_a_long_window_that_is_still_open_causes_no_dip(collector):
    start = int(time.time()) // 10 * 10 - 110
    store(collector, steady("a", start, 11, ended=False) + steady("b", start, 1, 60, ended=False))
    assert_flat(collector, 2, from_=start, to=start + 110, step=10)
