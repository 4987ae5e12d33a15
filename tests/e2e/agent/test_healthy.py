"""An audit that cries wolf gets ignored: healthy runs raise no warning."""

import pytest
from harness import workloads
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.marks import needs_feature

pytestmark = needs_feature("own_tasks")

BRIEF_CHILDREN = ["sh", "-c", "for i in $(seq $0); do /bin/true; done"]
# Brief runs at ten times the default rate have as many samples as ordinary ones.
FAST = ["-c", 1_000_000]


def record_twenty(*words):
    result = audited("record", "-r", 20, *words)
    assert len(result["runs"]) == 20
    assert sum(event["samples"]["kept"] for event in events(result)) >= 20
    for event in events(result):
        terms = event["ledger"].values()
        assert None in terms or sum(terms) == event["count"]
    return result


def assert_twenty_are_sound(*words):
    result = record_twenty("-o", "/dev/null", *words)
    assert result["verdict"] == "sound", result["findings"]


def test_busy():
    assert_twenty_are_sound(workloads.build("split.c"), 0.05)


def test_sleepy():
    assert_twenty_are_sound(*FAST, workloads.build("steps.c"), "naps=100")


@pytest.mark.slow
def test_many_threads():
    assert_twenty_are_sound(*FAST, workloads.build("steps.c"), "threads=15", "spin=6")


@pytest.mark.slow
def test_user_mode_alone():
    steps = workloads.build("steps.c")
    assert_twenty_are_sound("-e", "cpu-clock:u", *FAST, steps, "loop=30000000", "syscalls=200000")


def test_many_short_processes_system_wide(tmp_path):
    need("whole_host")
    result = record_twenty("-a", "-o", tmp_path / "run", *BRIEF_CHILDREN, 40)
    # Whatever else runs on this host may really lack stacks, so judge those by ours alone.
    assert codes(result) <= {"stacks_missing"}, result["findings"]
    stacks = workloads.read_folded(tally("report", tmp_path / "run", "--format", "folded").stdout)
    ours = {frames: weight for frames, weight in stacks.items() if frames[0] in ("sh", "true")}
    broken = [w for frames, w in ours.items() if frames[1] in ("[no stack]", "[truncated]")]
    assert sum(broken) < 0.2 * sum(ours.values())


@pytest.mark.slow
@pytest.mark.alone
def test_frequent_wakeups_are_said_to_part_samples_from_cpu_stat():
    """The two ends of the pipe wake each other for every few bytes."""
    need("whole_host")
    pipe = ["sh", "-c", "timeout 2 dd if=/dev/zero bs=128K | dd of=/dev/null bs=4K; true"]
    result = audited("record", "-a", "--call-graph", "none", "-o", "/dev/null", *pipe)
    (note,) = [found for found in result["findings"] if "cpu.stat" in found["message"]]
    assert (note["code"], note["severity"]) == ("accounts_disagree", "note")


def test_children_too_brief_to_be_sampled_are_named():
    result = audited("record", "-o", "/dev/null", *BRIEF_CHILDREN, 400)
    [event] = events(result)
    assert codes(result) == {"short_lived_tasks"}
    assert result["verdict"] == "degraded"
    assert event["ledger"]["short_lived"] > event["count"] / 4
    assert "-a" in result["findings"][0]["advice"]
