"""An import has labels and a unit of its own, and is never mixed into an agent's data."""

from harness.answers import json_stacks, minutes_ago, store, windows
from harness.batches import PERIOD, Batch

START = minutes_ago(20)
RANGE = {"from_": START, "to": START + 20}
FOLDED = b"main;imported 9900\n"


def send(collector, body=FOLDED, **params):
    return collector.post("/v1/import", body, **{"format": "folded", "time": START} | params)


def agent(capture):
    return [batch.add("main;real", 50) for batch in windows("h1", START, 2, capture=capture)]


def codes(audit):
    return {finding["code"] for finding in audit["findings"]}


def test_an_import_into_agents_captures_is_refused(collector):
    store(collector, agent("default"))
    assert "agents" in send(collector, host="h1", capture="default").error(409)
    assert "agents" in send(collector, host="h2", capture="default", event="other").error(409)
    assert collector.json("/v1/profile", imports="only", **RANGE)["total"] == 0


def test_an_agent_that_takes_an_imports_capture_is_answered_alone(collector):
    send(collector, host="h1", capture="ci").ok()
    send(collector, host="h1", capture="apart").ok()
    store(collector, agent("ci"))
    for capture in ["ci", "ci,apart"]:
        query = RANGE | {"capture": capture}
        answer = collector.json("/v1/profile", match="host=h1", **query)
        assert json_stacks(answer) == {("app", "main", "real"): 100 * PERIOD}
        assert answer["whole"] == answer["total"] and answer["unit"] == "nanoseconds"
        assert "imports_left_out" in codes(answer["audit"])
        assert answer["audit"]["scope"]["hosts"] == 1
        timeline = collector.json("/v1/timeline", step=10, **query)
        assert (timeline["total"], timeline["hosts"]) == (100 * PERIOD, [1, 1])
        assert collector.json("/v1/ratios", **query)["totals"] == [100 * PERIOD]
        assert codes(collector.json("/v1/audit", imports="none", **query)) <= {"few_samples"}

    answer = collector.json("/v1/profile", capture="ci", imports="only", match="host=h1", **RANGE)
    assert (json_stacks(answer), answer["whole"]) == ({("main", "imported"): 9900}, 9900)
    assert collector.json("/v1/profile", capture="apart", **RANGE)["total"] == 9900

    (host,) = collector.json("/v1/hosts", **RANGE)["hosts"]
    assert (host["namesake"], host["imported"], host["coverage"]) == (False, False, 1)
    (host,) = collector.json("/v1/hosts", imports="only", **RANGE)["hosts"]
    assert host["imported"]
    send(collector, host="a-laptop").ok()
    answer = collector.json("/v1/hosts", **RANGE)
    rows = [(host["host"], host["imported"]) for host in answer["hosts"]]
    assert rows == [("a-laptop", True), ("h1", False)] and answer["audit"]["scope"]["hosts"] == 1
    collector.request("DELETE", "/v1/hosts/a-laptop").ok()
    assert collector.json("/v1/hosts", **RANGE)["count"] == 1


def test_an_import_does_not_stand_in_for_a_silent_host(collector):
    forged = Batch("h1", START, agent="import", imported=True, last=True).add("imported", 99)
    store(collector, [Batch("h1", START - 60).add("real", 1), forged])
    answer = collector.json("/v1/profile", **RANGE)
    assert answer["total"] == 0 and answer["audit"]["coverage"]["covered_ns"] == 0
    assert answer["audit"]["verdict"] != "sound" and "imports_left_out" in codes(answer["audit"])


def test_an_import_takes_labels(collector):
    for version in ["1.0", "a=b,c"]:
        labels = [f"service_version={version}", "service_name=api"]
        send(collector, capture="ci", label=labels).ok()
    query = RANGE | {"capture": "ci"}
    values = collector.json("/v1/labels", label="service_version", **query)["values"]
    assert values == ["1.0", "a=b,c"]
    assert collector.json("/v1/profile", match="service_version=1.0", **query)["total"] == 9900
    for labels, part in [
        (["zone"], "NAME=VALUE"),
        (["host=x"], "host"),
        (["a b=x"], "a b"),
        (["a=1", "a=2"], "twice"),
        ([f"l{n}=x" for n in range(33)], "32"),
    ]:
        assert part in send(collector, capture="bad", label=labels).error(400)
