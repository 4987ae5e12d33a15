"""From an agent's window to the collector's store, once, whatever happens on the way."""

import json
import os
import shutil
import signal
import time

import pytest
import tally_pb2 as pb
from harness import wait_for
from harness.fleet import Disk, audit, hits_counted, hits_of, status, wait_for_hits
from harness.marks import needs_root
from harness.network import HANG_UP, Proxy
from harness.servers import Reply


@pytest.fixture
def proxy(collector):
    with Proxy(collector) as proxy:
        yield proxy


@pytest.fixture
def watch(start_agent, proxy, bursts, tmp_path):
    flags = bursts.flags(tmp_path / "agent.conf")
    return lambda *more, **options: start_agent(proxy.url, *flags, *more, **options)


def refusal(status, **headers):
    body = json.dumps({"error": {"code": "refused", "message": "as the test says"}})
    return Reply(status, headers | {"Tally-Version": "test"}, body.encode())


def for_uploads(reply):
    return lambda request: reply if request.is_upload else None


def wait_for_all(collector, bursts):
    wait_for(lambda: (hits_counted(collector) or 0) >= bursts.total, "every hit")
    assert hits_counted(collector) == bursts.total


def findings(collector):
    return {finding["code"] for finding in audit(collector)["findings"]}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_the_last_window(collector, watch, bursts, how):
    agent = watch("--flush", "10m")
    bursts.fire(123)
    assert agent.stop(how) == 0
    assert hits_counted(collector) == 123
    assert [host["state"] for host in collector.json("/v1/hosts")["hosts"]] == ["stopped"]
    assert not list((agent.state / "spool").iterdir())


def test_lost_replies_count_once(collector, proxy, watch, bursts):
    proxy.drop_replies = True
    agent = watch()
    bursts.fire(50)
    wait_for_all(collector, bursts)
    proxy.heal()
    wait_for(lambda: status(agent)["collector"]["duplicates"], "a repeated batch")
    agent.stop()
    assert hits_counted(collector) == 50


def test_the_spool_outlives_a_kill_and_lands_at_its_own_time(collector, proxy, watch, bursts):
    proxy.partition()
    agent = watch()
    first = status(agent)
    bursts.fire(70)
    wait_for_hits(agent, 70)
    assert "cannot reach" in wait_for(lambda: status(agent)["collector"]["problem"])
    agent.kill()
    boundary = int(time.time()) + 1
    time.sleep(max(0, boundary - time.time()))

    proxy.heal()
    second = status(agent.start())
    assert (second["agent"], second["boot_id"]) == (first["agent"], first["boot_id"])
    assert second["run"] != first["run"]
    wait_for_all(collector, bursts)
    assert hits_counted(collector, from_=boundary - 600, to=boundary) == 70
    assert collector.json("/v1/hosts")["count"] == 1


def test_overflow_keeps_the_ledger(collector, proxy, watch, bursts):
    proxy.partition()
    agent = watch("--spool-size", "64K")
    bursts.fire(40)
    wait_for_hits(agent, 40)
    windows = status(agent)["captures"][0]["windows"]
    wait_for(lambda: status(agent)["spool"]["stubbed"] >= windows, "the spool to overflow")
    proxy.heal()
    agent.stop()
    hits = hits_of(collector)
    assert hits["count"] == hits["ledger"]["dropped"] == 40
    assert audit(collector)["coverage"]["batches_missing"] == 0


def test_a_full_disk_does_not_stop_delivery(collector, watch, bursts, spawn, tmp_path):
    disk = Disk(spawn, tmp_path / "disk", "1m")
    agent = watch("--state", disk.path / "state", prefix=disk.prefix)

    def fails_to_write():
        disk.fill()
        return status(agent)["spool"]["write_failures"]

    wait_for(fails_to_write, "a write to fail")
    bursts.fire(30)
    wait_for_all(collector, bursts)
    assert "No space left on device" in agent.log


def test_retry_after_is_honoured(collector, proxy, watch, bursts):
    proxy.rule = for_uploads(refusal(429, **{"Retry-After": "1"}))
    watch()
    bursts.fire(5)
    wait_for(lambda: len(proxy.uploads) >= 2, "a second attempt")
    assert proxy.uploads[1].at - proxy.uploads[0].at >= 1


@pytest.mark.parametrize(
    "reply",
    [
        refusal(401),
        refusal(422),
        Reply(400, {}, b"<html>plain HTTP sent to an HTTPS port</html>"),
        Reply(200, {}, b""),
        Reply(400, {}, b'{"error": {"code": 400, "message": "a gateway\'s own JSON"}}'),
        Reply(413, {}, b'{"error": {"code": 413, "message": "a gateway\'s own JSON"}}'),
    ],
    ids=["token", "old-collector", "stranger", "no-receipts", "gateway-400", "gateway-413"],
)
def test_a_fault_that_can_be_mended_costs_nothing(collector, proxy, watch, bursts, reply):
    proxy.rule = for_uploads(reply)
    agent = watch()
    bursts.fire(9)
    wait_for_hits(agent, 9)
    wait_for(lambda: status(agent)["collector"]["failures"], "a failure")
    proxy.heal()
    agent.stop()
    assert hits_of(collector)["samples"]["kept"] == 9
    assert "batches_missing" not in findings(collector)


def test_a_batch_refused_as_a_body_leaves_its_ledger(collector, proxy, watch, bursts):
    def refuse_samples(request):
        spoiled = request.is_upload and any(b.readings[0].kept for b in request.batches)
        return refusal(413) if spoiled else None

    proxy.partition()
    agent = watch()
    bursts.fire(11)
    wait_for_hits(agent, 11)
    wait_for(lambda: status(agent)["spool"]["batches"] >= 3, "a backlog")
    proxy.rule = refuse_samples
    wait_for_all(collector, bursts)
    agent.stop()
    assert hits_of(collector)["ledger"]["dropped"] == 11
    assert any(not batch.stub for batch in proxy.acknowledged.values())
    assert "as the test says" in agent.log


@pytest.mark.parametrize("how", [403, 200, 502, "hang-up"])
def test_a_batch_that_a_filter_stops_holds_up_no_other(collector, proxy, watch, bursts, how):
    def stop_first(request):
        spoiled = request.is_upload and any(batch.window == 1 for batch in request.batches)
        page = HANG_UP if how == "hang-up" else Reply(how, {}, b"<html>blocked by policy</html>")
        return page if spoiled else None

    proxy.rule = stop_first
    agent = watch()
    wait_for(lambda: status(agent)["collector"]["failures"], "a refusal")
    bursts.fire(6)
    wait_for_all(collector, bursts)
    proxy.heal()
    agent.stop()
    assert "batches_missing" not in findings(collector)
    assert not list((agent.state / "spool").iterdir())


def test_a_batch_rejected_for_good_shows_as_missing(collector, proxy, watch, bursts):
    def reject_second(request):
        batches = request.batches if request.is_upload else []
        if not any(batch.window == 2 for batch in batches):
            return None
        outcomes = [pb.OUTCOME_REJECTED if b.window == 2 else pb.OUTCOME_RETRY for b in batches]
        receipts = [pb.Receipt(outcome=outcome) for outcome in outcomes]
        return Reply(200, {}, pb.UploadReply(receipts=receipts).SerializeToString())

    proxy.rule = reject_second
    agent = watch()
    wait_for(lambda: status(agent)["collector"]["rejected"] == 2, "the batch and its stub to go")
    bursts.fire(8)
    wait_for_all(collector, bursts)
    agent.stop()
    assert audit(collector)["coverage"]["batches_missing"] == 1


def test_a_wrong_clock_shows(collector, proxy, watch, bursts):
    def five_minutes_fast(request):
        clock = int(request.headers["Tally-Clock"])
        assert abs(clock - time.time_ns()) < 60e9
        request.headers.replace_header("Tally-Clock", str(clock + 300 * 10**9))

    proxy.rule = five_minutes_fast
    agent = watch()
    bursts.fire(3)
    agent.stop()
    assert "clock_skew" in findings(collector)


def test_an_upload_that_was_held_up_is_not_a_wrong_clock(collector, proxy, watch, bursts):
    def sent_a_minute_ago(request):
        clock = int(request.headers["Tally-Clock"])
        request.headers.replace_header("Tally-Clock", str(clock - 60 * 10**9))

    agent = watch()
    wait_for(lambda: status(agent)["collector"]["stored"], "a first upload")
    proxy.rule = sent_a_minute_ago
    bursts.fire(3)
    agent.stop()
    assert hits_counted(collector) == 3
    assert "clock_skew" not in findings(collector)


def test_namesakes_are_told_apart(collector, watch, bursts):
    twins = [watch("--host", "twin") for _ in range(2)]
    ids = {status(twin)["agent"] for twin in twins}
    bursts.fire(6)
    for twin in twins:
        twin.stop()
    hosts = collector.json("/v1/hosts")["hosts"]
    assert {host["id"] for host in hosts} == ids and len(ids) == 2
    assert all(host["namesake"] for host in hosts)
    assert [hits_counted(collector, match=f"agent={each}") for each in ids] == [6, 6]


@needs_root
@pytest.mark.skipif(not os.path.exists("/etc/machine-id"), reason="needs /etc/machine-id")
def test_a_host_cloned_with_its_state_is_another_host(watch, spawn, tmp_path):
    original = watch()
    known_as = status(original)["agent"]
    original.stop()
    shutil.copytree(original.state, tmp_path / "copy")
    disk = Disk(spawn, tmp_path / "disk", "1m")
    script = 'echo 0123abcd > "$0" && mount --bind "$0" /etc/machine-id && exec "$@"'
    prefix = [*disk.prefix, "sh", "-c", script, disk.path / "machine-id"]
    clone = watch("--state", tmp_path / "copy", prefix=prefix)
    assert status(clone)["agent"] != known_as == status(original.start())["agent"]


def test_neither_proxy_variables_nor_redirects_divert_it(collector, proxy, watch):
    with Proxy(collector) as elsewhere:
        proxy.rule = lambda request: Reply(307, {"Location": elsewhere.url + request.path}, b"")
        agent = watch(env=os.environ | {"http_proxy": elsewhere.url, "no_proxy": ""})
        problem = wait_for(lambda: status(agent)["collector"]["problem"], "a failure")
        assert "redirects are not followed" in problem
        assert not elsewhere.requests
