"""The main job: agents sample this host, and curl reads the truth back from the collector."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from harness import AGENT, BUILD, COLLECTOR, ROOT, SANITIZED, wait_for, workloads
from harness.marks import AS_NOBODY, needs_root


def curl(url):
    return subprocess.run(["curl", "-fsS", url], capture_output=True, text=True, check=True).stdout


def assert_three_to_one(url):
    stacks = workloads.read_folded(curl(f"{url}&format=folded&value=samples"))
    large, small = (
        sum(n for frames, n in stacks.items() if ("main", name) == frames[-2:])
        for name in ("three_quarters", "one_quarter")
    )
    n = large + small
    assert n > 300
    assert abs(large / n - 0.75) < 5 * math.sqrt(0.75 * 0.25 / n)


@needs_root
@pytest.mark.alone
def test_two_agents_report_a_known_split_that_survives_a_restart(collector, start_agent):
    program = workloads.build("split.c", name=f"split-{os.getpid()}")
    hosts = ["alpha", "beta"]
    flags, seconds = ["--flush", "1s", "-F", "499"], 2
    if SANITIZED:
        # These agents are many times slower and larger, and may lose some samples.
        flags, seconds = ["--flush", "1s", "-F", "99", "--cpu-budget", "100%"], 8
        flags += ["--memory-limit", "4G"]
    agents = [start_agent(collector.url, "--host", host, *flags) for host in hosts]
    subprocess.run([program, str(seconds)], check=True)
    assert agents[0].stop(signal.SIGINT) == 0
    assert agents[1].stop(signal.SIGTERM) == 0

    span = f"from=-10m&to={time.time() + 600:.0f}"
    profile = f"{collector.url}/v1/profile?{span}&match=comm={program.name}"

    def totals():
        selections = ["", *(f",host={host}" for host in hosts)]
        return [json.loads(curl(profile + selection))["total"] for selection in selections]

    merged, alpha, beta = totals()
    assert alpha + beta == merged
    # Each agent saw the program use at least 2 s of CPU time. A busy hypervisor only adds to it.
    assert min(alpha, beta) > 1.7e9
    for selection in ["", ",host=alpha", ",host=beta"]:
        assert_three_to_one(profile + selection)
    assert sorted(h["host"] for h in collector.json("/v1/hosts")["hosts"]) == hosts

    audit = json.loads(curl(f"{collector.url}/v1/audit?{span}&event=*"))
    events = {event["event"]: event for event in audit["events"]}
    clock = events["cpu-clock"]
    assert sum(clock["ledger"].values()) == clock["count"]
    assert events["page-faults"]["count"] > 0
    assert (events["cycles"]["state"] == "not_supported") == (events["cycles"]["count"] is None)

    collector.kill()
    collector.start()
    assert totals() == [merged, alpha, beta]


def run_demo(spawn, folder, command, cwd, check=lambda address: None):
    """Returns what it printed."""
    output = folder / "output"
    env = os.environ | {"LISTEN": "127.0.0.1:0", "DEMO": str(folder / "demo")}
    with output.open("w") as log:
        demo = spawn(*command, cwd=cwd, env=env, stdout=log, stderr=log, start_new_session=True)

    def announced():
        assert demo.poll() is None, output.read_text()
        return re.search(r"curl '((http://[^/]+)/.*)'", output.read_text())

    try:
        url, address = wait_for(announced, "the address", seconds=600).groups()
        spawn(workloads.build("split.c"), "3")
        wait_for(lambda: "three_quarters" in curl(url), "samples", every=0.3)
        assert "<html" in curl(f"{address}/")
        check(address)
    finally:
        if demo.poll() is None:
            os.killpg(demo.pid, signal.SIGINT)
        demo.wait(60)
    left = subprocess.run(["pgrep", "-af", str(folder / "demo")], capture_output=True, text=True)
    assert left.stdout == ""
    return output.read_text()


@needs_root
@pytest.mark.alone
def test_make_run_profiles_a_busy_host_at_its_full_rate_until_ctrl_c(spawn, tmp_path):
    cpus = sorted(os.sched_getaffinity(0))

    def check(address):
        for cpu in cpus:
            os.sched_setaffinity(spawn(workloads.build("split.c"), 60).pid, {cpu})

        def three_windows():
            profile = json.loads(curl(f"{address}/v1/profile?from=-5m"))
            return profile["samples"] > 3 * 2 * 99 * len(cpus) and profile

        profile = wait_for(three_windows, "three windows' samples", every=0.5)
        assert profile["audit"]["verdict"] == "sound", profile["audit"]["findings"]
        assert profile["estimated"] == 0
        assert profile["total"] / profile["samples"] == pytest.approx(1e9 / 99, rel=0.1)

    command = ["make", "run", f"BUILD={BUILD.relative_to(ROOT)}"]
    text = run_demo(spawn, tmp_path, command, ROOT, check)
    assert "Profiling this host" in text


def test_without_the_right_it_says_what_to_grant_and_profiles_its_own_work(spawn, public_path):
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        if int(setting.read()) not in (1, 2):
            pytest.skip("needs perf_event_paranoid at 1 or 2")
    (public_path / "tests/workloads").mkdir(parents=True)
    shutil.copy(workloads.SOURCES / "split.c", public_path / "tests/workloads")
    for program in (AGENT, COLLECTOR, ROOT / ".scripts/demo"):
        shutil.copy(program, public_path)
    command = [*AS_NOBODY, "env", f"HOME={public_path}", "./demo.sh", "."]
    (public_path / "demo").rename(public_path / "demo.sh")
    text = run_demo(spawn, public_path, command, public_path)
    assert "CAP_PERFMON" in text or "cap_perfmon" in text
    assert "a workload of its own" in text


@needs_root
def test_a_folder_left_by_roots_run_is_refused_and_its_logs_are_not_believed(public_path):
    for program in (AGENT, COLLECTOR, ROOT / ".scripts/demo"):
        shutil.copy(program, public_path)
    (public_path / "run").mkdir()
    for name in ("agent", "collector"):
        (public_path / f"run/{name}.log").write_text("listening on http://127.0.0.1:1\n")
    command = [*AS_NOBODY, "env", "DEMO=run", "LISTEN=127.0.0.1:0", "./demo", "."]
    done = subprocess.run(command, cwd=public_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Cannot write run/collector.log" in done.stderr and "DEMO=" in done.stderr
