"""Periodic work, thinning, stalls and suspends, held against what the workload measured itself."""

import math
import os
import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest
from harness import AGENT, batches, machine, wait_for, workloads
from harness.commands import codes, tally
from harness.released import clock_at

JOBS = [f"job{n}" for n in range(5)]


@pytest.fixture
def busy_cpu(spawn):
    machine.need("whole_host")
    cpu = min(os.sched_getaffinity(0))
    os.sched_setaffinity(spawn(workloads.build("split.c"), 60).pid, {cpu})
    return cpu


def start_periodic(spawn, *arguments, name="periodic"):
    """It starts its work in communicate()."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return spawn(workloads.build("periodic.c", name=name), *arguments, **pipes)


def measured(output):
    return {job: int(ns) for job, ns in map(str.split, output.splitlines()) if job in JOBS}


def weights_by_job(folded, comm="periodic"):
    stacks = [stack for stack in workloads.read_folded(folded).items() if stack[0][0] == comm]
    return {job: sum(weight for frames, weight in stacks if job in frames) for job in JOBS}


def readings(path):
    return [(batch, batch.readings[0]) for batch in batches.decode(path.read_bytes())]


@pytest.mark.parametrize("target", [["-a"], []], ids=["host", "command"])
def test_work_that_repeats_at_the_sampling_frequency_is_seen_whole(tmp_path, target):
    machine.need("whole_host" if target else "kernel_mode")
    path, name = tmp_path / "r.tally", "in-step" + "".join(target)
    program = workloads.build("periodic.c", name=name)
    done = tally("record", *target, "-F", 500, "-o", path, "--", program, 2_000_000, 0.8, input="")
    truth = measured(done.stdout)
    weights = weights_by_job(tally("report", path, "--format", "folded").stdout, name)
    for job in JOBS:
        share = weights[job] / sum(weights.values())
        assert share == pytest.approx(truth[job] / sum(truth.values()), abs=0.1)


@pytest.mark.long
def test_jobs_on_a_one_second_timer_get_equal_shares_by_default(collector, start_agent, spawn):
    machine.need("whole_host")
    agent = start_agent(collector.url, "--cpu-budget", "100")
    jobs = start_periodic(spawn, 10**9, 6, 10**7, name="on-timer")
    truth = measured(jobs.communicate()[0])
    agent.stop()
    weights = weights_by_job(collector.get("/v1/profile", format="folded").ok().text, "on-timer")
    # About 114 samples, so that a share has a standard error of under 4 points.
    assert sum(weights.values()) == pytest.approx(sum(truth.values()), rel=0.3)
    for job in JOBS:
        assert weights[job] / sum(weights.values()) == pytest.approx(0.2, abs=0.13)


def test_a_host_s_period_changes_between_windows_and_the_weights_follow_it(tmp_path, busy_cpu):
    flags = ["-C", busy_cpu, "--call-graph", "none", "--flush", "500ms", "-F", 4000]
    tally("record", *flags, "-o", tmp_path / "r.tally", "--", "sleep", 3)
    windows = readings(tmp_path / "r.tally")[:-1]
    assert len({reading.period_min for _, reading in windows}) >= 2
    for batch, reading in windows:
        weight = reading.kept_weight + reading.excluded_weight + reading.lost_weight
        assert reading.period_min == pytest.approx(250_000, rel=0.051)
        # A timer skips what a hypervisor steals, which the kernel tells in steps of 10 ms.
        assert -3e6 < reading.count - weight < batch.state.steal_ns + 20e6


def test_an_explicit_period_is_obeyed(tmp_path):
    machine.need("whole_host")
    flags = ["-a", "-c", 250_000, "--call-graph", "none", "--flush", "500ms"]
    tally("record", *flags, "-o", tmp_path / "r.tally", "--", workloads.build("split.c"), 0.1)
    assert {reading.period_min for _, reading in readings(tmp_path / "r.tally")} - {0} == {250_000}


@pytest.mark.parametrize("seconds", [3, pytest.param(30, marks=pytest.mark.long)])
def test_thinned_samples_are_scaled_back_in_every_phase(collector, start_agent, spawn, seconds):
    machine.need("kernel_mode")
    burner = start_periodic(spawn, 0, seconds)
    flags = ["-p", burner.pid, "-F", "999", "--cpu-budget", "0.001%", "--flush", "500ms"]
    agent = start_agent(collector.url, *flags)
    wait_for(lambda: collector.json("/v1/audit", event="*")["events"], "the first window")
    truth = measured(burner.communicate()[0])
    agent.stop()

    profile = collector.json("/v1/profile")
    ledger = collector.json("/v1/audit")["events"][0]["ledger"]
    weights = weights_by_job(collector.get("/v1/profile", format="folded").ok().text)
    heaviest = collector.json("/v1/audit")["events"][0]["period"]["max"]
    assert ledger["dropped"] > 0.1 * sum(truth.values())
    assert ledger["sampled"] + ledger["dropped"] == pytest.approx(sum(truth.values()), rel=0.1)
    assert abs(ledger["unexplained"]) < 0.05 * sum(truth.values())
    # Thinning is off by under one sample at each end of a phase, on each CPU that it ran on.
    slack = 2 * math.sqrt(os.cpu_count()) * heaviest
    for job in JOBS:
        assert weights[job] == pytest.approx(truth[job], abs=slack + 0.1 * truth[job])
    assert profile["total"] == ledger["sampled"] + profile["estimated"]
    assert profile["total"] == pytest.approx(ledger["sampled"] + ledger["dropped"], abs=slack)


def test_after_a_stall_samples_and_losses_are_in_their_own_windows(tmp_path, spawn, busy_cpu):
    path = tmp_path / "r.tally"
    # The ring holds about a second of samples.
    flags = ["-C", busy_cpu, "-F", 999, "--call-graph", "none", "-m", 16, "--flush", "500ms"]
    recorder = spawn(AGENT, "record", *flags, "-o", path)
    wait_for(lambda: path.exists() and path.stat().st_size, "the first window")
    recorder.send_signal(signal.SIGSTOP)
    stopped_ns = time.time_ns()
    time.sleep(3.2)
    continued_ns = time.time_ns()
    recorder.send_signal(signal.SIGCONT)
    recorder.send_signal(signal.SIGINT)
    recorder.wait()

    windows = readings(path)
    for (before, _), (after, _) in pairwise(windows):
        assert after.start_unix_ns == pytest.approx(
            before.start_unix_ns + before.duration_ns, abs=50e6
        )
    inside = [w for w in windows if stopped_ns < w[0].start_unix_ns < continued_ns - 500e6]
    assert len(inside) >= 5
    for batch, reading in inside:
        assert batch.duration_ns == 500e6
        assert reading.kept_weight + reading.lost_weight == pytest.approx(500e6, rel=0.3)
    assert inside[0][1].kept > 400
    assert inside[-1][1].kept == 0


def test_a_range_that_starts_inside_a_stall_is_not_sound(collector, start_agent, spawn):
    machine.need("kernel_mode")
    busy = spawn(workloads.build("split.c"), 60)
    flags = ["-p", busy.pid, "-F", "5000", "--flush", "500ms", "--cpu-budget", "100"]
    agent = start_agent(collector.url, *flags)
    wait_for(lambda: collector.json("/v1/audit", event="*")["events"], "the first window")
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    inside = int(time.time()) + 1
    time.sleep(inside + 1.5 - time.time())
    agent.process.send_signal(signal.SIGCONT)
    agent.stop()

    audit = collector.json("/v1/audit", **{"from": inside, "to": inside + 1})
    assert audit["verdict"] != "sound"
    assert "samples_lost" in codes(audit)
    assert "counts_interpolated" in codes(audit, "note")


def test_samples_after_a_suspend_are_filed_after_it(tmp_path, spawn):
    """A suspend stops the monotonic clock, so to the agent it is a leap of the wall clock."""
    machine.need("kernel_mode")
    path, offset = tmp_path / "r.tally", tmp_path / "offset"
    offset.write_text("+0")
    env = clock_at() | {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1"}
    del env["FAKETIME"], env["FAKETIME_FMT"]
    burner = start_periodic(spawn, 0, 0.3)
    flags = ["-p", burner.pid, "-F", 999, "--flush", "10m", "-o", path]
    recorder = spawn(AGENT, "record", *flags, env=env)
    threads = Path(f"/proc/{recorder.pid}/task")
    wait_for(lambda: "tally-worker\n" in map(Path.read_text, threads.glob("*/comm")), "it to start")
    offset.with_suffix(".new").write_text("+1h")
    offset.with_suffix(".new").rename(offset)
    burner.communicate()
    recorder.wait()

    later = [r for batch, r in readings(path) if batch.start_unix_ns > time.time_ns() + 3000e9]
    assert sum(reading.kept_weight for reading in later) == pytest.approx(0.3e9, rel=0.15)
