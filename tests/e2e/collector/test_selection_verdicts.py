"""The verdict and the intervals are about what an answer shows, and not about its hosts."""

import pytest
import tally_pb2 as pb
from harness.answers import json_stacks, minutes_ago, store, windows
from harness.batches import PERIOD, Batch

START = minutes_ago(30)
RANGE = {"from_": START, "to": START + 10}


def finding(answer, code):
    found = [each for each in answer["audit"]["findings"] if each["code"] == code]
    return found[0] if found else None


def row(answer, name):
    return next(each for each in answer["functions"] if each["name"] == name)


@pytest.mark.parametrize("loss", ["lost", "dropped"])
def test_a_hosts_loss_is_held_against_the_selection(collector, loss):
    batch = Batch("a", START).add("work", 99_000, comm="big")
    batch.add("main;x", 250, comm="small").add("main;y", 250, comm="small")
    store(collector, [batch.reading(**{loss: 500, f"{loss}_weight": 500 * PERIOD})])

    whole = collector.json("/v1/profile", **RANGE)
    assert whole["audit"]["verdict"] == "sound"
    assert json_stacks(whole)[(f"[{loss}]",)] == whole[loss] == 500 * PERIOD
    assert row(whole, "x")["self_interval"][1] >= 750 / 100_000
    assert collector.json("/v1/profile", match="comm=big", **RANGE)["audit"]["verdict"] == "sound"

    for narrowed in [{"match": "comm=small"}, {"function": "main"}]:
        answer = collector.json("/v1/profile", **narrowed, **RANGE)
        assert answer["audit"]["verdict"] == "degraded"
        assert finding(answer, "samples_lost")["share"] == pytest.approx(0.5)
        # If the missing samples were all y's, x has 250 of 1,000. If they were x's, 750.
        low, high = row(answer, "x")["self_interval"]
        assert 0.2 < low <= 0.25 and 0.75 <= high < 0.8
    timeline = collector.json("/v1/timeline", match="comm=small", **RANGE)
    assert timeline["audit"]["verdict"] == "degraded"


def test_only_what_cannot_be_scaled_back_is_drawn_as_dropped(collector):
    batch = Batch("a", START).add("x", 100)
    batch.reading(dropped=70, dropped_weight=70 * PERIOD, filtered=50, filtered_weight=50 * PERIOD)
    store(collector, [batch])
    answer = collector.json("/v1/profile", value="samples", **RANGE)
    assert json_stacks(answer) == {("app", "x"): 100, ("[dropped]",): 20}
    assert (answer["dropped"], answer["estimated"], answer["whole"]) == (20, 0, 120)


def test_the_timeline_does_not_draw_dropped_samples_as_idle_time(collector):
    first, second = windows("a", START, 2)
    second.add("x", 10).reading(dropped=90, dropped_weight=90 * PERIOD)
    store(collector, [first.add("x", 100), second])
    query = {"from_": START, "to": START + 20, "step": 10, "value": "samples"}

    (series,) = collector.json("/v1/timeline", function="[dropped]", **query)["series"]
    assert (series["values"], series["function_totals"]) == ([100, 100], [0, 90])
    assert series["rates"] == pytest.approx([10, 10])
    narrowed = collector.json("/v1/timeline", match="comm=app", **query)
    assert (narrowed["series"][0]["values"], narrowed["dropped"]) == ([100, 10], [0, 90])


def test_a_grouped_timeline_does_not_show_losses_as_samples_with_no_label(collector):
    batch = Batch("a", START).add("x", 50, unit="web").add("x", 5)
    batch.reading(lost=30, lost_weight=30 * PERIOD, dropped=15, dropped_weight=15 * PERIOD)
    store(collector, [batch])

    def totals(by):
        series = collector.json("/v1/timeline", by=by, value="samples", **RANGE)["series"]
        return {" ".join(row["labels"].values()): row["total"] for row in series}

    assert totals("host,unit") == {"a web": 50, "a ": 5, "a [lost]": 30, "a [dropped]": 15}
    assert totals("cpu") == {"0": 55, "[lost]": 30, "[dropped]": 15}
    assert totals("host") == {"a": 100}


def test_captures_that_measured_a_host_at_the_same_time_are_not_added_silently(collector):
    batches = [Batch(host, START).add("x", 500).reading("page-faults", count=9) for host in "abc"]
    batches += [Batch(host, START + 2, 5, "during").add("x", 250) for host in "ab"]
    batches += [Batch("a", START + 10, capture="after").add("x", 500)]
    batches += [Batch("d", START, capture="elsewhere").add("x", 500)]
    batches += [Batch("a", START, capture="faults").add("x", 9, 9, "page-faults")]
    store(collector, batches)

    def overlap(route, captures, **query):
        answer = collector.json(route, capture=captures, from_=START, to=START + 20, **query)
        found = finding(answer, "captures_overlap")
        assert not found or answer["audit"]["verdict"] != "sound"
        return found

    for route in ["/v1/profile", "/v1/timeline", "/v1/counters"]:
        found = overlap(route, "after,default,during", event="cpu-clock")
        assert "default and during measured a " in found["message"]
        assert (found["event"], found["hosts"], found["host_count"]) == ("cpu-clock", ["a"], 2)
        assert not overlap(route, "default,after,elsewhere,faults", event="cpu-clock")
        assert not overlap(route, "default,during", event="cpu-clock", match="host=c")
    # Both count the faults, but only one samples them.
    assert overlap("/v1/counters", "default,faults", event="page-faults")
    assert not overlap("/v1/profile", "default,faults", event="page-faults")
    assert not finding(collector.json("/v1/hosts", **RANGE), "captures_overlap")


@pytest.mark.parametrize(("count", "weight"), [(10**9, 10**9 * PERIOD), (1, 2**63)])
def test_an_implausible_host_is_named_and_left_out(collector, count, weight):
    small = {"state": pb.HostState(cpus=2)}
    batches = [Batch(f"web-{i}", START, **small).add("work", 500) for i in range(3)]
    earlier = [Batch(f"web-{i}", START - 10, run="0", last=True).add("work", 500) for i in range(3)]
    store(collector, [*batches, *earlier, Batch("bad", START, **small).add("junk", count, weight)])
    total = 1500 * PERIOD

    answers = {
        route: collector.json(f"/v1/{route}", **RANGE)
        for route in ["profile", "timeline", "diff", "counters"]
    }
    for answer in answers.values():
        assert answer["audit"]["verdict"] == "suspect"
        assert finding(answer, "implausible_weight")["hosts"] == ["bad"]
    assert json_stacks(answers["profile"]) == {("app", "work"): total}
    assert answers["timeline"]["total"] == answers["counters"]["series"][0]["total"] == total
    assert [change["self"]["change"] for change in answers["diff"]["changes"]] == [0]

    others = collector.json("/v1/profile", match="host=web-0", **RANGE)
    assert (others["whole"], finding(others, "implausible_weight")) == (total, None)
    alone = collector.json("/v1/profile", match="host=bad", **RANGE)
    assert (alone["total"], alone["audit"]["verdict"]) == (weight, "suspect")
    verdicts = {h["host"]: h["verdict"] for h in collector.json("/v1/hosts", **RANGE)["hosts"]}
    assert (verdicts["bad"], verdicts["web-0"]) == ("suspect", "sound")


def test_too_many_samples_are_implausible_even_on_a_host_of_unknown_size(collector):
    kept = Batch("kept", START).add("x", 10**9, 10**9)
    lost = Batch("lost", START).add("x").reading(lost=10**15)
    store(collector, [kept, lost, Batch("good", START).add("x", 500)])
    answer = collector.json("/v1/profile", **RANGE)
    named = [f["hosts"] for f in answer["audit"]["findings"] if f["code"] == "implausible_weight"]
    assert sorted(named) == [["kept"], ["lost"]]
    assert answer["samples"] == 500


def test_a_counter_that_cannot_be_narrowed_says_so(collector):
    batch = Batch("a", START).reading("page-faults", count=900)
    store(collector, [batch.count("cgroup-cpu", 7, unit="x").count("cgroup-cpu", 9, unit="y")])

    answer = collector.json("/v1/counters", event="page-faults", match="unit=x", **RANGE)
    assert answer["audit"]["verdict"] == "degraded"
    assert "'unit'" in finding(answer, "selection_ignored")["message"]
    answer = collector.json("/v1/counters", event="cgroup-cpu", match="unit=x", **RANGE)
    assert (answer["series"][0]["total"], finding(answer, "selection_ignored")) == (7, None)
    answer = collector.json("/v1/counters", event="page-faults", match="host=a", **RANGE)
    assert answer["audit"]["verdict"] == "sound"


def test_a_label_that_does_not_exist_is_named_with_the_nearest(collector):
    batches = [Batch("web-1", START), Batch("b", START, labels={"az": "1"})]
    store(collector, [batch.add("x", 500) for batch in batches])
    asked = [(route, {"match": "hots=web-1"}) for route in ["profile", "timeline", "hosts"]]
    asked += [(route, {"by": "hots"}) for route in ["timeline", "counters"]]
    for route, query in asked:
        answer = collector.json(f"/v1/{route}", **query, **RANGE)
        assert answer["audit"]["verdict"] == "degraded"
        assert "did you mean 'host'?" in finding(answer, "selection_ignored")["message"]
    for match in ["host=nobody", "az!=1", "pod=x"]:
        assert not finding(collector.json("/v1/profile", match=match, **RANGE), "selection_ignored")


def test_a_counter_that_few_hosts_have_says_how_many(collector):
    batches = [Batch(f"h{i}", START).reading("page-faults", count=5) for i in range(10)]
    for batch in batches[:2]:
        batch.reading("cycles", count=1000)
    for batch in batches[2:5]:
        batch.reading("cycles", flags=0)
    store(collector, batches)

    for event in ["cycles", "*"]:
        answer = collector.json("/v1/counters", event=event, **RANGE)
        (found,) = [f for f in answer["audit"]["findings"] if f["code"] == "hosts_lack_event"]
        assert found["event"] == "cycles" and "2 of 10 hosts" in found["message"]
    answer = collector.json("/v1/counters", event="cycles", match="host=~h[01]", **RANGE)
    assert answer["audit"]["verdict"] == "sound"


def test_a_profile_that_few_hosts_sampled_says_how_many(collector):
    batches = [Batch(f"h{i}", START).add("f", 100) for i in range(200)]
    batches.append(Batch("unprivileged", START).add("f", 100, event="cpu-clock:u"))
    for batch in batches[:2]:
        batch.add("f", 100, event="cycles")
    batches[2].reading("cycles", count=1000)
    batches[3].reading("cycles", flags=0)
    store(collector, batches)

    for route in ["/v1/profile", "/v1/timeline", "/v1/ratios"]:
        answer = collector.json(route, event="cycles", match="host=~h.", **RANGE)
        assert answer["audit"]["verdict"] == "degraded"
        assert "2 of 10 hosts sampled" in finding(answer, "hosts_lack_event")["message"]
        answer = collector.json(route, event="cycles", match="host=~h[01]", **RANGE)
        assert not finding(answer, "hosts_lack_event")
    answer = collector.json("/v1/profile", **RANGE)
    assert answer["audit"]["verdict"] == "sound"
    assert "200 of 201 hosts" in finding(answer, "hosts_lack_event")["message"]


def test_a_diff_says_when_its_sides_share_their_time(collector):
    old = (START - 3 * 86400) // 3600 * 3600
    for start in [START, old]:
        for host in "ab":
            run = windows(host, start, 2, seconds=60, run=f"{host}{start}")
            store(collector, [batch.add(f"f{i}", 500) for i, batch in enumerate(run)])

    def diff(start, **more):
        sides = {"from_": start + 60, "to": start + 120, "base_from": start, "base_to": start + 60}
        return collector.json("/v1/diff", **(sides | more))

    assert diff(START)["audit"]["verdict"] == "sound"
    assert finding(diff(START, base_to=START + 90), "ranges_overlap")["share"] == 0.5
    canary = diff(START, base_to=START + 120, match="host=a", base_match="host=b")
    assert canary["audit"]["verdict"] == "sound"

    widened = diff(old)
    assert widened["audit"]["verdict"] == "suspect"
    assert "no longer be told apart" in finding(widened, "ranges_overlap")["message"]
    assert finding(diff(old, match="host=a", base_match="host=b"), "ranges_overlap")
    assert finding(collector.json("/v1/profile", from_=old, to=old + 60), "range_widened")


def test_a_group_members_profile_says_whose_stacks_it_has(collector):
    member = pb.FLAG_OPENED | pb.FLAG_SAMPLED | pb.FLAG_GROUP_READ
    batch = Batch("a", START).add("x", 500).add("x", 500, 900, event="context-switches")
    store(collector, [batch.reading("context-switches", flags=member, group=0)])

    answer = collector.json("/v1/profile", event="context-switches", **RANGE)
    assert answer["audit"]["verdict"] == "degraded"
    assert "sample it directly" in finding(answer, "leader_stacks")["advice"]
    assert row(answer, "x")["self_interval"] is None
    assert row(collector.json("/v1/profile", **RANGE), "x")["self_interval"]
    for route, event in [("ratios", "cpu-clock"), ("counters", "context-switches")]:
        assert not finding(collector.json(f"/v1/{route}", event=event, **RANGE), "leader_stacks")


def test_a_table_shows_times_as_times(collector):
    store(collector, [Batch("a", START).add("main;x", 152).add("main", 3)])
    lines = collector.get("/v1/profile", format="top", **RANGE).text.splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [(r[0], r[3]) for r in rows] == [("1.52s", "1.52s"), ("30.00ms", "1.55s")]


@pytest.mark.parametrize(
    ("state", "count", "weight", "claim"),
    [
        (None, 10**9, 10**9 * PERIOD, "1,000,000,000 samples in 10"),
        (pb.HostState(cpus=2), 500, 10**12, " in 10"),
    ],
    ids=["samples", "weight"],
)
def test_one_wild_window_does_not_hide_among_good_ones(collector, state, count, weight, claim):
    start = minutes_ago(50)
    windows = [Batch("bad", start + 10 * i, window=i + 1, state=state) for i in range(201)]
    for window in windows[:100] + windows[101:]:
        window.add("work", 500)
    windows[100].add("junk", count, weight)
    store(collector, [*windows, Batch("good", start, last=True).add("work", 500)])
    answer = collector.json("/v1/profile")
    assert answer["audit"]["verdict"] == "suspect"
    assert finding(answer, "implausible_weight")["hosts"] == ["bad"]
    assert claim in finding(answer, "implausible_weight")["message"]
    assert answer["samples"] == 500
