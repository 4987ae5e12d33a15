"""The default capture's accounts of each service, against the kernel's own files."""

import signal
import sys
import time

import pytest
from harness import wait_for, workloads
from harness.cgroups import Slice, mount_of
from harness.commands import audited, codes
from harness.marks import needs_root

pytestmark = needs_root

MIB = 1 << 20
HOLD_MEMORY = "held = b'x' * (64 << 20); print(flush=True); input()"


@pytest.fixture
def services():
    """Cgroups in v2, which labels samples and times stalls, and in the v1 of each controller."""
    mounts = [mount_of("cgroup", name) for name in ("cpu", "memory", "cpuacct")]
    yield (made := Slice(mount_of("cgroup2"), *dict.fromkeys(mounts)))
    made.remove()


@pytest.fixture
def run_in(services, spawn):
    processes = []

    def start(unit, *command, **options):
        joins = "".join(f"echo $$ >{f / unit}/cgroup.procs; " for f in services.folders)
        processes.append(spawn("sh", "-c", f'{joins}exec "$@"', "-", *command, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def start(collector, start_agent):
    def started(*flags):
        agent = start_agent(collector.url, "--flush", "500ms", *flags)
        wait_for(lambda: collector.json("/v1/hosts")["hosts"], "the first batch")
        return agent

    return started


def number_after(path, key):
    return int(path.read_text().split(key)[1].split()[0])


def totals(collector, event, by="unit", **selection):
    answer = collector.json("/v1/counters", event=event, by=by, limit=1000, **selection)
    return {series["labels"][by]: series["total"] for series in answer["series"]}


def spin(ms):
    return workloads.build("steps.c"), f"spin={ms}"


def test_a_service_under_a_quota_has_the_kernels_figures(services, run_in, start, collector):
    services.make("held.service", "free.service")
    unified, cpu = (folder / "held.service" for folder in services.folders[:2])
    (cpu / "cpu.cfs_quota_us").write_text("25000")
    # On a busy machine, it would otherwise get too little CPU to reach its quota.
    (cpu.parent / "cpu.shares").write_text("65536")
    agent = start("-F", "99")
    free = run_in("free.service", *spin(300))
    run_in("held.service", "env", "OTEL_SERVICE_NAME=checkout", *spin(600)).wait()
    free.wait()
    agent.stop()

    held_ns = number_after(cpu / "cpu.stat", "throttled_time")
    assert held_ns > 0.5e9
    for event, truth in [
        ("cgroup-cpu", services.used_ns("held.service")),
        ("cgroup-throttled", held_ns),
        ("cgroup-cpu-pressure", number_after(unified / "cpu.pressure", "total=") * 1000),
    ]:
        assert totals(collector, event)["held.service"] == pytest.approx(truth, rel=0.05), event
    assert totals(collector, "cgroup-throttled")["free.service"] == 0
    assert totals(collector, "cgroup-cpu", "service_name")["checkout"] > 0.3e9

    # The second selector names no label of a cgroup, so the samples must lead to it.
    for match in ["unit=held.service", "comm=steps,service_name=checkout"]:
        audit = collector.json("/v1/profile", match=match)["audit"]
        [note] = [f for f in audit["findings"] if f["code"] == "cpu_quota_hit"]
        assert note["severity"] == "note" and f"{held_ns / 1e9:.3f}"[:3] in note["message"]
        assert "accounts_disagree" not in codes(audit)
    free_audit = collector.json("/v1/profile", match="unit=free.service")["audit"]
    assert "cpu_quota_hit" not in codes(free_audit, None)


def test_nested_cgroups_count_once_and_a_restart_is_no_spike(services, run_in, start, collector):
    services.make("app.service/worker")
    run_in("app.service/worker", *spin(700)).wait()
    before_ns = services.used_ns("")
    agent = start()
    run_in("app.service", *spin(200)).wait()
    run_in("app.service/worker", *spin(300)).wait()
    time.sleep(0.7)
    for folder in services.folders:
        (folder / "app.service/worker").rmdir()
    services.make("app.service/worker")
    run_in("app.service/worker", *spin(100)).wait()
    agent.stop()

    used_ns = services.used_ns("") - before_ns
    assert totals(collector, "cgroup-cpu")["app.service"] == pytest.approx(used_ns, rel=0.02)
    by_path = totals(collector, "cgroup-cpu", "cgroup", match="unit=app.service")
    assert by_path[f"{services.path}/app.service/worker"] == pytest.approx(400e6, rel=0.2)


def test_cgroups_that_include_leaves_out_are_not_named(services, run_in, start, collector):
    services.make("shown.service", "secret.service")
    agent = start("--include", "unit=shown.service")
    for unit in ("shown.service", "secret.service"):
        run_in(unit, *spin(50)).wait()
    agent.stop()
    assert set(totals(collector, "cgroup-cpu")) == {"shown.service", ""}


def test_memory_is_a_level(services, run_in, start, collector):
    services.make("cache.service")
    process = run_in("cache.service", sys.executable, "-c", HOLD_MEMORY, stdin=-1, stdout=-1)
    process.stdout.readline()
    agent = start()
    time.sleep(1)
    agent.stop()
    answer = collector.json("/v1/counters", event="cgroup-memory", match="unit=cache.service")
    [series] = answer["series"]
    assert (series["unit"], series["aggregation"]) == ("bytes", "level")
    assert 64 * MIB < series["total"] < 80 * MIB


def test_the_busiest_service_gets_counters_of_its_own(services, run_in, start, collector):
    services.make("faulty.service")
    steps = workloads.build("steps.c")
    process = run_in("faulty.service", steps, "spin=700", "wait", "pages=5000", stdin=-1, stdout=-1)
    agent = start("--service-counters", "1", "--cgroup", services.path)
    process.stdout.read(1)
    time.sleep(0.6)
    process.communicate(b"\n")
    agent.stop(signal.SIGTERM)
    assert totals(collector, "page-faults")["faulty.service"] == pytest.approx(5000, abs=200)


def test_stat_counts_the_accounts_of_one_cgroup(services):
    services.make("job.service")
    job = [workloads.build("jobs.c"), 200, services.joined("job.service")]
    result = audited("stat", "-G", services.path, "-e", "cgroup-cpu,cgroup-memory", "--", *job)
    cpu, memory = result["runs"][0]["events"]
    assert cpu["count"] == pytest.approx(services.used_ns(""), rel=0.02)
    assert memory["weight_unit"] == "bytes"
    [refused] = audited("stat", "-e", "cgroup-cpu,cs", "--", "true")["runs"][0]["events"][:1]
    assert refused["state"] == "not_supported" and "-G" in refused["problem"]
