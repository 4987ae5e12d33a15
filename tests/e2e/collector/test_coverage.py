"""Hosts, and what the audit says of those that should have reported and did not."""

import time

import pytest
import tally_pb2 as pb
from harness.answers import minutes_ago, store, windows
from harness.batches import identifier

START = minutes_ago(20)
RANGE = {"from_": START, "to": START + 100}


def run(host, start=START, count=10, **fields):
    return [batch.add("main", 200) for batch in windows(host, start, count, **fields)]


def gaps(collector, **query):
    """(batches missing, silent hosts)"""
    audit = collector.json("/v1/audit", **(RANGE | query))
    found = audit["coverage"]["batches_missing"], audit["coverage"]["silent_hosts"]
    assert ("batches_missing" in [f["code"] for f in audit["findings"]]) == any(found)
    assert audit["verdict"] == ("degraded" if any(found) else "sound")
    return found


def states(collector, **query):
    return {host["host"]: host["state"] for host in collector.json("/v1/hosts", **query)["hosts"]}


def test_holes_are_missing_until_they_are_backfilled(collector):
    batches = run("a")
    store(collector, batches[:3] + batches[6:])
    assert gaps(collector) == (3, 0)
    assert gaps(collector, to=START + 30) == (0, 0)
    assert gaps(collector, to=START + 50) == gaps(collector, from_=START + 40) == (2, 0)
    assert gaps(collector, from_=START + 40, to=START + 50) == (1, 0)
    assert collector.json("/v1/audit", **RANGE)["coverage"]["share"] == pytest.approx(0.7)
    store(collector, batches[3:6])
    assert gaps(collector) == (0, 0)


def test_a_crash_leaves_a_gap_and_a_clean_restart_does_not(collector):
    for host, ended in [("crashed", False), ("restarted", True)]:
        store(collector, run(host, count=3, ended=ended) + run(host, START + 70, 3, run=f"{host}2"))
    assert gaps(collector, match="host=crashed") == (4, 0)
    assert gaps(collector, match="host=restarted") == (0, 0)


def test_the_time_between_a_clean_stop_and_the_next_start_is_a_note(collector):
    store(collector, run("a", count=3, ended=True) + run("a", START + 70, 3, run="a2"))
    store(collector, run("gone", count=3, ended=True) + run("crashed", count=3, ended=False))
    store(collector, run("crashed", START + 70, 3, run="crashed2"))

    def stops(**query):
        findings = collector.json("/v1/audit", **(RANGE | query))["findings"]
        found = [f for f in findings if f["code"] == "capture_stopped"]
        return [(f["severity"], f["share"], f["hosts"]) for f in found]

    assert stops(match="host=a") == [("note", pytest.approx(0.4), ["a"])]
    assert stops(match="host=a", to=START + 40) == [("note", pytest.approx(0.25), ["a"])]
    assert stops(match="host=a", from_=START + 40) == [("note", pytest.approx(0.5), ["a"])]
    assert stops(match="host=a", from_=START + 40, to=START + 60) == [("note", 1, ["a"])]
    assert stops(match="host=a", to=START + 30) == stops(match="host!=a") == []


def test_a_silent_host_never_looks_idle(collector):
    live = windows("live", time.time() - 60, 1, seconds=3600, ended=False)[0].add("main")
    store(collector, [*run("stopped"), *run("silent", count=4, ended=False), live])
    assert states(collector) == {"live": "live", "silent": "silent", "stopped": "stopped"}
    assert 'tally_collector_hosts{state="silent"} 1' in collector.get("/metrics").text
    assert gaps(collector) == (6, 1)
    assert gaps(collector, to=START + 40) == (0, 0)
    answer = collector.json("/v1/profile", match="host=silent", from_=START + 50, to=START + 90)
    assert answer["total"] == 0 and answer["audit"]["verdict"] == "degraded"
    assert answer["audit"]["findings"][0]["hosts"] == ["silent"]


def test_a_retired_host_keeps_its_data_and_is_expected_again_when_it_returns(collector):
    batches = run("old", count=5, ended=False)
    store(collector, batches[:4])
    assert collector.request("DELETE", "/v1/hosts/old", token="").status == 401
    assert "lists them" in collector.request("DELETE", "/v1/hosts/new").error(404)
    collector.request("DELETE", f"/v1/hosts/{identifier('old').hex()}").ok()
    collector.stop()
    collector.start()
    assert gaps(collector) == (0, 0)
    assert states(collector) == {} and states(collector, retired="true") == {"old": "retired"}
    assert collector.json("/v1/profile", value="samples")["total"] == 800
    store(collector, batches[4:])
    assert gaps(collector) == (5, 1)


def test_a_host_past_the_expiry_is_not_silent(start_collector):
    collector = start_collector("--host-expiry", "10m")
    store(collector, run("gone", count=4, ended=False))
    assert gaps(collector) == (0, 0)
    assert states(collector) == {"gone": "expired"} and states(collector, from_="-5m") == {}


def test_a_host_that_changed_its_labels_is_not_silent_under_the_old_ones(collector):
    old = run("a", ended=False, labels={"ring": "old"})[:5]
    store(collector, old + run("a", labels={"ring": "new"})[5:])
    for match in ("", "ring=old", "ring=new"):
        assert gaps(collector, match=match) == (0, 0)
    assert [host["labels"] for host in collector.json("/v1/hosts")["hosts"]] == [{"ring": "new"}]


def test_a_capture_that_a_crash_cut_short_is_not_owed_for_ever(collector):
    store(
        collector,
        run("a", count=2, ended=False, capture="probe") + run("a", START + 60, 4, run="2"),
    )
    assert gaps(collector, capture="probe") == (1, 0)


def test_namesakes_are_told_apart(collector):
    store(collector, run("web", agent="one") + run("web", agent="two", count=5, ended=False))
    hosts = {host["id"]: host for host in collector.json("/v1/hosts", **RANGE)["hosts"]}
    one, two = identifier("one").hex(), identifier("two").hex()
    assert hosts[one]["namesake"] and (hosts[one]["state"], hosts[two]["state"]) == (
        "stopped",
        "silent",
    )
    assert (hosts[one]["verdict"], hosts[two]["verdict"]) == ("sound", "degraded")
    assert (hosts[one]["coverage"], hosts[two]["coverage"]) == (1, 0.5)
    assert collector.json("/v1/audit", **RANGE)["findings"][0]["hosts"] == [f"web ({two[:8]})"]
    assert collector.json("/v1/profile", match=f"agent={two}", value="samples")["total"] == 1000
    assert "2 agents" in collector.request("DELETE", "/v1/hosts/web").error(409)


def test_a_host_shows_its_load_and_its_agent_once_however_many_captures_it_has(collector):
    state = pb.HostState(
        cpus=4, busy_ns=10**10, agent_cpu_ns=10**8, agent_rss_bytes=123, kernel=b"6.1"
    )
    store(collector, run("a", state=state) + run("a", START + 200, 1, capture="probe") + run("b"))
    a, b = collector.json("/v1/hosts")["hosts"]
    expected = {"load": 0.25, "agent_cpu": 0.01, "agent_rss_bytes": 123, "cpus": 4, "kernel": "6.1"}
    assert a | expected | {"capture": "default"} == a
    assert [b[key] for key in expected] == [None] * len(expected)
    limited = collector.json("/v1/hosts", limit=1)
    assert (limited["count"], len(limited["hosts"])) == (2, 1)
