"""The five mailing-list cases, live through the kernel. cases_test.c has their reported figures."""

import json
import os
from collections import Counter

import pytest
from harness import guest as emulated
from harness import workloads
from harness.commands import audited, codes, events, tally
from harness.marks import needs_feature

pytestmark = needs_feature("own_tasks")

ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
NO_STACKS = ["--call-graph", "none", "-o", "/dev/null"]
INSTRUCTIONS = 400_000_000


@pytest.fixture(scope="module")
def with_a_pmu(guest):
    loop = f"steps cpu=0 loop={INSTRUCTIONS // 2}"
    pair = "{instructions/period=1000000/u,instructions/period=2000000/u}:D"
    script = f"""
        # The emulator counts both CPUs' instructions on each, so the agent stays on the loop's.
        taskset 1 tally-agent stat -e cycles:u{",instructions:u" * 8} -I 100 --json copies \
            -- {loop} 2>table
        taskset 1 tally-agent record -e '{pair}' {" ".join(NO_STACKS)} --json pair -- {loop}
        tally-agent doctor --json doctor || echo $? >doctor-status
    """
    return guest(script, files=[emulated.build("steps.c")])


def test_a_fixed_period_gives_equal_runs_equal_recordings(steps):
    flags = ["-e", "page-faults", "-c", 100, "-r", 3, *NO_STACKS]
    result = audited("record", *flags, steps, "pages=100000", prefix=ONE_CPU)
    for event in events(result):
        assert 100_000 <= event["count"] < 100_200
        assert event["samples"] == {"kept": event["count"] // 100, "lost": 0, "dropped": 0}
        assert event["ledger"]["pending"] == event["count"] % 100
    assert result["verdict"] == "sound"


def test_frequency_mode_weighs_each_sample_by_its_period(steps, tmp_path):
    file = tmp_path / "run.tally"
    flags = ["-e", "page-faults", "-F", 1000, "-o", file]
    [event] = events(audited("record", *flags, steps, "pages=100000", prefix=ONE_CPU))
    assert event["period"]["min"] < event["period"]["max"]
    assert sum(event["ledger"].values()) == event["count"]
    stacks = workloads.read_folded(tally("report", file, "--format", "folded").stdout)
    stacks.pop(("[lost]",), None)
    assert sum(stacks.values()) == event["ledger"]["sampled"]


def test_members_of_a_pinned_group_sample_at_their_own_periods(steps):
    [idle] = events(audited("stat", "-e", "page-faults", steps, "pages=0"))
    group = "{page-faults/period=100/,page-faults/period=200/}:D"
    pages = 94_650 - idle["count"]
    result = audited("record", "-e", group, *NO_STACKS, steps, f"pages={pages}", prefix=ONE_CPU)
    leader, sibling = result["runs"][0]["events"]
    assert (leader["samples"]["kept"], sibling["samples"]["kept"]) == (946, 473)
    assert leader["count"] == sibling["count"]
    assert result["verdict"] == "sound"


@pytest.mark.slow
def test_overflows_that_hardware_misses_are_reported(with_a_pmu):
    result = json.loads(with_a_pmu.text("pair"))
    missed = 0
    for event, period in zip(result["runs"][0]["events"], [1_000_000, 2_000_000], strict=True):
        assert event["count"] == pytest.approx(INSTRUCTIONS, rel=0.02)
        missing = event["count"] // period - event["samples"]["kept"] - event["samples"]["lost"]
        assert event["ledger"]["unexplained"] == pytest.approx(missing * period, abs=2 * period)
        missed = max(missed, missing)
    # QEMU 7.2 misses about a third of the leader's. An emulator that misses none must be sound.
    assert ("samples_unexplained" in codes(result)) == (missed > 4)
    assert result["verdict"] == ("suspect" if missed > 4 else "sound")


@pytest.mark.slow
def test_doctor_finds_the_same_fault_and_no_other_in_the_pmu(with_a_pmu):
    checks = {check["name"]: check for check in json.loads(with_a_pmu.text("doctor"))["checks"]}
    assert checks["hardware counting"]["status"] == checks["hardware scaling"]["status"] == "ok"
    if json.loads(with_a_pmu.text("pair"))["verdict"] == "suspect":
        assert checks["hardware grouping"]["status"] == "failed"
        assert "less than the" in checks["hardware grouping"]["detail"]
        assert with_a_pmu.text("doctor-status") == "1\n"


@pytest.mark.long
def test_doctor_verifies_each_case_on_the_pmu(guest):
    result = guest("taskset 1 tally-agent doctor --verify --json doctor || true")
    checks = {check["name"]: check for check in json.loads(result.text("doctor"))["checks"]}
    print(*(f"{c['status']} {name}: {c['detail']}" for name, c in checks.items()), sep="\n")
    for name in ["hardware scaling", "hardware ratio", "stacks", "precise sampling", "losses"]:
        assert checks[name]["status"] == "ok", checks[name]
    assert "CPU part 0xd07" in checks["cpu"]["detail"] and "armv8" in checks["pmu"]["detail"]
    assert checks["branch trace store"]["status"] == checks["top-down"]["status"] == "skipped"


@pytest.mark.slow
def test_nine_events_on_seven_counters_are_scaled_and_agree(with_a_pmu):
    result = json.loads(with_a_pmu.text("copies"))
    for event in result["runs"][0]["events"][1:]:
        assert event["state"] == "scaled"
        assert event["count"] < event["scaled"] == pytest.approx(INSTRUCTIONS, rel=0.01)
        assert event["spread"] < 0.1
    assert result["verdict"] == "degraded"
    assert codes(result) - {"not_scheduled"} == {"multiplexed"}
    assert "[scaled: ran " in with_a_pmu.text("table")
    assert "instructions per cycle, across groups" in with_a_pmu.text("table")


def test_a_sample_with_no_stack_keeps_its_function(tmp_path):
    file = tmp_path / "run.tally"
    flags = ["-e", "page-faults:u", "-c", 1, "-r", 20, "-o", file]
    result = audited("record", *flags, "/bin/true")
    stacks = workloads.read_folded(tally("report", file, "--format", "folded").stdout)
    kinds = sum((Counter(event["stacks"] | {"endings": 0}) for event in events(result)), Counter())
    orphans = {frames: n for frames, n in stacks.items() if frames[1:2] == ("[no stack]",)}
    assert sum(stacks.values()) == sum(event["count"] for event in events(result))
    assert sum(orphans.values()) == kinds["missing"] > 0
    assert all(len(frames) > 2 for frames in orphans)
    assert "stacks_missing" in codes(result, None)


def test_kept_plus_lost_is_every_hit(steps):
    flags = ["-e", "mem:0x20000000:w:u", "-c", 1, "-m", 2, *NO_STACKS]
    result = audited("record", *flags, steps, "light=23851")
    [event] = events(result)
    assert event["count"] == 23_851
    assert 0 < event["samples"]["kept"] == 23_851 - event["samples"]["lost"]
    assert event["ledger"]["unexplained"] == 0
    assert codes(result) <= {"samples_lost"}
