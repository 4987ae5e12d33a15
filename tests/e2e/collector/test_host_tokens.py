"""/v1/tokens: a token that acts only as the hosts that it names."""

import pytest
from harness import wait_for
from harness.batches import Batch, identifier
from harness.clickhouse import PROGRAM, Cluster, new_database


def make(collector, match):
    reply = collector.post("/v1/tokens", {"match": match})
    assert reply.status == 201, reply.text
    return reply.json()


def send(collector, token, *batches):
    body = b"".join(batch.add("main").upload() for batch in batches)
    return collector.request("POST", "/v1/batches", body, token=token["token"])


def samples(collector, host):
    folded = collector.get("/v1/profile", format="folded", value="samples", match=f"host={host}")
    return sum(int(line.split()[-1]) for line in folded.ok().text.splitlines())


def poll(collector, token, host, agent=None, **more):
    ids = {"agent": identifier(agent or host).hex(), "run": identifier(agent or host).hex()}
    params = ids | {"host": host, "wait": "0"} | more
    return collector.request("GET", "/v1/commands", params=params, token=token["token"])


def report(collector, token, host, capture, state, agent=None):
    body = {"agent": identifier(agent or host).hex(), "host": host}
    body["captures"] = [{"id": capture, "state": state}]
    return collector.request("POST", "/v1/commands", body, token=token["token"])


def test_it_uploads_and_imports_only_as_its_hosts(collector):
    web = make(collector, "host=~web-.*,zone!=b")
    assert send(collector, web, Batch("web-1"), Batch("web-2")).ok().json()["stored"] == 2
    assert "not for host 'db-1'" in send(collector, web, Batch("web-1"), Batch("db-1")).error(403)
    assert "zone='b'" in send(collector, web, Batch("web-1", labels={"zone": "b"})).error(403)
    pinned = make(collector, "host=web-1,comm!=secret")
    assert "label of samples" in send(collector, pinned, Batch("web-1")).error(403)
    many = [Batch("web-1") for _ in range(300)]
    send(collector, web, *many, Batch("db-1")).error(403)
    assert (samples(collector, "web-1"), samples(collector, "db-1")) == (1, 0)

    def imports(**params):
        params |= {"format": "folded"}
        return collector.request("POST", "/v1/import", b"a 1\n", params, token=web["token"]).status

    assert (imports(host="web-1"), imports(host="db-1"), imports()) == (200, 403, 403)
    for method, path in [("GET", "/v1/profile"), ("GET", "/v1/tokens"), ("POST", "/v1/captures")]:
        collector.request(method, path, token=web["token"]).error(403)


def test_it_cannot_use_another_hosts_ids(collector):
    collector.upload(Batch("db-1", sequence=1).add("main"))
    collector.upload(Batch("db-1", sequence=2, window=2, stub=True).reading(count=1))
    web = make(collector, "host=web-1")
    for stolen in [{"run": "db-1"}, {"agent": "db-1", "run": "own"}, {"agent": "db-1"}]:
        for sequence in [2, 3]:
            refused = send(collector, web, Batch("web-1", sequence=sequence, **stolen))
            assert "belongs to a host outside" in refused.error(403)
    assert collector.upload(Batch("db-1", sequence=3, window=3).add("main"))["stored"] == 1
    assert [host["host"] for host in collector.json("/v1/hosts")["hosts"]] == ["db-1"]

    # A host that was renamed keeps its agent id, with a token for both names.
    renamed = make(collector, "host=~db-[12]")
    send(collector, renamed, Batch("db-2", agent="db-1", run="next")).ok()


@pytest.mark.long
def test_made_up_agents_cannot_take_every_source(collector):
    web = make(collector, "host=web-1")
    send(collector, web, *(Batch("web-1", agent=f"made-up-{i}") for i in range(10_000))).ok()
    assert send(collector, web, Batch("web-1", agent="more")).ok().json()["stored"] == 1
    assert samples(collector, "web-1") == 9001


def test_it_polls_and_reports_only_as_its_hosts(collector):
    # With windows this long, both hosts are still live.
    collector.upload(*(Batch(host, seconds=60).add("main") for host in ("db-1", "web-1")))
    web = make(collector, "host=web-1")
    secret = collector.post("/v1/captures", {"match": "host=db-1"}).ok().json()["id"]
    poll(collector, web, "db-1").error(403)
    assert poll(collector, web, "web-1", agent="db-1").ok().json()["captures"] == []

    everywhere = collector.post("/v1/captures", {}).ok().json()["id"]
    report(collector, web, "db-1", secret, "done").error(403)
    report(collector, web, "web-1", everywhere, "failed", agent="db-1").ok()
    report(collector, web, "web-1", everywhere, "running").ok()
    hosts = collector.json(f"/v1/captures/{everywhere}")["hosts"]
    states = {(host["host"], host["agent"]): host["state"] for host in hosts}
    assert states["db-1", identifier("db-1").hex()] == "pending"
    assert states["web-1", identifier("web-1").hex()] == "running"


def test_only_its_hash_is_kept_and_it_can_be_revoked(collector):
    kept, revoked = make(collector, "host=a"), make(collector, "host=b")
    send(collector, revoked, Batch("b")).ok()
    collector.request("DELETE", f"/v1/tokens/{revoked['id']}").ok()
    collector.request("DELETE", f"/v1/tokens/{revoked['id']}").error(404)
    for _ in ["before a restart", "after it"]:
        assert "revoked" in send(collector, revoked, Batch("b")).error(401)
        send(collector, kept, Batch("a")).ok()
        listed = collector.json("/v1/tokens")["tokens"]
        assert listed == [{key: kept[key] for key in ["id", "match", "created"]}]
        collector.stop()
        collector.start()
    stored = b"".join(path.read_bytes() for path in collector.data.rglob("*") if path.is_file())
    assert b"host=a" in stored
    assert kept["token"][-32:].encode() not in stored + collector.log.encode()


def test_a_scope_that_would_confine_nobody_is_refused(collector):
    for body in [{}, {"match": ""}, {"match": "role=web"}, {"match": 1}, {"match": "host=~("}]:
        collector.post("/v1/tokens", body).error(400)
    assert "hosts" in collector.post("/v1/tokens", {"match": "host=a", "hosts": "b"}).error(400)
    assert collector.json("/v1/tokens") == {"tokens": []}


@pytest.mark.slow
@pytest.mark.skipif(not PROGRAM, reason="needs clickhouse-server")
def test_collectors_that_share_clickhouse_share_tokens(start_collector, tmp_path):
    with Cluster(tmp_path) as cluster:
        flags = cluster.start().flags(new_database())
        one, other = start_collector(*flags), start_collector(*flags)
        one.upload(Batch("db-1").add("main"))
        web = make(one, "host=web-1")
        wait_for(lambda: send(other, web, Batch("web-1")).status == 200, "the token", seconds=30)
        send(other, web, Batch("db-1")).error(403)
        send(other, web, Batch("web-1", run="db-1")).error(403)
        other.request("DELETE", f"/v1/tokens/{web['id']}").ok()
        wait_for(lambda: send(one, web, Batch("web-1")).status == 401, "its end", seconds=30)
