"""The scan for step changes: what it must find, and what it must not take for one."""

import random
import re
import time
from datetime import datetime

import pytest
from harness import wait_for
from harness.answers import minutes_ago, store, windows
from harness.batches import PERIOD, Batch
from harness.marks import needs_root
from harness.week import MINUTE, Week, seconds_off, wait_for_rollups
from harness.workloads import build

START, MINUTES, STEP = minutes_ago(130), 120, 70
RANGE = {"from_": START, "to": START + 60 * MINUTES}
USUAL = {f"main;serve;f{i}": 2000 for i in range(8)} | {
    f"main;{caller};{callee}": 500 for caller in ("load", "save", "send") for callee in "pq"
}
CORES = PERIOD / 60e9  # that one sample in a minute stands for


def fleet(costs, hosts=("a", "b", "c"), start=START, labels=lambda minute: {}, **fields):
    """`costs(host, minute)` gives each stack's mean samples, or nothing while the host is down."""
    rng, batches = random.Random(1), []
    for host in hosts:
        for minute, batch in enumerate(
            windows(host, start, MINUTES, 60, run=f"{host}{start}", **fields)
        ):
            for stack, mean in (costs(host, minute) or {}).items():
                batch.add(
                    stack,
                    round(rng.gauss(mean, mean**0.5)),
                    **{"service_name": "api"} | labels(minute),
                )
            batches += [batch] if batch.readings else []
    return batches


def scaled(stacks, factor, function="main"):
    return {s: mean * (factor if function in s.split(";") else 1) for s, mean in stacks.items()}


def without_f0(**instead):
    stacks = {stack: mean for stack, mean in USUAL.items() if not stack.endswith("f0")}
    return stacks | {stack.replace("_", ";"): mean for stack, mean in instead.items()}


def stepping(after, before=USUAL):
    return lambda host, minute: after if minute >= STEP else before


def scan(collector, batches, **query):
    if batches:
        store(collector, batches)
    answer = collector.json("/v1/regressions", **RANGE | query)
    assert answer["scan"]["enough"]
    return answer["regressions"]


def test_a_step_has_its_time_its_cores_its_deploy_and_its_diff(collector):
    name = 'a "b", c\\d&e'

    def labels(minute):
        return {
            "service_name": name,
            "build_id": "aa",
            "service_version": f"v{int(minute >= STEP)}",
        }

    batches = fleet(stepping(scaled(USUAL, 1.2, "f3")), labels=labels)
    [found] = scan(collector, batches, match="{host=~'[abc]'}")
    assert (found["function"], found["labels"]) == ("f3", {"service_name": name})
    assert datetime.fromisoformat(found["time"]).timestamp() == pytest.approx(
        START + 60 * STEP, abs=30
    )
    assert found["before"] == pytest.approx(3 * 2000 * CORES, rel=0.02)
    assert found["after"] == pytest.approx(3 * 2400 * CORES, rel=0.02)
    assert found["share"] == pytest.approx(400 / sum(USUAL.values()), rel=0.1)
    assert found["changed"] == {"service_version": {"before": "v0", "after": "v1"}}
    assert found["p"] < 1e-6 and found["related"] == ["serve"]
    first = collector.json(found["diff"])["changes"][0]
    assert first["name"] == "f3" and first["cost"]["ratio"] == pytest.approx(1.2, rel=0.03)


@pytest.mark.parametrize(
    ("after", "causes"),
    [
        (scaled(USUAL, 2, "load"), ["load"]),
        (scaled(USUAL, 1.5, "p"), ["p"]),
        (scaled(scaled(USUAL, 1.3, "f1"), 1.6, "f2"), ["f2", "f1"]),
        (USUAL | {"main;serve;added": 300}, ["added"]),
        (scaled(scaled(USUAL, 1.3, "f1"), 2), ["f1"]),
        (scaled(without_f0(main_serve_renamed=2000), 2, "f1"), ["f1"]),
    ],
    ids=["caller", "callee", "two", "new", "with more traffic", "beside a rename"],
)
def test_only_the_causes_are_listed_and_the_largest_first(collector, after, causes):
    assert [row["function"] for row in scan(collector, fleet(stepping(after)))] == causes


FIXED = {"main;poll": 2000}
HARMLESS = {
    "a spike": lambda host, minute: scaled(USUAL, 3 if 70 <= minute < 85 else 1, "f1"),
    "a spike at the end": lambda host, minute: scaled(USUAL, 3 if minute >= 112 else 1, "f1"),
    "a step that was undone": lambda host, minute: scaled(
        USUAL, 2 if 35 <= minute < 95 else 1, "f1"
    ),
    "the end of a dip": lambda host, minute: scaled(USUAL, 0.5 if 50 <= minute < 80 else 1, "f1"),
    "a slow climb": lambda host, minute: scaled(USUAL, 1 + minute / 200, "f1"),
    "more traffic": stepping(scaled(USUAL, 2) | FIXED, USUAL | FIXED),
    "less traffic": stepping(scaled(USUAL, 0.5) | FIXED, USUAL | FIXED),
    "a function that got cheaper": stepping(scaled(USUAL, 0.2, "f1")),
    "a caller that got cheaper": stepping(scaled(USUAL, 0.1, "load")),
    "a rename": stepping(without_f0(main_serve_renamed=2000)),
    "inlining": stepping(without_f0(main_serve=2000)),
    "a host of another kind": lambda host, minute: (
        USUAL if host != "c" else minute >= STEP and scaled(USUAL, 3, "f1")
    ),
    "a host that lacked the function leaves": lambda host, minute: (
        USUAL if host != "c" else minute < STEP and without_f0()
    ),
    "more hosts for the same traffic": lambda host, minute: (
        scaled(USUAL, 2 / 3) | FIXED if minute >= STEP else host != "c" and USUAL | FIXED
    ),
}


def test_what_is_no_regression_is_not_reported(collector):
    reported = []
    for index, (what, costs) in enumerate(HARMLESS.items()):
        found = scan(collector, fleet(costs, capture=f"c{index}"), capture=f"c{index}")
        reported += [(what, row["function"]) for row in found]
    assert reported == []


def test_a_job_that_also_began_at_this_time_yesterday_is_a_cycle(collector):
    job = stepping(USUAL | {"main;backup": 1000})
    assert len(scan(collector, fleet(job))) == 1
    assert scan(collector, fleet(job, start=START - 86400)) == []


def test_groups_follow_by_and_the_limit_is_stated(collector):
    def costs(host, minute):
        return scaled(USUAL, {"a": 1.5, "b": 2, "c": 1}[host] if minute >= STEP else 1, "f1")

    found = scan(collector, fleet(costs), by="host,service_name")
    assert [row["labels"]["host"] for row in found] == ["b", "a"]
    answer = collector.json("/v1/regressions", by="host", limit=1, **RANGE)
    assert [row["labels"] for row in scan(collector, [], by="capture")] == [{"capture": "default"}]
    assert answer["truncated"] and len(answer["regressions"]) == 1
    answer = collector.json("/v1/regressions", by="hots", **RANGE)
    assert "selection_ignored" in [finding["code"] for finding in answer["audit"]["findings"]]
    assert "not a label" in collector.get("/v1/regressions", by="a b").error(400)
    # Neither lies in a whole bucket.
    collector.upload(*(Batch("a", START + at, 1, "ends").add("main", 5) for at in (3, 33)))
    for query, advice in [
        ({"from_": START, "to": START + 900}, "widen the range"),
        ({"capture": "none"}, "has no samples"),
        ({"capture": "ends", **RANGE}, "widen the range"),
        (RANGE | {"match": "host=nobody"}, "has no samples"),
        (RANGE | {"match": "comm=nothing"}, "has no samples"),
    ]:
        answer = collector.json("/v1/regressions", **query)
        assert advice in answer["scan"]["message"]
        assert ("available" in answer) == (advice == "has no samples")
        assert not answer["scan"]["enough"] and answer["regressions"] == []


def test_the_metric_has_what_the_last_scan_found(start_collector):
    collector = start_collector("--regression-scan", "200ms")
    store(collector, fleet(stepping(scaled(USUAL, 2, "f3"))))
    line = r'^tally_collector_regression_cores\{service_name="api",function="f3"\} (\S+)$'
    cores = [pytest.approx(3 * 2000 * CORES, rel=0.05)]

    def reported():
        return list(map(float, re.findall(line, collector.get("/metrics").text, re.M)))

    wait_for(lambda: reported() == cores, "a scan of all three hosts", seconds=20)
    assert collector.stop() == 0


def test_rollups_give_what_the_stacks_give_and_a_late_batch_is_not_missed(collector):
    def summary(**query):
        rows = collector.json("/v1/regressions", **week.range | query)["regressions"]
        return [(r["labels"], r["function"], pytest.approx(r["change"], rel=1e-3)) for r in rows]

    week = Week(hosts=12, services=3, shares=[0.02], days=4)
    week.send(collector)
    wait_for_rollups(collector)
    found, false = week.score(collector.json("/v1/regressions", **week.range)["regressions"])
    assert all(seconds_off(*pair) < 10 * MINUTE for pair in zip(week.steps, found, strict=True))
    assert false == []
    # No rollup keeps processes apart.
    assert summary() == summary(match="comm=app")
    assert summary(match="service_name=svc1") == [r for r in summary() if "svc1" in r[0].values()]

    late = windows("late", week.start, 96, 3600)
    for hour, batch in enumerate(late):
        batch.add("main;a", 9000, service_name="late")
        batch.add("main;b", 1000 if hour < 50 else 2000, service_name="late")
    store(collector, late)
    assert ({"service_name": "late"}, "b") in [row[:2] for row in summary()]


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_a_week_of_two_hundred_hosts(collector, seed):
    week = Week(seed=seed)
    week.send(collector)
    wait_for_rollups(collector)
    found, false = week.score(collector.json("/v1/regressions", **week.range)["regressions"])
    pairs = list(zip(week.steps, found, strict=True))
    assert sum(seconds_off(*pair) <= 10 * MINUTE for pair in pairs) >= 9 and len(false) <= 1
    assert all(report["changed"] for step, report in pairs if report and step.deployed)


@needs_root
@pytest.mark.long
@pytest.mark.alone
def test_a_real_program_that_is_replaced_by_a_slower_build(collector, start_agent, spawn):
    start_agent(collector.url, "--flush", "2s", "--frequency", "499")
    for flags, settings in (([], []), (["-O1"], ["hash=4"])):
        program = build("versions.c", *flags, name="stepping")
        process = spawn(program, "4e7", "requests=1e6", *settings)
        changed = time.time()
        time.sleep(100)
        process.kill()
    [found] = collector.json("/v1/regressions", match="comm=stepping")["regressions"]
    assert found["function"] == "hash" and "build_id" in found["changed"]
    assert datetime.fromisoformat(found["time"]).timestamp() == pytest.approx(changed, abs=10)
