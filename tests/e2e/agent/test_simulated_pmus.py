"""What only real PMUs have, against a simulation of sysfs and of Intel's driver."""

import os
import platform
import subprocess

import pytest
from harness import wait_for, workloads
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.marks import needs_feature
from harness.pmus import GRACEMONT, ICE_LAKE, SKYLAKE, SKYLAKE_SMT, Pmu, simulate

pytestmark = needs_feature("own_tasks")

BURST = 2560
EVERY_BRANCH = ["-e", "branches:u", "-c", 1]
CAUSES = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]
# What the simulated rates make of each cause, by Intel's formulas.
OF_ICE_LAKE = [0.4, 0.1, 0.2, 0.3]
OF_GRACEMONT = [0.25, 0.05, 0.1, 0.6]
OF_SKYLAKE = [0.5, 0.1, 0.15, 0.25]
PARTS = ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"]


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


def stat(folder, pmus, *words):
    command = ["--", workloads.build("steps.c"), "spin=5"]
    return audited("stat", *words, *command, prefix=simulate(folder, *pmus))["runs"][0]


def groups(audit):
    found = {}
    for event in audit["events"]:
        assert event["state"] == "counted", event
        found.setdefault(event["group"], []).append(event["event"])
    return list(found.values())


def causes(metrics, scope=""):
    values = {m["name"]: m["value"] for m in metrics if scope in m["numerator"]}
    return pytest.approx([values.get(f"topdown_{cause}") for cause in CAUSES], abs=0.005)


@pytest.mark.parametrize(
    "asked, expected",
    [
        ("topdown-retiring", [["slots", "topdown-retiring"]]),
        ("cpu/topdown-retiring/u", [["cpu/slots/u", "cpu/topdown-retiring/u"]]),
        ("r8000,r8000", [["slots", "r8000"]]),
        ("topdown-fe-bound,cs,slots", [["slots", "topdown-fe-bound"], ["cs"]]),
        ("{cycles,topdown-fe-bound,slots}", [["slots", "topdown-fe-bound", "cycles"]]),
        ("{cycles,r8100},r8200", [["slots", "r8100", "cycles"], ["slots", "r8200"]]),
        ("{r8000:k,cs,r8000:u}", [["slots:k", "r8000:k"], ["cs"], ["slots:u", "r8000:u"]]),
        (
            "{r8000,cycles,branches,r412e}:W",
            [["slots", "r8000"], ["cycles"], ["branches"], ["r412e"]],
        ),
    ],
)
def test_a_part_of_slots_gets_its_leader(tmp_path, asked, expected):
    need("kernel_mode")
    audit = stat(tmp_path, [Pmu(ICE_LAKE, counters=2)], "-e", asked)
    assert groups(audit) == expected


@pytest.mark.parametrize(
    "pmu, words, expected",
    [
        (Pmu(ICE_LAKE), [], OF_ICE_LAKE),
        (Pmu(ICE_LAKE), ["-e", "topdown:u"], OF_ICE_LAKE),
        (Pmu(ICE_LAKE), ["-e", "topdown-bad-spec"], [None, 0.1, None, None]),
        (Pmu(GRACEMONT), ["--topdown"], OF_GRACEMONT),
        (Pmu(SKYLAKE), ["--topdown"], OF_SKYLAKE),
        (Pmu(SKYLAKE), [], [None] * 4),
        (Pmu(SKYLAKE_SMT, counters=4), ["--topdown"], [None, None, None, None]),
        (Pmu(SKYLAKE_SMT), ["--topdown", "-a"], OF_SKYLAKE),
        (Pmu(SKYLAKE, counters=5, held=1), ["--topdown"], OF_SKYLAKE),
    ],
)
def test_stat_gives_the_top_down_metrics(tmp_path, pmu, words, expected):
    if "-a" in words:
        need("whole_host")
    assert causes(stat(tmp_path, [pmu], *words)["metrics"]) == expected


def test_top_down_events_are_shown_listed_and_refused_with_a_reason(tmp_path):
    prefix = simulate(tmp_path / "with", Pmu(ICE_LAKE))
    assert "# 30.00% of slots backend bound" in tally("stat", "true", prefix=prefix).stderr
    listed = tally("list", "topdown", prefix=prefix).stdout.split()
    assert {"topdown", *(f"cpu/{part}/" for part in PARTS)} <= set(listed)
    sampled = tally("record", "-e", PARTS[0], "-o", "/dev/null", "true", status=1, prefix=prefix)
    assert "it can only be counted" in sampled.stderr
    assert "no top-down events" in stat(tmp_path, [Pmu()], "--topdown")["events"][1]["problem"]


def test_each_cpu_has_top_down_metrics_of_its_own(tmp_path):
    need("whole_host")
    audit = stat(tmp_path, [Pmu(ICE_LAKE)], "--topdown", "-a", "-A")
    assert causes(audit["metrics"], "@CPU0") == OF_ICE_LAKE


@pytest.mark.skipif(os.cpu_count() < 2, reason="it takes two CPUs")
@pytest.mark.parametrize("asked", ["topdown", "{slots," + ",".join(PARTS) + "}"])
def test_each_kind_of_core_has_its_own_top_down_group(tmp_path, asked):
    need("whole_host")
    large = Pmu(ICE_LAKE, "cpu_core", cpus=[0])
    small = Pmu(GRACEMONT, "cpu_atom", 10, cpus=list(range(1, os.cpu_count())))
    audit = stat(tmp_path, [large, small], "-a", "-e", asked)
    assert sorted(groups(audit)) == [
        [f"cpu_atom/{name}/" for name in PARTS],
        [f"cpu_core/{name}/" for name in ["slots", *PARTS]],
    ]
    assert causes(audit["metrics"], "cpu_core") == OF_ICE_LAKE
    assert causes(audit["metrics"], "cpu_atom") == OF_GRACEMONT


@pytest.fixture
def metrics_of_agent(collector, start_agent, spawn, tmp_path):
    """What the collector makes of an agent's first windows."""
    process = spawn(workloads.build("steps.c"), "naps=1000000")

    def measure(pmu, key=None):
        prefix = simulate(tmp_path / "pmu", pmu)
        config = tmp_path / "agent.conf"
        config.write_text(f"flush = 100ms\n[capture default]\npid = {process.pid}\n{key}\n")
        words = ["--config", config] if key else ["-p", process.pid, "--flush", "100ms"]
        agent = start_agent(collector.url, *words, prefix=prefix)
        wait_for(lambda: collector.json("/v1/counters", event="*")["metrics"], "a metric")
        agent.stop()
        return collector.json("/v1/counters", event="*")

    return measure


@pytest.mark.parametrize(
    "pmu, key, expected",
    [(Pmu(ICE_LAKE), None, OF_ICE_LAKE), (Pmu(SKYLAKE), "counters = topdown", OF_SKYLAKE)],
)
def test_the_collector_gives_the_top_down_metrics(metrics_of_agent, pmu, key, expected):
    answer = metrics_of_agent(pmu, key)
    assert causes(answer["metrics"]) == expected and causes(answer["audit"]["metrics"]) == expected
    assert all(metric["group"] is not None for metric in answer["metrics"])


PER_INSTRUCTION = {"ipc", "cache_misses_per_instruction", "branch_misses_per_instruction"}
PER_PAIR = {"ipc", "cache_miss_rate", "branch_miss_rate"}


@pytest.mark.parametrize(
    "counters, held, in_one_group",
    [(5, 1, PER_INSTRUCTION), (4, 1, PER_PAIR), (2, 0, PER_PAIR), (2, 1, set())],
)
def test_the_default_counters_fit_what_is_free(metrics_of_agent, counters, held, in_one_group):
    answer = metrics_of_agent(Pmu(counters=counters, held=held))
    values = {metric["name"]: metric["value"] for metric in answer["metrics"]}
    assert {m["name"] for m in answer["metrics"] if m["group"] is not None} == in_one_group
    assert values["ipc"] == pytest.approx(1.5, rel=0.1) and values.keys() >= PER_INSTRUCTION
    assert "not_scheduled" not in codes(answer["audit"], None)


def test_stats_pairs_are_counted_where_the_watchdog_leaves_one_counter(tmp_path):
    audit = stat(tmp_path, [Pmu(counters=2, held=1)])
    assert [event["state"] for event in audit["events"][-4:]] == ["counted"] * 4
    assert [metric["group"] for metric in audit["metrics"]] == [None] * 3
