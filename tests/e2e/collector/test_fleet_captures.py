"""One request to the collector, and a capture on many hosts."""

import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness import wait_for, workloads
from harness.batches import Batch, identifier
from harness.fleet import Bursts, reload, status
from harness.network import HANG_UP, Proxy


def waiting(collector):
    metrics = collector.get("/metrics").text
    return int(re.search(r"^tally_collector_waiting_agents (\d+)", metrics, re.M)[1])


@pytest.fixture
def bursts(spawn, request, monkeypatch):
    """Its parameter, if any, is the name of its service."""
    if hasattr(request, "param"):
        monkeypatch.setenv("OTEL_SERVICE_NAME", request.param)
    return Bursts(spawn)


@pytest.fixture
def join(collector, start_agent, bursts):
    """Starts an agent, and returns once the collector knows of it."""

    def start(host, *flags):
        before = waiting(collector)
        target = ["--pid", bursts.process.pid, "--flush", "200ms", "--cpu-budget", "100"]
        agent = start_agent(collector.url, "--host", host, *target, *flags)
        wait_for(lambda: waiting(collector) > before, "the agent's poll")
        return agent

    return start


def launch(collector, **request):
    reply = collector.post("/v1/captures", request).ok()
    assert (reply.status, reply.headers["Location"]) == (201, f"/v1/captures/{reply.json()['id']}")
    return reply.json()


def hit_request(bursts, **more):
    return {"events": bursts.event, "period": 1, "pid": bursts.process.pid, "duration": "5m"} | more


def wait_for_hosts(collector, capture, **states):
    def reached():
        now = collector.json(f"/v1/captures/{capture['id']}")
        return {host["host"]: host["state"] for host in now["hosts"]} == states and now

    return wait_for(reached, f"hosts to be {states}")


def reasons(capture):
    return {host["host"]: host["reason"] for host in capture["hosts"]}


def follow(collector, link):
    link = urlsplit(link)
    return collector.request("GET", f"{link.path}?{link.query}").ok().json()


def test_runs_on_matching_hosts_through_a_collector_restart(collector, join, bursts):
    join("a", "--label", "role=web")
    join("b", "--label", "role=web")
    other = join("c", "--label", "role=db")
    capture = launch(collector, **hit_request(bursts, match="role=web"))
    wait_for_hosts(collector, capture, a="running", b="running")
    bursts.fire(20)
    collector.kill()
    bursts.fire(5)
    collector.start()

    assert collector.request("DELETE", f"/v1/captures/{capture['id']}").ok().json()
    done = wait_for_hosts(collector, capture, a="done", b="done")
    assert (done["state"], done["counts"]["done"]) == ("stopped", 2)
    assert follow(collector, done["profile"])["total"] == 2 * 25
    assert [c["name"] for c in other.json("/v1/captures")["captures"]] == ["default"]
    assert [c["id"] for c in collector.json("/v1/captures")["captures"]] == [capture["id"]]


def test_ends_by_itself_and_leaves_the_always_on_totals_alone(collector, start_agent, spawn):
    busy = spawn(workloads.build("split.c"), 60)
    agent = start_agent(collector.url, "--host", "a", "-p", busy.pid, "--cpu-budget", "100")
    wait_for(lambda: waiting(collector), "the agent's poll")

    def run_briefly():
        """On a loaded machine the agent may miss so near a deadline."""
        path = "/v1/captures/" + launch(collector, pid=busy.pid, frequency=999, duration=0.5)["id"]
        wait_for(lambda: collector.json(path)["state"] != "running", "its end")
        ended = collector.json(path)
        return ended["state"] == "done" and follow(collector, ended["profile"])["samples"] and ended

    capture = wait_for(run_briefly, "a capture with samples")
    busy.kill()
    wait_for(lambda: status(agent)["captures"][0]["state"] == "done", "the last window")
    own = agent.json("/v1/captures/default")["audit"]["events"][0]
    agent.stop()

    assert collector.json("/v1/profile", event=own["event"])["samples"] == own["samples"]["kept"]
    for name in ("default", capture["name"]):
        assert name in collector.post("/v1/captures", {"name": name}).error(409)
    collector.upload(Batch(capture="faults").add("f"))
    assert "add to" in collector.post("/v1/captures", {"name": "faults"}).error(409)


def test_match_can_also_filter_samples(collector, join, bursts):
    join("a")
    capture = launch(collector, **hit_request(bursts, match="host=a,comm=wanted"))
    wait_for_hosts(collector, capture, a="running")
    bursts.fire(7, "wanted")
    bursts.fire(4, "other")
    collector.request("DELETE", f"/v1/captures/{capture['id']}").ok()
    done = wait_for_hosts(collector, capture, a="done")
    assert follow(collector, done["profile"])["total"] == 7


def test_a_match_that_the_agent_cannot_read_is_refused(collector, start_agent, bursts):
    """An older collector offers such patterns. To ignore one would sample every process."""

    def with_look_ahead(request):
        reply = proxy.forward(request)
        if reply is not HANG_UP:
            reply.body = reply.body.replace(b"comm=~wanted", b"comm=~(?!db).*")
        return reply

    with Proxy(collector) as proxy:
        proxy.rule = with_look_ahead
        start_agent(proxy.url, "--host", "a", "--default-capture=off")
        wait_for(lambda: waiting(collector), "the agent's poll")
        capture = launch(collector, **hit_request(bursts, match="comm=~wanted"))
        assert "look-ahead" in reasons(wait_for_hosts(collector, capture, a="failed"))["a"]


def test_a_host_is_done_only_once_its_result_is_stored(collector, start_agent, bursts):
    def polls():
        return sum(request.method == "GET" for request in proxy.requests)

    with Proxy(collector) as proxy:
        proxy.rule = lambda request: HANG_UP if request.is_upload else None
        agent = start_agent(proxy.url, "--host", "a", "--default-capture=off")
        capture = launch(collector, **hit_request(bursts))
        wait_for_hosts(collector, capture, a="running")
        bursts.fire(9)
        collector.request("DELETE", f"/v1/captures/{capture['id']}").ok()
        wait_for(lambda: status(agent)["collector"]["failures"], "an upload to fail")
        before = polls()
        wait_for(lambda: polls() > before, "its next poll")
        assert collector.json(f"/v1/captures/{capture['id']}")["counts"]["running"] == 1
        proxy.heal()
        done = wait_for_hosts(collector, capture, a="done")
        assert follow(collector, done["profile"])["total"] == 9


def test_later_batches_do_not_keep_a_host_from_being_done(collector, start_agent, bursts):
    def slower_than_the_windows(request):
        time.sleep(0.3 * request.is_upload)

    with Proxy(collector) as proxy:
        proxy.rule = slower_than_the_windows
        start_agent(proxy.url, "--host", "a", "-p", bursts.process.pid, "--flush", "100ms")
        capture = launch(collector, **hit_request(bursts))
        wait_for_hosts(collector, capture, a="running")
        collector.request("DELETE", f"/v1/captures/{capture['id']}").ok()
        wait_for_hosts(collector, capture, a="done")


def test_each_agent_has_the_last_word(collector, join, bursts):
    join("off", "--remote-control=off")
    join("slow", "--max-rate", "50")
    join("brief", "--max-duration", "1s")
    join("fine")
    capture = launch(collector, pid=bursts.process.pid, frequency=99, duration="1m")
    seen = wait_for_hosts(
        collector, capture, off="failed", slow="failed", brief="failed", fine="running"
    )
    assert seen["state"] == "running"
    assert "remote control is off" in reasons(seen)["off"]
    assert "max-rate of 50" in reasons(seen)["slow"]
    assert "max-duration of 1s" in reasons(seen)["brief"]

    mistyped = launch(collector, events="page-fault", match="host=fine")
    seen = wait_for_hosts(collector, mistyped, fine="failed")
    assert seen["state"] == "failed" and "page-faults" in reasons(seen)["fine"]


def test_a_restarted_agent_does_not_run_it_again(collector, join, bursts):
    killed, stopped = join("killed"), join("stopped")
    capture = launch(collector, **hit_request(bursts))
    wait_for_hosts(collector, capture, killed="running", stopped="running")
    stopped.stop()
    killed.kill()
    killed.start()
    seen = wait_for_hosts(collector, capture, killed="failed", stopped="failed")
    assert "restarted" in reasons(seen)["killed"] and "was stopped" in reasons(seen)["stopped"]
    assert status(killed)["on_demand_captures"] == 0


def test_a_host_that_has_just_stopped_or_changed_its_labels_is_not_drawn(collector, join, tmp_path):
    config = tmp_path / "agent.conf"
    config.write_text("label = role=web\n")
    moved, stopped = join("moved", "--config", config), join("stopped", "--label", "role=web")
    join("stays", "--label", "role=web")
    stopped.stop()
    config.write_text("label = role=db\n")
    assert reload(moved)
    wait_for(lambda: "db" in collector.get("/v1/labels", label="role").text, "the new label")
    wait_for(lambda: waiting(collector) == 2, "the old polls to go", seconds=30)
    capture = launch(collector, match="role=web", mode="count")
    assert [host["host"] for host in capture["hosts"]] == ["stays"]


def poll(collector, host, **more):
    agent = identifier(host).hex()
    return collector.json("/v1/commands", agent=agent, run=agent, host=host, **more)


def test_a_fraction_of_the_live_hosts(collector):
    names = [f"host-{n}" for n in range(20)]
    collector.upload(*(Batch(name, time.time() - 10).add("f") for name in names))
    collector.upload(Batch("gone", time.time() - 10, last=True).add("f"))
    capture = launch(collector, fraction=0.25, duration="5m")
    drawn = {host["host"] for host in capture["hosts"]}
    assert capture["counts"] == {"pending": 5, "running": 0, "done": 0, "failed": 0}
    assert {name for name in names if poll(collector, name)["captures"]} == drawn


def test_hosts_that_never_answer_fail_and_late_reports_still_count(collector):
    collector.upload(*(Batch(name, time.time() - 10).add("f") for name in ("mute", "late")))
    capture = launch(collector, duration="10ms")
    seen = wait_for_hosts(collector, capture, mute="failed", late="failed")
    assert "did not ask" in reasons(seen)["mute"]
    assert poll(collector, "mute")["captures"] == []

    for state in ("done", "running", "done"):
        report = {"agent": identifier("late").hex(), "host": "late"}
        collector.post("/v1/commands", report | {"captures": [capture | {"state": state}]}).ok()
    assert wait_for_hosts(collector, capture, mute="failed", late="done")["state"] == "done"


def test_a_poll_waits_until_there_is_news(collector):
    known = poll(collector, "a")["known"]
    assert poll(collector, "a", known=known, wait="100ms") == {"known": known, "captures": []}
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(poll, collector, "a", known=known, wait=110)
        wait_for(lambda: waiting(collector), "the poll")
        launch(collector, match="host=b", duration="5m")
        mine = launch(collector, match="host=a", duration="5m")
        assert [offer["id"] for offer in answer.result(60)["captures"]] == [mine["id"]]


def test_waiting_polls_take_no_threads(collector):
    known = poll(collector, "a")["known"]
    host, port = collector.listen.split(":")
    sockets = []
    try:
        for n in range(500):
            query = f"agent={n:032x}&run={n:032x}&host=h{n}&known={known}&wait=110"
            sockets.append(socket.create_connection((host, port), timeout=60))
            sockets[-1].sendall(f"GET /v1/commands?{query} HTTP/1.0\r\n\r\n".encode())
            if n % 100 == 99:
                wait_for(lambda: waiting(collector) == len(sockets), "the polls")
        with open(f"/proc/{collector.process.pid}/status") as lines:
            assert int(next(x for x in lines if x.startswith("Threads")).split()[1]) < 40
        capture = launch(collector, duration="5m")
        assert capture["counts"]["pending"] == 500
        for each in sockets:
            with each.makefile("rb") as reply:
                body = reply.read().split(b"\r\n\r\n", 1)[1]
            assert json.loads(body)["captures"][0]["id"] == capture["id"]
    finally:
        for each in sockets:
            each.close()


def test_refuses_bad_requests(collector):
    for request, message in [
        ({"fraction": 0}, "fraction"),
        ({"fraction": "half"}, "fraction"),
        ({"fraction": "nan"}, "fraction"),
        ({"hosts": "a"}, "match and fraction choose"),
        ({"match": "host=~("}, "selector"),
        ({"duration": "forever"}, "duration"),
        ({"match": "comm=a", "mode": "count"}, "filters samples"),
    ]:
        assert message in collector.post("/v1/captures", request).error(400)
    assert collector.request("POST", "/v1/captures", {}, token="").error(401)
    assert collector.get("/v1/captures/fleet").error(404)
    assert collector.get("/v1/commands", agent="x").error(400)
    assert collector.json("/v1/captures") == {"captures": []}
    nobody = launch(collector, Match="host=nobody", fraction="0.5", name="taken")
    assert "no live host" in nobody["note"] and nobody["request"]["fraction"] == 0.5
    assert nobody["id"] in collector.post("/v1/captures", {"name": "taken"}).error(409)
    assert collector.get("/v1/captures/fleet").error(404)


def test_hosts_that_share_an_agent_id_are_drawn_and_listed_apart(collector):
    names = ["web-1", "web-2", "web-3"]
    clone = {"agent": "a" * 32, "run": "b" * 32}

    def poll(host, **more):
        return collector.json("/v1/commands", host=host, **clone, **more)

    with ThreadPoolExecutor(3) as pool:
        known = poll("web-1")["known"]
        polls = [pool.submit(poll, name, known=known, wait=2) for name in names]
        wait_for(lambda: waiting(collector) == 3, "the polls")
        capture = launch(collector, fraction=0.3)
        offered = [name for name in names if poll(name)["captures"]]
        assert [host["host"] for host in capture["hosts"]] == offered and len(offered) == 1
        assert all(each.result() for each in polls)

    for name, state in zip(names, ["done", "running", "failed"], strict=True):
        report = {"agent": clone["agent"], "captures": [{"id": capture["id"], "state": state}]}
        collector.post("/v1/commands", report | {"host": name}).ok()
    wait_for_hosts(collector, capture, **{"web-1": "done", "web-2": "running", "web-3": "failed"})


def test_each_agent_says_which_terms_are_about_its_samples(collector):
    def poll(host, sample_labels, **more):
        params = {"agent": identifier(host).hex(), "run": "cd" * 16, "host": host, "wait": "0"}
        headers = {"Tally-Sample-Labels": sample_labels} if sample_labels else {}
        return collector.request("GET", "/v1/commands", params=params | more, headers=headers)

    def offered(*arguments, **more):
        return [offer["match"] for offer in poll(*arguments, **more).ok().json()["captures"]]

    launch(collector, match="host=~[ab],tenant=x", duration="5m")
    assert offered("a", "comm, tenant") == ["host=~[ab],tenant=x"]
    assert offered("b", None, label="tenant=x") == ["host=~[ab],tenant=x"]
    assert offered("a", "comm") == offered("a", None) == offered("c", "tenant") == []
    for names in ["host", "agent", "a b", "a,,b", "role", ",".join(f"n{i}" for i in range(40))]:
        assert "Tally-Sample-Labels" in poll("c", names, label="role=web").error(400)

    known = poll("d", "tenant").json()["known"]
    with ThreadPoolExecutor() as pool:
        waits = pool.submit(offered, "d", "tenant", known=known, wait="60")
        wait_for(lambda: waiting(collector) == 1, "the poll")
        counting = collector.post("/v1/captures", {"match": "tenant=y", "mode": "count"})
        assert "filters samples" in counting.error(400)
        assert [host["host"] for host in launch(collector, match="tenant=y")["hosts"]] == ["d"]
        assert waits.result() == ["tenant=y"]


@pytest.mark.parametrize("bursts", ["bursts"], indirect=True)
def test_a_label_of_samples_on_one_host_may_be_anothers_own(collector, join, bursts):
    join("sampled")
    join("named", "--label", "service_name=wanted")
    join("other", "--label", "service_name=other")
    for service in ["wanted", "bursts"]:
        capture = launch(collector, **hit_request(bursts, match=f"service_name={service}"))
        hosts = ["sampled", "named"] if service == "wanted" else ["sampled"]
        wait_for_hosts(collector, capture, **dict.fromkeys(hosts, "running"))
        bursts.fire(7)
        collector.request("DELETE", f"/v1/captures/{capture['id']}").ok()
        done = wait_for_hosts(collector, capture, **dict.fromkeys(hosts, "done"))
        assert follow(collector, done["profile"])["total"] == 7, "one host keeps the hits"
