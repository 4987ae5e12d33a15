"""One client never starves the rest, and a fault is reported without a flood."""

import http.client
import os
import re
import select
import signal
import socket
import time

from harness import COLLECTOR, wait_for
from harness.batches import Batch, encode
from harness.fleet import Bursts, hits_counted
from harness.marks import needs_root


def connect(server):
    host, port = server.listen.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def keep_connection(server):
    """A connection that has shown a token, and stays open."""
    connection = http.client.HTTPConnection(server.listen, timeout=60)
    assert ask(connection, server.token) == 200
    return connection


def ask(connection, token):
    connection.request("GET", "/v1/hosts", headers={"Authorization": f"Bearer {token}"})
    reply = connection.getresponse()
    reply.read()
    return reply.status


def backlog(host, batches, **fields):
    return encode(*(Batch(host, **fields).add("main").message() for _ in range(batches)))


def test_a_runaway_host_is_pushed_back_and_no_other(start_collector):
    """A batch counts as 4 KiB, so the minute that a host may run ahead is 60 batches."""
    collector = start_collector("--max-host-rate", "4K")
    assert collector.post("/v1/batches", backlog("runaway", 30)).ok().json()["stored"] == 30
    assert collector.post("/v1/batches", backlog("runaway", 300)).ok().json()["stored"] == 300
    refused = collector.post("/v1/batches", backlog("calm", 1) + backlog("runaway", 1))
    assert "host 'runaway' sends faster" in refused.error(429)
    assert 2 < int(refused.headers["Retry-After"]) <= 61
    assert collector.upload(Batch("calm").add("main"))["stored"] == 1
    assert collector.upload(Batch("runaway", agent="a namesake").add("main"))["stored"] == 1
    assert collector.metric('batches_total{outcome="stored"}') == 332
    assert collector.metric("uploads_rate_limited_total") == 1
    assert collector.metric("uploads_pushed_back_total") == 0
    assert "host 'runaway' sends faster" in collector.log


def test_new_ids_do_not_get_a_host_token_past_the_limit(start_collector):
    collector = start_collector("--max-host-rate", "4K")
    token = collector.post("/v1/tokens", {"match": "host=web"}).ok().json()["token"]
    bodies = [backlog("web", 200, agent=agent) for agent in "ab"]
    replies = [collector.request("POST", "/v1/batches", body, token=token) for body in bodies]
    assert [reply.status for reply in replies] == [200, 429]


def test_a_day_of_backlog_is_within_the_usual_limit(collector):
    message = Batch("web").add("main").message()
    for part in range(4):
        body = b""
        for window in range(2160):
            message.sequence = message.window = part * 2160 + window + 1
            body += encode(message)
        assert collector.post("/v1/batches", body).ok().json()["stored"] == 2160


@needs_root
def test_an_agent_that_is_pushed_back_loses_nothing(start_collector, start_agent, spawn, tmp_path):
    collector, bursts = start_collector("--max-host-rate", "64K"), Bursts(spawn)
    token = tmp_path / "token"
    token.write_text(collector.post("/v1/tokens", {"match": "host=web"}).ok().json()["token"])
    flags = [*bursts.flags(tmp_path / "conf"), "--host", "web", "--collector-token-file", token]
    agent = start_agent(collector.url, *flags)

    def pushed_back():
        bursts.fire(7)
        collector.request("POST", "/v1/batches", backlog("web", 40), token=token.read_text())
        return "sends faster than one host may" in agent.log

    wait_for(pushed_back, "the agent to be pushed back", every=0)
    bursts.fire(7)
    wait_for(lambda: hits_counted(collector) == bursts.total, "every hit")


def test_connections_without_a_token_give_way(start_collector):
    collector = start_collector("--max-connections", "8")
    agents = [keep_connection(collector) for _ in range(4)]
    idle = [connect(collector) for _ in range(400)]
    wrong = http.client.HTTPConnection(collector.listen, timeout=60)
    wrong.request("GET", "/healthz")
    assert wrong.getresponse().status == 200
    agents += [keep_connection(collector) for _ in range(3)]
    assert [ask(agent, collector.token) for agent in agents] == [200] * 7
    assert collector.metric("http_displaced_total") >= 360
    assert select.select([idle[0]], [], [], 60)[0] and idle[0].recv(1) == b""


def test_once_all_connections_have_a_token_it_says_so_and_recovers(start_collector):
    collector = start_collector("--max-connections", "8")
    agents = [keep_connection(collector) for _ in range(8)]
    refused = collector.get("/v1/hosts")
    assert "limit of 8 connections" in refused.error(503)
    assert refused.headers["Retry-After"]
    assert [ask(agent, collector.token) for agent in agents] == [200] * 8
    agents[0].close()
    wait_for(lambda: collector.get("/v1/hosts").status == 200, "a free connection")


def test_large_bodies_that_stall_leave_room_for_small_ones(collector):
    size = 64 << 20
    head = f"POST /v1/batches HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
    stalled = [connect(collector) for _ in range(4)]
    for client in stalled:
        client.sendall(head.encode() + bytes(size - 1))
    noise = [os.urandom(1000).hex() for _ in range(100)]
    assert collector.upload(Batch().add(noise))["stored"] == 1


def test_the_metrics_name_the_first_silent_hosts(collector):
    long_ago = time.time() - 1800
    collector.upload(Batch("live", start=time.time() - 10).add("main"))
    collector.upload(Batch("stopped", start=long_ago, last=True).add("main"))
    collector.upload(*(Batch(f"web-{n:03}", start=long_ago).add("main") for n in range(130)))
    page = collector.get("/metrics").text
    silent = dict(re.findall(r'^tally_collector_silent_hosts{host="(.*)"} (\d+)', page, re.M))
    assert silent == {f"web-{n:03}": "1" for n in range(100)} | {"[other]": "30"}


def test_silent_hosts_that_are_shown_alike_are_one_series(collector):
    names = ["twin", "twin", b"\xff", r"\xff", "[other]"]
    batches = [Batch(name, time.time() - 1800, agent=str(n)) for n, name in enumerate(names)]
    collector.upload(*(batch.add("main") for batch in batches))
    page = collector.get("/metrics").text
    silent = re.findall(r'^tally_collector_silent_hosts{host="(.*)"} (\d+)', page, re.M)
    assert sorted(silent) == [("[other]", "1"), (r"\\xff", "2"), ("twin", "2")]


def test_sighup_during_the_start_is_a_reload(spawn, tmp_path):
    """The config is a pipe, which holds the collector at the first step of its start."""
    config, log = tmp_path / "config", tmp_path / "log"
    os.mkfifo(config)
    flags = ["--config", config, "--data", tmp_path / "data", "--listen", "127.0.0.1:0"]
    process = spawn(COLLECTOR, *flags, stderr=log.open("w"))
    with config.open("w"):
        process.send_signal(signal.SIGHUP)
    wait_for(lambda: "are read again" in log.read_text() or process.poll(), "the reload")
    assert process.poll() is None
