"""Figures and findings that follow the selection, and the losses that a diff must allow for."""

import pytest
from harness.answers import minutes_ago, store, windows
from harness.batches import PERIOD, Batch, encode

START = minutes_ago(30)


def finding(audit, code):
    return next((found for found in audit["findings"] if found["code"] == code), None)


def test_few_samples_counts_those_that_are_shown(collector):
    batch = Batch(start=START).add("main;work", 5000).add("main;rare", 4)
    store(collector, [batch.add("main;other", 9, comm="small")])

    def few(route, **params):
        answer = collector.json(f"/v1/{route}", **params)
        found = finding(answer.get("audit", answer), "few_samples")
        return found and found["message"].split(",")[0]

    assert not few("profile")
    assert few("profile", function="rare") == "with 4 samples"
    for route in ["profile", "timeline", "audit"]:
        assert few(route, match="comm=small") == "with 9 samples"


def test_an_interval_of_very_few_samples_has_the_continuity_correction(collector):
    store(collector, [Batch(start=START).add("work", 2)])
    (row,) = collector.json("/v1/profile")["functions"]
    assert row["self_interval"] == pytest.approx([0.1979, 1], abs=1e-3)


def test_only_a_function_that_was_thinned_is_estimated(collector):
    thinned = Batch("thinned", START).add("scaled", 10, 100 * PERIOD)
    weight = 90 * PERIOD
    thinned.reading(dropped=90, shed=90, dropped_weight=weight, thinned_weight=weight)
    message = thinned.reading(count=100 * PERIOD).message()
    message.readings[0].estimated_label_set.append(0)
    message.readings[0].estimated_weight.append(weight)
    collector.post(
        "/v1/batches", encode(message, Batch("whole", START).add("exact", 100).message())
    )
    assert collector.json("/v1/profile", function="scaled")["estimated"] == weight
    assert collector.json("/v1/profile", function="exact")["estimated"] == 0


@pytest.mark.parametrize("route", ["audit", "timeline"])
def test_an_answer_with_no_stacks_names_the_files_without_symbols(collector, route):
    batch = Batch(start=START).add("main;named", 70)
    store(collector, [batch.add([("ab" * 20, "libx.so", 0x1000, 0x1000, "")], 30)])
    answer = collector.json(f"/v1/{route}")
    message = finding(answer.get("audit", answer), "symbols_missing")["message"]
    assert message.endswith(": 30.0% in libx.so")


@pytest.mark.parametrize("match", ["", "comm=app"], ids=["drawn", "undrawn"])
def test_a_diff_does_not_take_lost_samples_for_a_change(collector, match):
    def side(capture, parse, lost):
        batches = [b for h in range(6) for b in windows(f"h{h}", START, 6, capture=capture)]
        for batch in batches:
            batch.add("parse", parse).add("rest", 500).reading(lost=lost, lost_weight=lost * PERIOD)
        store(collector, batches)

    def change(capture):
        answer = collector.json("/v1/diff", capture=capture, base_capture="base", match=match)
        return next(each["self"] for each in answer["changes"] if each["name"] == "parse")

    side("base", 500, 0)
    side("lossy", 400, 100)
    side("faster", 400, 0)
    side("both", 200, 100)
    low, high = change("lossy")["interval"]
    assert low < 0 < high and not change("lossy")["significant"]
    assert change("faster")["significant"] and change("both")["significant"]


def test_a_finding_counts_the_hosts_that_it_does_not_name(collector):
    batches = [Batch(f"h{i}", START).add("work", 500) for i in range(14)]
    for batch in batches[:12]:
        batch.reading(lost=100, lost_weight=100 * PERIOD)
    store(collector, batches)
    found = finding(collector.json("/v1/audit"), "samples_lost")
    assert (len(found["hosts"]), found["host_count"]) == (5, 12)
    assert " and 7 more\n" in collector.get("/v1/profile", format="top").text


def test_samples_that_lack_labels_count_against_a_selection_by_those(collector):
    batch = Batch(start=START).add("work", 300, comm="db", unit="db.service")
    store(collector, [batch.add("work", 100, comm="db").reading(unlabelled=100)])

    def found(route, match):
        answer = collector.json(f"/v1/{route}", match=match)
        return finding(answer.get("audit", answer), "labels_missing")

    for route in ["profile", "timeline", "audit"]:
        assert found(route, "unit=db.service")["severity"] == "warning"
        assert found(route, "unit=db.service")["share"] == pytest.approx(0.25)
        assert not found(route, "comm=db") and not found(route, "")
