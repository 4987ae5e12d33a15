"""Counts that once came out wrong on the real kernel, each against a second way to know them."""

import os
import re
from pathlib import Path

import pytest
from harness import batches, workloads
from harness.commands import audited, codes, events
from harness.machine import need
from harness.marks import needs_root

TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
MOUNT_TRACEFS = 'mount -t tracefs nodev /sys/kernel/tracing && exec "$@"'
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", MOUNT_TRACEFS, "sh"]


@pytest.fixture(scope="module")
def steps():
    need("own_tasks")
    return workloads.build("steps.c")


@needs_root
def test_libpfms_modifiers_count_what_ours_do(steps):
    names = "page-faults:k,perf::page-faults:u=0:k=1,page-faults:u,perf::page-faults:u=1"
    (run,) = audited("stat", "-e", names, "--", steps, "pages=500")["runs"]
    kernel, their_kernel, user, their_user = (event["count"] for event in run["events"])
    assert their_kernel == kernel < 100
    assert their_user == user >= 500
    assert [event["event"] for event in run["events"]] == names.split(",")


@needs_root
@pytest.mark.parametrize("period", [100, 1000])
def test_the_share_that_throttling_hides_is_the_true_one(steps, period):
    """The event counts nanoseconds of CPU time, and the workload uses a known number of them."""
    used_ns = 300_000_000
    sampling = ["-e", "sched:sched_stat_runtime", "-c", period, "--call-graph", "none", "-m", 1024]
    work = [steps, "naps=20", "spin=300"]
    result = audited("record", "-o", "/dev/null", *sampling, "--", *work, prefix=WITH_TRACEFS)
    (event,) = events(result)
    ledger = event["ledger"]
    # The workload's clock also has the time between its fork and its exec, before counting starts.
    assert 0.98 * used_ns <= event["count"] < 1.3 * used_ns
    assert codes(result) == {"throttled"}

    finding = result["findings"][0]
    truth = 1 - (ledger["sampled"] + ledger["lost"]) / event["count"]
    assert finding["share"] == pytest.approx(truth, abs=1e-4)
    hidden, whole = re.search(r"hides ([\d,]+) of ([\d,]+)", finding["message"]).groups()
    assert (hidden, whole) == (f"{ledger['throttled']:,}", f"{event['count']:,}")


@needs_root
def test_a_tracepoint_that_is_not_throttled_is_counted_once(steps):
    sampling = ["-e", "syscalls:sys_enter_getppid", "-c", 100, "--call-graph", "none"]
    work = [steps, "forks=1", "syscalls=5000"]
    result = audited("record", "-o", "/dev/null", *sampling, "--", *work, prefix=WITH_TRACEFS)
    (event,) = events(result)
    assert (event["count"], event["ledger"]["throttled"]) == (10_000, 0)


def test_a_recording_has_the_kernels_account_of_the_host(steps, tmp_path):
    def kernels():
        lines = dict(line.split(None, 1) for line in Path("/proc/stat").read_text().splitlines())
        return sum(map(int, lines["cpu"].split()[:8])) * TICK_NS, int(lines["ctxt"])

    before = kernels()
    audited("record", "-o", tmp_path / "run", "--", steps, "naps=200", "spin=100")
    all_ns, switches = (now - then for now, then in zip(kernels(), before, strict=True))
    states = [batch.state for batch in batches.decode((tmp_path / "run").read_bytes())]
    assert 200 <= sum(state.context_switches for state in states) <= switches
    assert 100_000_000 <= sum(s.busy_ns + s.idle_ns + s.steal_ns for s in states) <= all_ns
