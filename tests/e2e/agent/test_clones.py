"""Machines that were cloned with the agent's state folder are as many hosts as there are."""

import hashlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import AGENT, wait_for
from harness.batches import Batch
from harness.fleet import hits_counted, status, wait_for_hits
from harness.marks import needs_root
from harness.network import Proxy
from harness.servers import Server

NAMES = ["web-1", "web-2", "web-3"]


@pytest.fixture
def watch(start_agent, collector, bursts, tmp_path):
    flags = bursts.flags(tmp_path / "agent.conf")
    return lambda *more, url=collector.url, **options: start_agent(url, *flags, *more, **options)


def hosts(collector):
    return collector.json("/v1/hosts", capture="hits")["hosts"]


def states(collector):
    return {host["host"]: host["state"] for host in hosts(collector)}


def copy_of(state, name):
    return shutil.copytree(state, state.parent / name)


def released_state(folder):
    """A state folder as the first release left it, and the id that it gave."""
    seed, machine = "0123456789abcdef" * 2, Path("/etc/machine-id")
    folder.mkdir()
    (folder / "agent-id").write_text(seed + "\n")
    text = f"tally/{machine.read_text().strip() if machine.exists() else ''}/{seed}"
    return folder, hashlib.sha256(text.encode()).hexdigest()[:32]


@pytest.mark.parametrize("names", [NAMES, ["web"] * 3], ids=["renamed", "namesakes"])
def test_three_clones_are_three_hosts(collector, watch, bursts, names):
    with Proxy(collector) as proxy:
        proxy.partition()
        original = watch("--host", "image", url=proxy.url)
        bursts.fire(100)
        wait_for_hits(original, 100)
        original.stop()
    assert list((original.state / "spool").iterdir())

    copies = [copy_of(original.state, f"copy-{i}") for i in range(3)]
    clones = [watch("--host", n, "--state", c) for n, c in zip(names, copies, strict=True)]
    ids = [status(clone)["agent"] for clone in clones]
    assert len(set(ids)) == 3
    bursts.fire(7)
    wait_for(lambda: hits_counted(collector) == 100 + 3 * 7, "the spool once, and each clone")
    assert sorted(h["id"] for h in hosts(collector) if h["state"] == "live") == sorted(ids)

    request = {"events": bursts.event, "pid": bursts.process.pid, "duration": "200ms"}
    capture = collector.post("/v1/captures", request | {"fraction": 0.3}).ok().json()
    path = f"/v1/captures/{capture['id']}"
    wait_for(lambda: collector.json(path)["state"] == "done", "the capture")
    ran = [i for i, clone in zip(ids, clones, strict=True) if capture["id"] in clone.log]
    assert [host["agent"] for host in collector.json(path)["hosts"]] == ran and len(ran) == 1

    clones[0].stop()
    assert status(clones[0].start())["agent"] == ids[0]


def test_a_clone_runs_a_capture_that_its_original_had_started(collector, watch, bursts):
    original = watch("--host", "image")
    request = {"events": bursts.event, "pid": bursts.process.pid, "duration": "5m"}
    wait_for(lambda: hosts(collector), "the first batch")
    capture = collector.post("/v1/captures", request).ok().json()
    wait_for(lambda: (original.state / "started" / capture["id"]).exists(), "its start")
    original.kill()
    clone = watch("--host", "web-1", "--state", copy_of(original.state, "copy"))
    wait_for(lambda: capture["id"] in clone.log, "the clone to hear of it")
    assert f"started capture {capture['id']}" in clone.log


def test_a_clone_has_a_token_of_its_own(start_server, tmp_path):
    def token_in(state):
        start_server(Server, [AGENT, "run", "--default-capture=off", "--state", state]).stop()
        return (state / "token").read_text()

    original = token_in(tmp_path / "state")
    assert token_in(copy_of(tmp_path / "state", "copy")) != original == token_in(tmp_path / "state")


@pytest.mark.slow
@pytest.mark.parametrize("found_by", ["the collector", "a reload"])
def test_so_has_a_clone_that_is_found_while_it_runs(start_server, collector, tmp_path, found_by):
    state = tmp_path / "state"
    flags = ["--default-capture=off", "--state", state, "--collector", collector.url]
    agent = start_server(Server, [AGENT, "run", "--host", "web", *flags])
    shared = (state / "token").read_text().strip()

    def answer_to(token):
        return agent.request("GET", "/v1/captures", token=token).status

    assert answer_to(shared) == 200
    first = status(agent)

    def poll_as_the_copy():
        collector.json("/v1/commands", agent=first["agent"], run=first["run"], host="web")
        return status(agent)["agent"] != first["agent"]

    if found_by == "the collector":
        wait_for(poll_as_the_copy, "a new id", every=0.2)
    else:
        shutil.copy(state / "agent-id", state / "copy").replace(state / "agent-id")
        agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: answer_to(shared) == 401, "the shared token to stop working", seconds=30)
    assert answer_to((state / "token").read_text().strip()) == 200


def test_a_renamed_host_keeps_its_id(collector, watch):
    before = watch("--host", "old")
    known_as = status(before)["agent"]
    wait_for(lambda: hosts(collector), "the first batch")
    before.kill()
    assert status(watch("--host", "new", "--state", before.state))["agent"] == known_as
    wait_for(lambda: states(collector) == {"old": "stopped", "new": "live"}, "the new name")


@needs_root
def test_the_agent_follows_the_systems_name(collector, watch):
    agent = watch(prefix=["unshare", "--uts"])
    first = status(agent)
    own = f"/proc/{agent.process.pid}/ns/uts"
    assert os.readlink(own) != os.readlink("/proc/self/ns/uts")
    subprocess.run(["nsenter", f"--uts={own}", "hostname", "named-later"], check=True)
    expected = {first["host"]: "stopped", "named-later": "live"}
    wait_for(lambda: states(collector) == expected, "the new name")
    assert status(agent)["agent"] == first["agent"]


def test_an_upgrade_keeps_the_id_until_a_namesake_has_it_too(collector, watch, bursts, tmp_path):
    state, known_as = released_state(tmp_path / "released")
    copy = copy_of(state, "copy")
    twins = [watch("--host", "web", "--state", state)]
    assert status(twins[0])["agent"] == known_as
    twins.append(watch("--host", "web", "--state", copy))

    def own_ids():
        ids = {status(twin)["agent"] for twin in twins}
        return len(ids - {known_as}) == 2 and ids

    ids = wait_for(own_ids, "each to take an id of its own")
    wait_for(lambda: {h["id"] for h in hosts(collector) if h["state"] == "live"} == ids, "both")
    bursts.fire(5)
    for twin in twins:
        twin.stop()
    assert [hits_counted(collector, match=f"agent={each}") for each in ids] == [5, 5]
    assert {status(twin.start())["agent"] for twin in twins} == ids


def test_an_agent_that_was_cloned_while_it_ran_takes_a_new_id_and_run(collector, watch):
    """The test plays the other copy, which polls with the same ids."""
    agent = watch("--host", "web")
    first = status(agent)

    def poll_as_the_copy():
        collector.json("/v1/commands", agent=first["agent"], run=first["run"], host="web")
        return status(agent)["agent"] != first["agent"]

    wait_for(poll_as_the_copy, "a new id", every=0.2)
    assert status(agent)["run"] != first["run"]


def test_released_clones_that_share_an_id_are_counted_apart(collector):
    start = int(time.time()) // 10 * 10 - 60
    for name in NAMES:
        batch = Batch(name, start, agent="image", run=name, last=True)
        collector.upload(batch.add("main", 20, 20 * 10**9))
    selection = {"from_": start, "to": start + 10}
    answer = collector.json("/v1/profile", **selection)
    assert answer["audit"]["coverage"]["hosts"] == 3
    assert collector.json("/v1/hosts", **selection)["count"] == 3
    (series,) = collector.json("/v1/counters", event="cpu-clock", step="10s", **selection)["series"]
    assert (series["hosts"], series["rates"]) == ([3], [pytest.approx(6e9)])
