"""Diffs of costs on made-up fleets, whose true changes are known exactly."""

import random

import pytest
import tally_pb2 as pb
from harness.answers import minutes_ago, pprof_stacks, read_pprof, store, windows
from harness.batches import PERIOD

START = minutes_ago(30)
FLAT = {f"main;serve;f{i}": 400 for i in range(12)}
SIDES = {"match": "host=~new.*", "base_match": "host=~old.*"}


def side(name, stacks, hosts=4, each=lambda batch: batch, **labels):
    """Hosts that take about `stacks` samples in each of 6 windows of 10 s."""
    rng, batches = random.Random(name), []
    for host in range(hosts):
        for batch in windows(f"{name}{host}", START, 6):
            for stack, mean in stacks.items():
                ending = pb.ENDING_COPY_END if stack.startswith(";") else pb.ENDING_ROOT
                batch.add(stack, round(rng.gauss(mean, mean**0.5)), ending=ending, **labels)
            batches.append(each(batch))
    return batches


def diff(collector, old, new, **query):
    store(collector, old + new)
    return collector.json("/v1/diff", **SIDES | query)


def named(answer):
    return [row["name"] for row in answer["changes"] if row["significant"]]


def without(stacks, *gone):
    return {stack: mean for stack, mean in stacks.items() if stack not in gone}


def test_two_hosts_against_eight_point_the_same_way_in_every_format(collector):
    new = {stack: 1.5 * mean for stack, mean in FLAT.items()}
    answer = diff(collector, side("old", FLAT, 8), side("new", new, 2))
    assert (answer["basis"], answer["per"], answer["base_scale"]) == ("cost", "host-second", 0.25)
    assert (answer["exposure"], answer["base_exposure"]) == (120, 480)
    total = answer["total_cost"]
    assert total["base"] == pytest.approx(12 * 400 * PERIOD / 10e9, rel=0.01)
    assert total["interval"][0] < 1.5 < total["interval"][1] and total["significant"]
    assert answer["common_ratio"] == pytest.approx(1.5, rel=0.02) and named(answer) == []
    assert total["message"].startswith("everything costs 1.5")
    assert answer["total"] < answer["base"]["total"]

    for line in collector.get("/v1/diff", format="folded", **SIDES).text.splitlines():
        was, now = map(int, line.split()[1:])
        assert now / was == pytest.approx(1.5, rel=0.1)
    pprof = pprof_stacks(read_pprof(collector.get("/v1/diff", format="pprof", **SIDES).body), 1)
    assert sum(pprof.values()) == pytest.approx(answer["total"] / 3, rel=0.03)
    assert "100.00%, was 66." in collector.get("/v1/diff", format="svg", **SIDES).text


def test_a_canary_is_divided_by_the_hosts_that_run_it(collector):
    old, new = side("old", FLAT, 8, service_version="1"), side("new", FLAT, 2, service_version="2")
    answer = diff(collector, old, new, match="service_version=2", base_match="service_version=1")
    assert answer["total_cost"]["ratio"] == pytest.approx(1, rel=0.02)


def test_a_version_is_divided_by_the_time_in_which_it_ran(collector):
    batches = windows("h", START, 20)
    for index, batch in enumerate(batches):
        batch.add("main;work", 100, build_id="new" if index >= 15 else "old")
        if index in (9, 18, 19):
            batch.add("main;job", 100, comm="job")
    store(collector, batches)
    answer = collector.json("/v1/diff", match="build_id=new", base_match="build_id=old")
    assert (answer["exposure"], answer["base_exposure"]) == (50, 150)
    # One selection at two times is not cut so, or a job that ran twice as long would cost the same.
    answer = collector.json("/v1/diff", match="comm=job", from_=START + 100, to=START + 200)
    assert answer["total_cost"]["ratio"] == 2


def test_more_traffic_is_common_and_costs_nothing_more_per_request(collector):
    def counting(requests):
        return lambda batch: batch.reading("requests", count=requests)

    new = {stack: 2 * mean for stack, mean in FLAT.items()} | {"main;serve;f3": 1600}
    answer = diff(
        collector, side("old", FLAT, 4, counting(100)), side("new", new, 4, counting(200))
    )
    assert answer["common_ratio"] == pytest.approx(2, rel=0.02) and named(answer) == ["f3"]
    answer = collector.json("/v1/diff", per="requests", **SIDES)
    assert answer["per"] == "requests" and answer["common_ratio"] == pytest.approx(1, rel=0.02)
    assert answer["changes"][0]["cost"]["value"] == pytest.approx(16 / 200, rel=0.02)
    assert "0 of the 4 hosts" in collector.get("/v1/diff", per="reqs", **SIDES).error(400)
    assert "leave one" in collector.get("/v1/diff", per="run", basis="share", **SIDES).error(400)
    assert "cost or share" in collector.get("/v1/diff", basis="costs", **SIDES).error(400)


@pytest.mark.parametrize(
    ("old", "changed", "causes", "inheritors"),
    [
        # One function is most of the cost, so most of the cost moved and most functions did not.
        ({"main;a": 9000, "main;b": 500, "main;c": 500}, {"main;a": 2}, ["a"], {"main"}),
        # Most functions moved, and most of the cost did not.
        (
            {"main;big": 9000} | {f"main;load;g{i}": 100 for i in range(6)},
            {f"main;load;g{i}": 2 for i in range(6)},
            ["load"],
            {"main"} | {f"g{i}" for i in range(6)},
        ),
        # A callee got slower under each of its callers.
        (
            FLAT | {f"main;{caller};copy": 300 for caller in "xyz"},
            {f"main;{caller};copy": 2 for caller in "xyz"},
            ["copy"],
            {"main", "x", "y", "z"},
        ),
        # Two causes have one caller, and the larger change comes first.
        (FLAT, {"main;serve;f1": 1.5, "main;serve;f2": 3}, ["f2", "f1"], {"main", "serve"}),
        # Of a chain that only passes the work on, the deepest explains it.
        (
            FLAT | {"main;outer;inner;p": 200, "main;outer;inner;q": 200},
            {"main;outer;inner;p": 2, "main;outer;inner;q": 2},
            ["inner"],
            {"main", "outer", "p", "q"},
        ),
    ],
)
def test_the_cause_comes_first_and_the_rest_is_under_it(
    collector, old, changed, causes, inheritors
):
    new = {stack: mean * changed.get(stack, 1) for stack, mean in old.items()}
    answer = diff(collector, side("old", old), side("new", new))
    rows = answer["changes"]
    assert named(answer) == causes == [row["name"] for row in rows[: len(causes)]]
    assert answer["common_ratio"] == pytest.approx(1, abs=0.02)
    assert {row["name"] for row in rows if row["cause"]} - {"main"} == inheritors - {"main"}
    assert {name for row in rows for name in row["inherited_by"]} <= inheritors
    assert all(row["cause"] == causes[0] for row in rows if row["cause"])


def test_a_rename_is_moved_unless_it_also_grew(collector):
    new = without(FLAT, "main;serve;f0") | {"main;serve;renamed": 400}
    answer = diff(collector, side("old", FLAT), side("new", new))
    moved = {row["name"]: row["moved_with"] for row in answer["changes"] if row["moved"]}
    assert moved == {"f0": "renamed", "renamed": "f0"} and named(answer) == []
    store(collector, side("grown", new | {"main;serve;renamed": 1200}))
    answer = collector.json("/v1/diff", **SIDES | {"match": "host=~grown.*"})
    assert named(answer)[0] == "renamed" and answer["changes"][0]["cost"]["ratio"] is None


def test_what_lost_samples_could_explain_is_not_significant(collector):
    def losing(batch):
        return batch.reading(lost=220, lost_weight=220 * PERIOD)

    new = FLAT | {"main;serve;f0": 200}
    answer = diff(collector, side("old", FLAT), side("new", new, 4, losing))
    assert named(answer) == [] and answer["test"]["undecided"] >= 1
    assert not answer["total_cost"]["significant"]
    store(collector, side("whole", new))
    assert named(collector.json("/v1/diff", **SIDES | {"match": "host=~whole.*"})) == ["f0"]


def test_callers_that_cut_stacks_have_lost_did_not_get_cheaper(collector):
    old = FLAT | {"main;deep;leaf": 1000}
    new = FLAT | {"main;deep;leaf": 500, ";leaf": 500}
    answer = diff(collector, side("old", old), side("new", new))
    assert named(answer) == [] and "cut stacks" in answer["test"]["message"]


def test_a_few_heavy_samples_are_as_unsure_as_they_are_few(collector):
    def with_rare(samples, periods):
        return lambda batch: batch.add("main;rare", samples, samples * periods * PERIOD)

    old = side("old", FLAT, 4, with_rare(80, 1))
    assert named(diff(collector, old, side("new", FLAT, 4, with_rare(1, 120)))) == []
    store(collector, side("whole", FLAT, 4, with_rare(120, 1)))
    assert named(collector.json("/v1/diff", **SIDES | {"match": "host=~whole.*"})) == ["rare"]


def test_profiles_with_no_duration_are_compared_by_share(collector):
    for name, text in (("a", "main;x 100\nmain;y 100\n"), ("b", "main;x 900\nmain;y 100\n")):
        collector.post("/v1/import", text, capture=name, time="-1m").ok()
    sides = {"capture": "b", "base_capture": "a"}
    answer = collector.json("/v1/diff", **sides)
    assert answer["basis"] == "share" and "total_cost" not in answer
    assert "no duration" in collector.get("/v1/diff", basis="cost", **sides).error(400)
    assert collector.json("/v1/diff", per="run", **sides)["total_cost"]["ratio"] == 5
