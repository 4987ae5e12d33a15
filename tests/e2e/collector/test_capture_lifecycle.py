"""Fleet captures before they start and after they end, with made-up hosts in place of agents."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for
from harness.batches import Batch, identifier


def alive(host, **fields):
    """A window long enough that the host stays live however slowly the test runs."""
    return Batch(host, time.time() - 300, seconds=300, **fields).add("f")


def launch(collector, **request):
    return collector.post("/v1/captures", {"duration": "1h"} | request).ok().json()


def show(collector, capture):
    return collector.json(f"/v1/captures/{capture['id']}")


def report(collector, host, capture, state, **more):
    step = {"id": capture["id"], "state": state} | more
    body = {"agent": identifier(host).hex(), "host": host, "captures": [step]}
    collector.post("/v1/commands", body).ok()


def poll(collector, host, **more):
    agent = identifier(host).hex()
    return collector.json("/v1/commands", agent=agent, run=agent, host=host, **more)


def test_a_preview_counts_the_live_hosts_that_a_start_then_draws(collector):
    collector.upload(*(alive(f"web-{n}", labels={"role": "web"}) for n in range(10)), alive("db"))
    silent = (Batch(f"mute-{n}", time.time() - 60, labels={"role": "web"}) for n in range(30))
    collector.upload(*(batch.add("f") for batch in silent))
    assert collector.json("/v1/hosts")["states"]["silent"] == 30

    assert collector.json("/v1/captures/preview") == {"matching": 11, "drawn": 11}
    asked = {"match": "role=web", "fraction": 0.25}
    assert collector.json("/v1/captures/preview", **asked) == {"matching": 10, "drawn": 3}
    assert collector.json("/v1/captures") == {"captures": []}
    assert [host["host"][:4] for host in launch(collector, **asked)["hosts"]] == ["web-"] * 3
    assert collector.get("/v1/captures/preview", match="role").error(400)
    assert "fraction" in collector.get("/v1/captures/preview", fraction="2").error(400)


def test_a_poll_is_a_sign_of_life_only_if_it_came_after_the_host_fell_silent(collector):
    def waiting():
        return "tally_collector_waiting_agents 2" in collector.get("/metrics").text

    known = poll(collector, "hung")["known"]
    with ThreadPoolExecutor() as pool:
        for host in ("hung", "back"):
            pool.submit(poll, collector, host, known=known, wait=110)
        wait_for(waiting, "the polls")
        # A lone window of 10 s is overdue 25 s after its end.
        hung, back = Batch("hung", time.time() - 34.5), Batch("back", time.time() - 600)
        collector.upload(hung.add("f"), back.add("f"))
        wait_for(lambda: collector.json("/v1/hosts")["states"]["silent"] == 2, "silence")
        assert [host["host"] for host in launch(collector)["hosts"]] == ["back"]


def test_a_capture_that_failed_everywhere_frees_its_name_and_its_place(collector):
    collector.upload(alive("a"))
    for _ in range(34):
        capture = launch(collector, name="again", events="cycels")
        report(collector, "a", capture, "failed", reason="unknown event")
    assert show(collector, capture)["state"] == "failed"
    wait_for(
        lambda: all(offer.get("stop") for offer in poll(collector, "newcomer")["captures"]),
        "the capture to be offered no more",
    )
    seen = show(collector, capture)
    assert seen["state"] == "failed" and seen["stopped"]

    mended = launch(collector, name="again")
    collector.upload(Batch("a", time.time() + 1, capture="again").add("f"))
    assert show(collector, mended)["data"] and not show(collector, capture)["data"]


def test_a_capture_that_one_host_still_runs_goes_on(collector):
    collector.upload(alive("a"), alive("b"))
    capture = launch(collector, name="held")
    report(collector, "a", capture, "failed")
    assert collector.post("/v1/captures", {"name": "held"}).error(409)
    assert show(collector, capture)["stopped"] is None
    stopped = collector.request("DELETE", f"/v1/captures/{capture['id']}").ok().json()
    assert stopped["state"] == "stopped" and stopped["stopped"] < stopped["deadline"]


def test_links_open_the_first_event_that_has_samples(collector):
    collector.upload(alive("a"))
    capture = launch(collector, events="cycles,page-faults,cpu-clock")
    assert capture["data"] is None
    batch = Batch("a", time.time(), capture=capture["name"]).reading("cycles", flags=0)
    collector.upload(batch.add("f").add("g", event="page-faults"))
    report(collector, "a", capture, "done", event="cycles")
    for seen in (show(collector, capture), *collector.json("/v1/captures")["captures"]):
        assert seen["event"] == "page-faults" and "event=page-faults" in seen["profile"]
        assert seen["data"]["sampled"]


def test_the_list_is_paged(collector):
    made = [launch(collector)["id"] for _ in range(6)]
    first = collector.json("/v1/captures", limit=3)
    second = collector.json("/v1/captures", limit=3, before=first["next"])
    assert [capture["id"] for capture in first["captures"] + second["captures"]] == made[::-1]
    assert "next" not in second
    assert collector.get("/v1/captures", before="nothing").error(404)
