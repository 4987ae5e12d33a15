"""A cgroup's samples carry its own labels, and add up to the kernel's account of its CPU time."""

import shlex
import signal
import subprocess
from collections import Counter

import pytest
from harness import AGENT, stacks, wait_for, workloads
from harness.cgroups import Slice, mount_of
from harness.commands import tally
from harness.marks import needs_root

pytestmark = needs_root

PERIOD_NS = 500_000


@pytest.fixture
def v2():
    yield (made := Slice(mount_of("cgroup2")))
    made.remove()


@pytest.fixture
def v1():
    yield (made := Slice(mount_of("cgroup", "name=systemd"), mount_of("cgroup", "cpuacct")))
    made.remove()


@pytest.fixture(params=["v2", "v1"])
def either(request):
    return request.getfixturevalue(request.param)


def jobs(cgroups, ms, units):
    return [str(workloads.build("jobs.c")), str(ms), *map(cgroups.joined, units)]


def sampled_ns(recorded, label="unit"):
    times = Counter()
    for stack in recorded:
        times[stack.labels.get(label)] += stack.count * PERIOD_NS
    return times


def record_host(folder, *command):
    return stacks.record(folder, *command, flags=["-a", "--call-graph", "none"])


def assert_accounted(recorded, cgroups, units, slack=0.1):
    sampled = sampled_ns(recorded)
    for unit in units:
        assert sampled[unit] == pytest.approx(cgroups.used_ns(unit), rel=slack), sampled


def test_short_jobs_that_join_older_cgroups(tmp_path, either):
    units = [f"job{number}.service" for number in range(8)]
    either.make(*units)
    assert_accounted(record_host(tmp_path, *jobs(either, 100, units)), either, units)


def test_short_jobs_that_move_after_a_time_with_no_moves(tmp_path, v1):
    """By then the agent has stopped reading each new process's cgroup, and waits to hear of one."""
    units = [f"job{number}.service" for number in range(12)]
    v1.make(*units)
    script = f"sleep 0.6; sleep 2.3; {shlex.join(jobs(v1, 40, units))}"
    assert_accounted(record_host(tmp_path, "sh", "-c", script), v1, units, slack=0.3)


def test_an_agent_in_a_cgroup_namespace_gives_the_hosts_paths(tmp_path, either):
    units = ["app.service", "pods/agent.scope/inner.service"]
    either.make(*units, "pods/other.scope")
    joins = [f"echo 0 >{folder}/pods/agent.scope/cgroup.procs" for folder in either.folders]
    prefix = ["sh", "-ec", ";".join([*joins, 'exec unshare --cgroup "$@"']), "sh"]
    flags = ["-a", "--call-graph", "none"]
    recorded = stacks.record(tmp_path, *jobs(either, 100, units), flags=flags, prefix=prefix)
    sampled = sampled_ns(recorded, "cgroup")
    assert not [path for path in sampled if ".." in (path or "")]
    for unit in units:
        assert sampled[f"{either.path}/{unit}"] == pytest.approx(either.used_ns(unit), rel=0.3)


def test_three_thousand_cgroups(tmp_path, v2):
    """Half are older than the capture. Jobs go to the first and last of each half."""
    units = [f"many{number}.service" for number in range(3000)]
    busy = [*units[:5], *units[1495:1505], *units[-5:]]
    v2.make(*units[:1500])
    make = f"cd {v2.folders[0]} && mkdir {' '.join(units[1500:])}"
    recorded = record_host(tmp_path, "sh", "-c", f"{make} && {shlex.join(jobs(v2, 40, busy))}")
    assert_accounted(recorded, v2, busy, slack=0.2)


@pytest.mark.long
@pytest.mark.alone
def test_three_thousand_busy_cgroups(tmp_path, v2):
    units = [f"busy{number}.service" for number in range(3000)]
    v2.make(*units)
    sampled = sampled_ns(record_host(tmp_path, *jobs(v2, 4, units)))
    assert sum(unit in sampled for unit in units) > 2950 and "[other]" not in sampled
    used_ns = sum(map(v2.used_ns, units))
    assert sum(sampled[unit] for unit in units) == pytest.approx(used_ns, rel=0.1)


def test_a_cgroup_that_is_removed_as_its_job_ends(tmp_path, v2):
    v2.make("old.service")
    old, new = v2.joined("old.service"), v2.joined("new.service")
    both = shlex.join(jobs(v2, 50, ["old.service", "new.service"]))
    recorded = record_host(tmp_path, "sh", "-c", f"mkdir {new} && {both} && rmdir {old} {new}")
    sampled = sampled_ns(recorded)
    assert sampled["old.service"] + sampled["new.service"] == pytest.approx(v2.used_ns(""), rel=0.1)
    assert sampled["old.service"] == pytest.approx(sampled["new.service"], rel=0.3)


def test_a_recorded_command_joins_a_cgroup_that_another_has_made(tmp_path, v2, spawn):
    """A recording of one command gets no record of that cgroup."""
    ready, late = tmp_path / "ready", v2.joined("late.service")
    spawn("sh", "-c", f"until [ -e {ready} ]; do sleep 0.02; done; mkdir -p {late}")
    script = f"touch {ready}; until [ -d {late} ]; do sleep 0.02; done; "
    recorded = stacks.record(
        tmp_path, "sh", "-c", script + shlex.join(jobs(v2, 30, ["late.service"] * 3))
    )
    assert_accounted(recorded, v2, ["late.service"], slack=0.15)


def test_a_process_that_moves_as_it_runs(tmp_path, v2):
    units = ["here.service", "there.service"]
    v2.make(*units)
    here, there = (f"echo $! >{v2.joined(unit)}/cgroup.procs; sleep 0.04" for unit in units)
    busy = f"{workloads.build('steps.c')} spin=5000"
    script = f"{busy} & for i in 1 2 3 4 5 6; do {here}; {there}; done; kill $!; wait"
    assert_accounted(record_host(tmp_path, "sh", "-c", script), v2, units, slack=0.15)


def test_a_v1_cgroup_that_is_renamed(tmp_path, v1):
    v1.make("before.service")
    renames = [f"mv {folder}/before.service {folder}/after.service" for folder in v1.folders]
    first, second = (shlex.join(jobs(v1, 100, [f"{when}.service"])) for when in ("before", "after"))
    sampled = sampled_ns(record_host(tmp_path, "sh", "-ec", ";".join([first, *renames, second])))
    half_ns = v1.used_ns("after.service") / 2
    assert sampled["before.service"] == pytest.approx(half_ns, rel=0.15)
    assert sampled["after.service"] == pytest.approx(half_ns, rel=0.15)


def test_jobs_that_ended_unseen_do_not_get_their_launchers_cgroup(tmp_path, v1, spawn):
    """On v1 a cgroup must be read while its job lives, and a stopped agent cannot do that."""
    v1.make("launcher.service", "job.service")
    path, started = tmp_path / "run.tally", tmp_path / "started"
    flags = ["-a", "-c", PERIOD_NS * 4, "--call-graph", "none", "-o", path]
    agent = spawn(AGENT, "record", *flags, "--", "sh", "-c", f"touch {started}; sleep 60")
    wait_for(started.exists, "the recording to start")
    job = f"echo 0 >{v1.folders[0]}/job.service/cgroup.procs; exec {workloads.build('steps.c')}"
    script = f"""
        echo 0 >{v1.folders[0]}/launcher.service/cgroup.procs
        sleep 0.1; ({job} spin=100)
        kill -STOP {agent.pid}; ({job} spin=100); kill -CONT {agent.pid}; sleep 0.3
    """
    subprocess.run(["sh", "-ec", script], check=True)
    agent.send_signal(signal.SIGTERM)
    agent.wait(30)
    recorded = stacks.read(path.read_bytes())
    spun = Counter()
    for stack in recorded:
        if stack.labels.get("comm") == "steps":
            spun[stack.labels["cgroup"].removeprefix(v1.path)] += stack.count
    assert spun["/job.service"] > 30 and spun["[unknown]"] > 30 and not spun["/launcher.service"]


def test_stat_counts_each_cgroup_that_it_is_given(v2):
    units = ["a.service", "b.service"]
    v2.make(*units)
    flags = [word for unit in units for word in ("-e", "cpu-clock", "-G", f"{v2.path}/{unit}")]
    done = tally("stat", "-x,", *flags, "--", *jobs(v2, 100, units))
    rows = [line.split(",") for line in done.stderr.splitlines() if ",cpu-clock," in line]
    assert [row[3].strip("/") for row in rows] == [f"{v2.path[1:]}/{unit}" for unit in units]
    for row, unit in zip(rows, units, strict=True):
        assert float(row[0]) == pytest.approx(v2.used_ns(unit) / 10**6, rel=0.5)
