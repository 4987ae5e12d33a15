"""Marks on timelines: those that people add, and changes of version that are found in the data."""

import random
from datetime import datetime

import pytest
from harness.answers import minutes_ago, store, windows


def marks(collector, **params):
    found = collector.json("/v1/annotations", **params)["annotations"]
    return [(mark["text"], datetime.fromisoformat(mark["time"]).timestamp()) for mark in found]


def test_an_annotation_shows_on_the_selections_that_it_is_about(collector):
    start = minutes_ago(30)
    deploy = {"text": "deploy <1.4>", "time": start, "match": "service_name=api"}
    added = collector.post("/v1/annotations", deploy).ok().json()
    assert collector.post("/v1/annotations", deploy).json() == added
    collector.post("/v1/annotations", {"text": "paged", "time": str(start + 60)}).ok()
    collector.stop()
    collector.start()

    both = [("deploy <1.4>", start), ("paged", start + 60)]
    for match in ["", "service_name=api", "service_name=~a.*", "host=web-1"]:
        assert marks(collector, match=match) == both
    for match in ["service_name=db", "service_name!=api"]:
        assert marks(collector, match=match) == both[1:]
    assert marks(collector, to=start + 60) == both[:1]

    path = f"/v1/annotations/{added['id']}"
    assert collector.request("DELETE", path, token="").status == 401
    assert collector.request("DELETE", path[:-1]).status == 404
    collector.request("DELETE", path).ok()
    assert marks(collector) == both[1:]


def test_a_bad_annotation_is_refused_with_its_cause(collector):
    for body, cause in [
        ({}, "text must have"),
        ({"text": "x" * 1025}, "1024 bytes"),
        ({"text": 5}, "must be a string"),
        ({"text": "a", "when": "now"}, "no field 'when'"),
        ({"text": "a", "time": "soon"}, "time:"),
        ({"text": "a", "time": "-400d"}, "keeps nothing"),
        ({"text": "a", "time": "2150-01-01T00:00:00Z"}, "ahead"),
        ({"text": "a", "match": "a=~("}, "("),
    ]:
        assert cause in collector.post("/v1/annotations", body).error(400)
    token = collector.post("/v1/tokens", {"match": "host=a"}).ok().json()["token"]
    assert collector.request("POST", "/v1/annotations", {"text": "a"}, token=token).status == 403
    assert marks(collector) == []


@pytest.mark.parametrize("label", ["build_id", "service_version"])
def test_a_deploy_and_a_rollback_are_marked_and_nothing_else(collector, label):
    rng, start = random.Random(label), minutes_ago(50)
    for host in range(4):
        batches = windows(f"web-{host}", start, 40, 60)
        for minute, batch in enumerate(batches):
            version = "b2" if 10 + host <= minute < 30 else "a1"
            batch.add("serve", 500, service_name='a"pi', exe="api", **{label: version})
            # Two programs of one service that take turns, and a canary that is seldom sampled.
            job = f"job{minute // 7 % 2}"
            batch.add("job", 500, service_name="cron", exe=job, **{label: job})
            batch.add("query", 500, service_name="db", exe="db", **{label: "stable"})
            if rng.random() < 0.06:
                batch.add("query", 1, service_name="db", exe="db", **{label: "canary"})
        store(collector, batches)

    found = marks(collector)
    assert [text[:4] + text[-2:] for text, _ in found] == ['a"pib2', 'a"pia1']
    assert [time - start for _, time in found] == pytest.approx([600, 1800], abs=15)
    match = collector.json("/v1/annotations")["annotations"][0]["match"]
    assert marks(collector, match=match) == found
    assert marks(collector, match="service_name=db") == []
