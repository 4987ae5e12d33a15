"""The clocks of a command, a process and a cgroup, which run only while their tasks do."""

import contextlib
import json
import os
import subprocess

import pytest
from harness import batches, workloads
from harness.cgroups import own_cgroup
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.marks import needs_feature

pytestmark = needs_feature("kernel_mode")

FAST = ["-F", 4000, "--call-graph", "none", "--flush", "500ms"]


@contextlib.contextmanager
def in_cgroup(command):
    need("whole_host")
    with own_cgroup() as folder:
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', folder]
        yield ["-G", folder, "--", *join, *command]


@pytest.mark.parametrize("target", ["command", "children", "cgroup"])
def test_the_period_is_drawn_again_and_the_weights_follow_it(tmp_path, target):
    steps, path = workloads.build("steps.c"), tmp_path / "r.tally"
    command = [steps, "spin=1500"]
    if target == "children":
        command = [
            "sh",
            "-c",
            '"$0" spin=1200 & for i in 1 2 3; do "$0" spin=200; done; wait',
            steps,
        ]
    with in_cgroup(command) if target == "cgroup" else contextlib.nullcontext(command) as words:
        tally("record", *FAST, "-o", path, *words)

    windows = batches.decode(path.read_bytes())
    readings = [window.readings[0] for window in windows]
    first = next(reading.period_min for reading in readings if reading.kept)
    assert target == "children" or any(abs(r.period_min - first) > 1 for r in readings if r.kept)
    # Two periods differ by up to 10%, and each change loses under one period on each CPU.
    weight = sum(reading.kept_weight + reading.lost_weight for reading in readings)
    missing = sum(reading.count for reading in readings) - weight
    assert -0.003 * weight < missing < 0.01 * weight + sum(w.state.steal_ns for w in windows) + 1e7


def test_tasks_that_are_all_sampled_at_one_point_of_their_work(tmp_path):
    """Each child does five equal jobs in 1.1 periods, so only its last job is ever sampled."""
    children = ["sh", "-c", 'for i in $(seq 40); do "$0" 0 0.011 </dev/null; done']
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    words = ["-o", tmp_path / "r.tally", "-c", 10_000_000, *children, workloads.build("periodic.c")]
    tally("record", *words, prefix=pin)
    profile = json.loads(tally("report", tmp_path / "r.tally", "--format", "json").stdout)
    assert "short_lived_tasks" in codes(profile["audit"])
    jobs = [row for row in profile["functions"] if row["name"].startswith("job")]
    assert jobs and all(row["total_interval"][0] < 0.2 < row["total_interval"][1] for row in jobs)


def test_many_threads_that_each_run_for_less_than_a_period(spawn):
    """Eighty threads each run for 0.6 periods on one CPU, and are still there at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    steps = ["threads=79", "wait", "spin=6", "park"]
    work = spawn(*pin, workloads.build("steps.c"), *steps, **pipes)
    assert work.stdout.read(80) == b"." * 80
    release = f"head -c80 /dev/zero >/proc/{work.pid}/fd/0; head -c80 /proc/{work.pid}/fd/1 >&2"
    flags = ["-o", "/dev/null", "--call-graph", "none", "-p", work.pid, "-c", 10_000_000]
    result = audited("record", *flags, "--", "sh", "-c", release)
    (event,) = events(result)
    assert event["ledger"]["pending"] > 0.2 * event["count"]
    assert "threads_unsampled" in codes(result)
