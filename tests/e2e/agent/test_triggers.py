"""Captures that start by themselves when the host or a service crosses a threshold."""

import os
import signal
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import AGENT, wait_for, workloads
from harness.cgroups import own_cgroup
from harness.marks import needs_root

pytestmark = needs_root


def write_config(folder, section, top=""):
    path = folder / "agent.conf"
    path.write_text(f"flush = 500ms\n{top}\n[capture spike]\n{section}\n")
    return path


def triggered(server):
    return [c for c in server.json("/v1/captures")["captures"] if c.get("trigger")]


@pytest.mark.alone
def test_a_spike_of_the_host_is_caught_within_a_second(collector, start_agent, spawn, tmp_path):
    section = "trigger = cpu > 80%\nfrequency = 499\nduration = 2s\ncooldown = 10m"
    config = write_config(tmp_path, section, "remote-control = off")
    program = workloads.build("split.c", name="spiky")
    agent = start_agent(collector.url, "--config", config)
    wait_for(lambda: collector.json("/v1/hosts")["hosts"], "the first batch")
    time.sleep(0.5)
    assert not triggered(agent)

    began = time.time()
    for cpu in os.sched_getaffinity(0):
        spawn("taskset", "-c", cpu, program, 60, stdout=subprocess.DEVNULL)
    [local] = wait_for(lambda: triggered(agent), "the trigger")
    assert time.time() - began < 1.2
    assert local["origin"] == "trigger" and local["trigger"].startswith("cpu > 80%, at ")

    [seen] = wait_for(lambda: [c for c in triggered(collector) if c["state"] == "done"], "its end")
    assert (seen["name"], seen["trigger"]) == ("spike", local["trigger"])
    assert collector.json(f"/v1/captures/{seen['id']}")["hosts"][0]["state"] == "done"
    link = urlsplit(seen["profile"])
    times = parse_qs(link.query)
    assert int(times["to"][0]) - int(times["from"][0]) < 10
    profile = collector.request("GET", f"{link.path}?{link.query}").ok().json()
    assert "spiky" in profile["names"] and profile["samples"] > 0.5 * 2 * 499
    assert collector.request("DELETE", f"/v1/captures/{seen['id']}").status == 409

    # The spike goes on, and the cooldown outlasts a reload.
    agent.process.send_signal(signal.SIGHUP)
    time.sleep(1)
    assert len(triggered(agent)) == 1


def test_a_service_triggers_again_after_its_cooldown_with_no_collector(
    start_agent, spawn, tmp_path
):
    with own_cgroup() as cgroup:
        section = (
            f"trigger = cgroup-cpu > 5%\ncgroup = {cgroup}\nduration = 300ms\ncooldown = 300ms"
        )
        config = write_config(tmp_path, section, "default-capture = off")
        agent = start_agent("http://127.0.0.1:1", "--config", config)
        time.sleep(1)
        assert not triggered(agent)
        busy = spawn(workloads.build("split.c"), 60, stdout=subprocess.DEVNULL)
        (cgroup / "cgroup.procs").write_text(str(busy.pid))
        first, second = wait_for(lambda: len(found := triggered(agent)) > 1 and found[:2], "two")
        assert first["id"] != second["id"] and first["trigger"].startswith("cgroup-cpu > 5%")
        assert agent.post("/v1/captures", {"name": "spike"}).status == 409
        busy.kill()
        busy.wait()


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("trigger = cpu > 80", "such as 80%"),
        ("trigger = cgroup-memory > 1G", "needs the key cgroup"),
        ("cooldown = 1m", "only with a trigger"),
        ("duration = 1m", "only with a trigger"),
        ("trigger = cpu > 80%\nduration = 1h", "max-duration"),
        ("trigger = cpu > 80%\nfrequency = 5000", "max-rate"),
        ("trigger = cpu > 80%\nperiod = 10000", "max-rate"),
    ],
)
def test_a_section_that_could_never_run_is_refused(section, cause, tmp_path):
    command = [AGENT, "run", "--config", write_config(tmp_path, section), "--state", tmp_path]
    done = subprocess.run([*command, "--listen", "127.0.0.1:0"], capture_output=True, timeout=60)
    assert done.returncode == 2 and cause in done.stderr.decode()


def test_an_include_is_judged_by_the_whole_file_and_refused_with_its_line(tmp_path):
    section = "include = pid=1\ninclude = team=a\ntrigger = cpu < 0.1%\ncooldown = 1m"
    config = write_config(tmp_path, section, "include = comm=a")
    command = [AGENT, "run", "--config", config, "--state", tmp_path, "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    # Line 4 is right, since a later line makes the capture a triggered one.
    assert done.returncode == 2 and f"{config}:5: " in done.stderr
    assert "capture 'spike': samples have no label 'team'" in done.stderr
