"""The collector as a program: its start and stop, ingest, limits, and a disk that fills."""

import json
import os
import random
import re
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
import zstandard
from harness import COLLECTOR, ROOT, simulator, wait_for
from harness.batches import PERIOD, Batch, encode, pb
from harness.marks import needs_command, needs_root


def total(collector, **query):
    return collector.json("/v1/profile", **query)["total"]


def bulky(start=None):
    """A batch of some 60 kB that does not compress."""
    batch = Batch(start=start)
    for _ in range(100):
        batch.add(["main", os.urandom(600).hex()])
    return batch


def run_collector(*flags, **options):
    command = [COLLECTOR, "--listen", "127.0.0.1:0", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_what_was_acknowledged_survives_a_restart_and_counts_once(collector, how):
    batch = Batch().add("main;work", 30)
    assert collector.upload(batch)["stored"] == 1
    assert collector.stop(how) == (-how if how == signal.SIGKILL else 0)
    collector.start()
    assert collector.upload(batch)["batches"] == [{"outcome": "duplicate"}]
    assert total(collector) == 30 * PERIOD


@needs_command("curl")
def test_a_recording_sent_with_curl_is_answered_with_a_link_that_works(collector, tmp_path):
    old = time.time() - 3 * 86400
    batches = [Batch(capture="run-1", start=old + 10 * n) for n in range(3)]
    path = tmp_path / "run.tally"
    path.write_bytes(b"".join(b.add("main", 2, event="faults:u").upload() for b in batches))
    curl = ["curl", "--silent", "--fail", "--noproxy", "*"]
    sent = subprocess.check_output(
        [*curl, "--data-binary", f"@{path}", f"{collector.url}/v1/batches"]
    )
    reply = json.loads(sent)
    assert (reply["stored"], reply["capture"]) == (3, "run-1")
    assert json.loads(subprocess.check_output([*curl, reply["profile"]]))["total"] == 6 * PERIOD


def test_an_agent_gets_a_receipt_for_each_batch_in_order(collector):
    good = Batch().add("main")
    batches = [good, Batch(start=1e9).add("main"), good, Batch(start=4e9).add("main")]
    body = b"".join(batch.upload() for batch in batches)
    reply = collector.request(
        "POST", "/v1/batches", body, headers={"Accept": "application/x-protobuf"}
    )
    answer = pb.UploadReply.FromString(reply.ok().body)
    outcomes = [pb.Outcome.Name(receipt.outcome) for receipt in answer.receipts]
    assert outcomes == [f"OUTCOME_{o}" for o in ("STORED", "REJECTED", "DUPLICATE", "REJECTED")]
    assert b"too old" in answer.receipts[1].reason
    assert b"ahead" in answer.receipts[3].reason
    assert abs(answer.collector_unix_ns / 1e9 - time.time()) < 600
    assert collector.metric('batches_total{outcome="rejected"}') == 2


@pytest.mark.parametrize(("ahead_s", "most_s"), [(3600, 0), (-3600, None), (-3600, -3500)])
def test_a_wrong_clock_shows_as_skew(collector, ahead_s, most_s):
    def send(clock):
        headers = {"Tally-Clock": clock}
        headers |= {} if most_s is None else {"Tally-Most-Skew": str(most_s * 10**9)}
        body = Batch().add("main", 500).upload()
        return collector.request("POST", "/v1/batches", body, headers=headers)

    assert "Tally-Clock" in send("noon").error(400)
    send(str(time.time_ns() + ahead_s * 10**9)).ok()
    assert "clock_skew" in [finding["code"] for finding in collector.json("/v1/audit")["findings"]]


@pytest.mark.parametrize("ahead_s", [7200, -7200])
def test_a_clock_that_files_a_host_outside_the_range_shows_too(collector, ahead_s):
    def clock_findings(**selection):
        findings = collector.json("/v1/audit", **selection)["findings"]
        return [(f["severity"], f["hosts"]) for f in findings if f["code"] == "clock_skew"]

    collector.upload(Batch("right", start=time.time() - 10).add("main", 500))
    wrong = Batch("wrong", start=time.time() + ahead_s - 10).add("main", 500)
    headers = {"Tally-Clock": str(time.time_ns() + ahead_s * 10**9)}
    collector.request("POST", "/v1/batches", wrong.upload(), headers=headers).ok()
    assert clock_findings() == [("warning", ["wrong"])]
    assert clock_findings(match="host=right") == clock_findings(to="-30m") == []
    assert collector.json("/v1/audit")["coverage"]["share"] == pytest.approx(0.5)


@pytest.mark.parametrize("good_batches", [1, 700])
def test_a_malformed_upload_changes_nothing(collector, good_batches):
    good = encode(*(Batch().add("main").message() for _ in range(good_batches)))
    inconsistent = Batch().add("main").reading(kept=2).upload()
    bomb = zstandard.compress(b"\x0a\x80\x80\x80\x40" + bytes(2**27))
    for tail, status in [(b"junk", 400), (good[:-3], 400), (inconsistent, 400), (bomb, 413)]:
        assert collector.post("/v1/batches", good + tail).error(status)
    assert "no batch" in collector.post("/v1/batches", b"").error(400)
    assert total(collector) == 0
    assert collector.metric("uploads_malformed_total") == 5
    assert collector.post("/v1/batches", good).ok().json()["stored"] == good_batches
    assert total(collector) == good_batches * PERIOD


def test_a_later_format_is_told_from_a_malformed_one(collector):
    message = Batch().add("main").message()
    message.version = 3
    assert "upgrade" in collector.post("/v1/batches", encode(message)).error(422)


def test_metrics_have_the_fleets_ledger(collector):
    collector.upload(Batch().add("main", 7).reading(lost=2, lost_weight=2 * PERIOD))
    assert collector.metric('samples_total{event="cpu-clock",state="kept"}') == 7
    assert collector.metric('samples_total{event="cpu-clock",state="lost"}') == 2
    assert collector.metric('ledger_total{event="cpu-clock",term="counted"}') == 9 * PERIOD
    assert collector.metric("store_bytes") > collector.metric("store_raw_bytes") > 0


@pytest.fixture
def recording(tmp_path):
    seed = Batch()
    for n in range(200):
        seed.add(f"main;f{n % 7};g{n % 11};h{n % 13}", 1 + n % 2, comm=f"app-{n % 3}")
    (tmp_path / "seed.tally").write_bytes(seed.upload())
    return tmp_path / "seed.tally"


def test_the_simulator_merges_whole_buckets_and_keeps_every_sample(collector, recording):
    start = int(time.time()) // 600 * 600 - 1200 - 70
    fleet = {"hosts": 2, "windows": 74, "samples": 10, "start": start, "merge": "10m"}
    sent = simulator.simulate(recording, collector.url, **fleet)
    assert sent["batches"] == 2 * len(["10s", "1m", "10m", "1m", "10s"])
    audit = collector.json("/v1/audit", from_=sent["from"], to=sent["to"])
    assert audit["events"][0]["samples"]["kept"] == sent["samples"] == 2 * 74 * 10


def test_a_live_simulator_keeps_to_the_clock(collector, recording):
    fleet = {"hosts": 2, "windows": 3, "window": "200ms", "samples": 3, "repeat": 2}
    started = time.monotonic()
    sent = simulator.simulate(recording, collector.url, live=True, **fleet)
    assert time.monotonic() - started >= 0.5
    assert sent["stored"] == 6
    assert total(collector, from_=sent["from"], to=sent["to"]) == sent["weight"]


def test_the_simulators_totals_come_back_across_kills(collector, recording, spawn):
    options = {"hosts": 20, "windows": 20, "samples": 100, "connections": 4}
    fleet = spawn(*simulator.command(recording, collector.url, **options), stdout=subprocess.PIPE)
    for _ in range(3):
        wait_for(
            lambda: (
                fleet.poll() is not None or collector.metric('batches_total{outcome="stored"}') > 50
            ),
            every=0.005,
        )
        collector.kill()
        collector.start()
    sent = json.loads(fleet.communicate(timeout=120)[0])
    assert fleet.returncode == 0
    assert total(collector, from_=sent["from"], to=sent["to"]) == sent["weight"]
    audit = collector.json("/v1/audit", from_=sent["from"], to=sent["to"])
    assert audit["events"][0]["samples"]["kept"] == 20 * 20 * 100


def test_cutting_a_large_tree_changes_no_functions_costs(collector):
    # Overloads are shown under one name, so each stack has that name twice or more.
    names = [f"_Z2f{letter}{kind}" for letter in "abcdefghijklmnopqrstuvwxyz" for kind in "ilc"]
    chance = random.Random(1)
    batch = Batch()
    for n in range(60_000):
        batch.add(chance.choices(names, k=5), 1 + n % 3, comm=f"app-{n % 2}")
    collector.upload(batch)

    def costs(**query):
        profile = collector.json("/v1/profile", limit=1000, **query)
        return profile["total"], {f["name"]: (f["self"], f["total"]) for f in profile["functions"]}

    assert costs() == costs(view="inverted")


def test_retention_gives_the_disk_back(start_collector):
    collector = start_collector("--retention", "1s")
    for _ in range(15):
        wait_for(lambda: collector.upload(bulky(time.time()))["stored"], "a batch to be in time")

    def used():
        return sum(path.stat().st_size for path in collector.data.iterdir())

    wait_for(lambda: used() < 300_000, "the files to shrink")
    assert total(collector) == 0


@needs_root
@needs_command("unshare")
def test_a_full_disk_pushes_back_answers_queries_and_recovers(start_collector, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f'mount -t tmpfs -o size=16M tmpfs {disk} && exec "$@"'
    token = tmp_path / "token"
    token.write_text("admin-token-for-tests")
    collector = start_collector(
        "--data",
        disk,
        "--token-file",
        token,
        prefix=["unshare", "--mount", "sh", "-c", mount, "sh"],
    )
    collector.upload(bulky())
    filler = Path(f"/proc/{collector.process.pid}/root{disk}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(32 << 20))

    refused = bulky()
    reply = collector.post("/v1/batches", refused.upload())
    assert "disk is full" in reply.error(503)
    assert int(reply.headers["Retry-After"]) > 0
    assert total(collector) == 100 * PERIOD
    filler.unlink()
    assert collector.upload(refused)["stored"] == 1
    assert total(collector) == 200 * PERIOD


def test_two_collectors_cannot_share_a_folder(collector):
    second = run_collector("--data", collector.data)
    assert second.returncode == 1
    assert "another collector is using it" in second.stderr
    token = collector.data / "admin-token"
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    assert token.read_text().strip() not in collector.log


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--retention", "0"], "--retention"),
        (["--max-size", "1K"], "--max-size"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
        (["--clickhouse-cluster", "big"], "--clickhouse URL"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, flags, complaint):
    done = run_collector("--data", tmp_path / "data", *flags)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("line", ["retention = 0", "listen = 7470", "[storage]"])
def test_a_bad_key_names_its_line(tmp_path, line):
    (tmp_path / "conf").write_text(f"# comment\n{line}\n")
    done = run_collector("--data", tmp_path / "data", "--config", tmp_path / "conf")
    assert (done.returncode, "conf:2: " in done.stderr) == (2, True)


def test_the_sample_config_has_every_flag_and_works_as_it_stands(start_collector):
    sample = ROOT / "collector" / "dist" / "collector.conf"
    usage = run_collector("--help").stdout.split("Examples")[0]
    flags = set(re.findall(r"^ +(?:-\w, )?--([a-z-]+)", usage, re.M))
    keys = set(re.findall(r"^#?([a-z-]+) = ", sample.read_text().split("#[")[0], re.M))
    assert len(keys) > 15
    assert flags - {"config", "help", "version", "migrate", "check", "open"} == keys
    assert start_collector("--config", sample).get("/healthz").ok()
