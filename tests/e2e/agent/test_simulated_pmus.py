"""What only real PMUs have, against a simulation of sysfs and of Intel's driver."""

import platform
import subprocess

import pytest
from harness import workloads
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.pmus import Pmu, simulate

BURST = 2560
EVERY_BRANCH = ["-e", "branches:u", "-c", 1]


@pytest.fixture(autouse=True)
def _can_measure():
    need("own_tasks")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm4 has Intel's names on x86 only")
def test_an_uncore_event_under_its_vendors_name_counts_once(tmp_path):
    need("whole_host")
    memory = Pmu(name="uncore_imc_0", type=14, cpumask=[0], raw={0x304: 100})
    prefix = [*simulate(tmp_path, Pmu(), memory), "LIBPFM_ENCODE_INACTIVE=1"]
    name = "skx_unc_imc0::UNC_M_CAS_COUNT:RD"
    words = ["-e", f"{name},uncore_imc_0/config=0x304/", "--duration", "100ms"]
    [run] = audited("stat", "-a", *words, prefix=prefix)["runs"]
    for event in run["events"]:
        assert 0 < event["count"] < 1.2 * 100 * run["elapsed_ns"] / 1000
    [event] = events(audited("stat", "-e", name, "true", prefix=prefix))
    assert "measure with -a" in event["problem"]
    # The library would have this counted by the core's PMU, as some other event.
    absent = tally("stat", "-a", "-e", "rapl::RAPL_ENERGY_CORES", "true", status=2, prefix=prefix)
    assert "this kernel does not have its PMU" in absent.stderr


@pytest.fixture
def trace_branches(tmp_path, spawn):
    """Records a process whose `main` took the branches of these bursts, and as many it did not."""
    program = workloads.build("steps.c", "-no-pie")
    symbols = subprocess.run(["nm", program], capture_output=True, text=True).stdout.splitlines()
    (main,) = [int(line.split()[0], 16) for line in symbols if line.endswith(" T main")]
    process = spawn(program, "park", stdout=subprocess.PIPE)
    process.stdout.read(1)

    def record(bursts, *flags):
        model = [f"store {2 * sum(bursts)}", *(f"burst {size} {main}" for size in bursts)]
        words = [*EVERY_BRANCH, *flags, "-p", process.pid, "--duration", "50ms"]
        file = tmp_path / "run.tally"
        result = audited(
            "record", *words, "-o", file, prefix=simulate(tmp_path, Pmu(), model=model)
        )
        return result, workloads.read_folded(tally("report", file, "--format", "folded").stdout)

    return record


def test_the_bursts_of_a_branch_trace_store_fit_the_ring(trace_branches):
    result, stacks = trace_branches([2730, *[BURST] * 8, 641])
    [event] = events(result)
    assert event["samples"] == {"kept": 23_851, "lost": 0, "dropped": 0}
    assert event["count"] == 2 * 23_851 and event["ledger"]["unexplained"] is None
    assert {frames[-1]: weight for frames, weight in stacks.items()} == {"main": 23_851}
    assert result["verdict"] == "sound"


def test_a_lost_burst_counts_as_all_its_samples(trace_branches):
    result, _ = trace_branches([BURST] * 5, "-m", "256K")
    [event] = events(result)
    assert event["samples"] == {"kept": 2 * BURST, "lost": 3 * BURST, "dropped": 0}
    assert codes(result) == {"samples_lost"}


@pytest.mark.parametrize(
    "model, words, status, remedy",
    [
        (["store 0"], [*EVERY_BRANCH, "-m", 8], 2, "one burst from the branch trace store"),
        (["store 0"], ["-e", "branches:upp", "-c", 1], 1, "cannot have :p"),
        (["store 0"], [*EVERY_BRANCH, "-a"], 1, "cannot tell tasks apart"),
        ([], EVERY_BRANCH, 1, "which this host lacks"),
    ],
)
def test_what_a_branch_trace_store_cannot_do_is_refused(tmp_path, model, words, status, remedy):
    if "-a" in words:
        need("whole_host")
    prefix = simulate(tmp_path, Pmu(), model=model)
    done = tally("record", *words, "-o", "/dev/null", "true", status=status, prefix=prefix)
    assert remedy in done.stderr
