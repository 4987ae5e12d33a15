"""Flame graphs from rollups, held against the stacks that were sent."""

import collections
import random
import re
import subprocess
import time

from harness import wait_for
from harness.answers import json_stacks, store
from harness.batches import PERIOD, Batch
from harness.workloads import build, read_folded

HOUR = 3600
APPROXIMATE = ("tree_error", "nodes", "names", "kinds")


def nameless_main(program):
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    symbols = subprocess.check_output(["nm", program], text=True)
    start = int(re.search(r"^(\w+) T main$", symbols, re.M)[1], 16)
    return (re.search(r"Build ID: (\w+)", notes)[1], "app", start, start, "")


def make_batch(sent, host, start, nameless):
    """Adds its stacks to `sent`. Many have both `main` and the function that will be named so."""
    choose = random.Random(f"{host} {start % HOUR}")
    frames = ["main", nameless, "py.view", *(f"f{n}" for n in range(29))]
    batch = Batch(f"host-{host}", start, seconds=600, labels={"zone": "ab"[host % 2]})
    for _ in range(1500):
        stack = choose.choices(frames, [1 / (n + 1) for n in range(32)], k=choose.randint(1, 7))
        count = choose.randint(1, 100)
        batch.add(stack, count)
        sent[tuple(stack)] += count * PERIOD
    return batch


def check(collector, sent, nameless, shown_as, query):
    """Returns whether the answer came from rollups."""
    totals, selfs, paths = (collections.Counter() for _ in range(3))
    for frames, weight in sent.items():
        stack = tuple(shown_as if frame == nameless else frame for frame in frames)
        selfs[stack[-1]] += weight
        totals.update(dict.fromkeys(stack, weight))
        paths.update({("app", *stack[:n]): weight for n in range(len(stack) + 1)})
    answer = collector.json("/v1/profile", **query)
    costs = {row["name"]: (row["self"], row["total"]) for row in answer["functions"]}
    assert costs == {name: (selfs[name], totals[name]) for name in totals}
    drawn = collections.Counter()
    for stack, weight in json_stacks(answer).items():
        drawn.update({stack[: n + 1]: weight for n in range(len(stack))})
    for path in drawn:
        assert path[-1] == "[other]" or 0 <= paths[path] - drawn[path] <= answer["tree_error"]

    exact = collector.json("/v1/profile", exact="true", **query)
    assert exact["tree_error"] == 0
    for field in exact.keys() - APPROXIMATE:
        assert answer[field] == exact[field]
    return answer["tree_error"] > 0


def test_costs_stay_exact_through_late_symbols_a_late_batch_and_a_restart(collector):
    program = build("inlined.c")
    nameless = nameless_main(program)
    start = (int(time.time()) // HOUR - 2) * HOUR
    query, sent = {"from_": start, "to": start + HOUR}, collections.Counter()
    # The restart loses what was scheduled.
    store(collector, [make_batch(sent, host, start, nameless) for host in range(4)])
    collector.kill()
    collector.start()
    wait_for(lambda: not collector.metric("rollups_pending"), "the hour's rollup")
    assert check(collector, sent, nameless, f"app+{nameless[2]:#x}", query)
    assert collector.metric("rollup_queries_total") == 1
    assert collector.json("/v1/profile", frames="language", **query)["tree_error"] == 0
    rare = collector.json("/v1/profile", focus="^f28$", **query)
    assert rare["total"] == sum(weight for stack, weight in sent.items() if "f28" in stack)
    assert collector.json("/v1/profile", group="file", **query)["tree_error"] == 0
    chosen = collector.json("/v1/profile", frames="auto", **query)
    assert chosen["frames"] == ("all" if chosen["tree_error"] else "language")

    picture = collector.get("/v1/profile", format="svg", **query).ok().text
    assert "may be short by up to" in picture
    assert collector.json("/v1/profile", function="f1", **query)["tree_error"] == 0
    folded = read_folded(collector.get("/v1/profile", format="folded", **query).ok().text)
    assert len(folded) == len(sent)

    collector.request("PUT", "/v1/symbols", program.read_bytes()).ok()
    assert not check(collector, sent, nameless, "main", query)
    wait_for(lambda: check(collector, sent, nameless, "main", query), "the new name")

    store(collector, [make_batch(sent, 1, start + 600, nameless)])
    assert check(collector, sent, nameless, "main", query)
    assert collector.metric("rollup_failures_total") == 0


def test_exact_takes_true_or_false(collector):
    assert collector.json("/v1/profile", exact="false")["tree_error"] == 0
    assert "true" in collector.get("/v1/profile", exact="yes").error(400)


def test_trim_leaves_out_a_heavy_end_and_says_so(collector):
    start = int(time.time()) // 60 * 60 - 300
    store(collector, [Batch("a", start + 60 * n, window=n + 1).add("f", 5_000_000) for n in (0, 1)])
    query = {"from_": start, "to": start + 70}
    wait_for(lambda: collector.json("/v1/profile", trim="true", **query)["trimmed"], "a rollup")
    trimmed = collector.json("/v1/profile", trim="true", **query)
    minute = collector.json("/v1/profile", from_=start, to=start + 60)
    assert trimmed == minute | {"trimmed": True} and trimmed["samples"] == 5_000_000
    assert collector.json("/v1/profile", **query)["samples"] == 10_000_000
