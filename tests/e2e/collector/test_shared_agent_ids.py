"""Machines that share an agent id, against one machine that changed its name."""

import pytest
from harness.answers import minutes_ago, store, windows

START = minutes_ago(20)
RANGE = {"from_": START, "to": START + 40}


def run(host, name, offset, n_windows, **fields):
    batches = windows(host, START + offset, n_windows, agent="image", run=name, **fields)
    return [batch.add("main", 10).reading("page-faults", count=500) for batch in batches]


def hosts_and_rate(collector):
    (series,) = collector.json("/v1/counters", event="page-faults", step=0, **RANGE)["series"]
    assert collector.json("/v1/timeline", step=0, **RANGE)["hosts"] == series["hosts"]
    return series["hosts"][0], series["rates"][0]


@pytest.mark.parametrize("names", [["web-1", "web-2", "web-3"], ["web"] * 3])
def test_clones_count_as_several_hosts(collector, names):
    for number, host in enumerate(names):
        store(collector, run(host, f"run{number}", 0, 4, boot_id=b"boot%d" % number))
    assert hosts_and_rate(collector) == (3, 150)
    assert collector.json("/v1/diff", base_match="host=~.*", **RANGE)["test"]["hosts"] == 3


def test_a_clone_that_starts_later_does_not_hide_a_silent_one(collector):
    store(collector, run("web-1", "1", 0, 2, ended=False))
    store(collector, run("web-2", "2", 0, 4) + run("web-3", "3", 20, 2))
    hosts = collector.json("/v1/hosts", **RANGE)["hosts"]
    assert (hosts[0]["host"], hosts[0]["state"]) == ("web-1", "silent")


def test_a_renamed_host_counts_once(collector):
    store(collector, run("old", "1", 0, 2) + run("new", "2", 20, 2))
    assert hosts_and_rate(collector) == (1, 50)
