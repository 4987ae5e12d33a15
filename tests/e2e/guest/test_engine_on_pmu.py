"""
The engine on an emulated arm64 machine, whose PMU has a cycle counter and six others, and whose
CPUs and sysctls the tests may change. Instructions are counted exactly, and each takes a cycle.
"""

import json
import re

import pytest
from harness import guest as emulated

INSTRUCTIONS = 50_000_000
LONG = 300_000_000  # enough for many turns at the counters
EIGHT = ",".join(["instructions:u"] * 8)
EIGHT_PINNED = ",".join(["instructions:uD"] * 8)
THREE, FOUR, SIX = (",".join(["instructions"] * n) for n in (3, 4, 6))
GETPPID = "syscalls:sys_enter_getppid"

SCRIPT = f"""
tally() {{ name=$1; shift; tally-agent "$@" 2>$name.text || echo "exit status $?" >>$name.text; }}
stat() {{ name=$1; shift; tally $name stat --json $name "$@"; }}
record() {{ name=$1; shift; tally $name record --json $name -o /tmp/run.tally "$@"; }}
loop="steps loop={INSTRUCTIONS // 2}"

# The emulator counts both CPUs' instructions on each, so all work stays on one.
taskset -p 1 $$

stat multiplexed -e cycles:u,{EIGHT} -- steps loop={LONG // 2}
stat pinned -e {EIGHT_PINNED} -- $loop
stat ipc -e '{{cycles,instructions}}:u' -- $loop
stat large -e '{{{EIGHT}}},cycles' -- true
pmu=$(basename /sys/bus/event_source/devices/armv8*)
stat spelled -e instructions:u,r8:u,inst_retired:u,$pmu/event=0x8/u -- $loop
record overflows -e '{{instructions/period=1000000/,instructions/period=2000000/}}:uD' \
    --call-graph fp -- $loop
record moving -e instructions:u -c 1000000 --call-graph fp \
    -- steps cpu=0 spin=10 cpu=1 spin=10
record reads -e '{{cycles,instructions}}:uS' -c 1000000 --call-graph fp -- $loop
tally-agent list >list
uname -r >release

# Another program holds every counter for a while, and then lets go.
mkfifo /tmp/held /tmp/release
stat holder -a -e '{{{SIX}}}:D' -- sh -c 'echo >/tmp/held; read line </tmp/release' &
read line </tmp/held
stat rearmed -a -e instructions:uD \
    -- sh -c "sleep 1.5; echo >/tmp/release; sleep 2.5; $loop"
wait

# Another holds four of the six, as a watchdog holds one. A group of three opens, and never runs.
stat watchdog -a -e '{{{FOUR}}}:D' -- sh -c 'echo >/tmp/held; read line </tmp/release' &
read line </tmp/held
stat starved -e '{{{THREE}}}:u' -- $loop
stat weak -e '{{{THREE}}}:uW' -- $loop
stat fitting -e '{{instructions,instructions}}:uW' -- $loop
echo >/tmp/release
wait

mkdir /sys/fs/cgroup/inside
stat bare -G inside -e page-faults -- true
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
record cgroup -G inside -e {GETPPID} --call-graph none -- sh -c \
    'steps syscalls=500; echo 0 >/sys/fs/cgroup/inside/cgroup.procs; exec steps forks=1 syscalls=30'

online=/sys/devices/system/cpu/cpu1/online
work="steps cpu=1 syscalls=100 spin=50"
record hotplug -a -e {GETPPID},cpu-clock --call-graph fp -- sh -c \
    "$work; echo 0 >$online; sleep 2.5; echo 1 >$online; sleep 2.5; $work"
stat blink -a -e '{{cycles,{GETPPID}}}' -- sh -c \
    "$work; echo 0 >$online; echo 1 >$online; sleep 2.5; $work"
echo 0 >$online
record latecomer -e {GETPPID} --call-graph none -- sh -c "echo 1 >$online; exec $work"

echo 500 >/proc/sys/kernel/perf_event_max_sample_rate
record lowered -F 4000 --call-graph fp -- steps spin=100
record idle -a --call-graph none -- sleep 10
record too_fast -a -c 200000 --call-graph none -- steps spin=300
"""


class Run:
    def __init__(self, result, name):
        self.text = result.text(f"{name}.text")
        print(self.text)
        assert "exit status" not in self.text
        self.audit = json.loads(result.text(name))["runs"][0]
        self.events = self.audit["events"]
        self.findings = {finding["code"]: finding["severity"] for finding in self.audit["findings"]}


@pytest.fixture(scope="module")
def result(guest):
    return guest(SCRIPT, files=[emulated.build("steps.c")])


def near(value, percent=1):
    return pytest.approx(value, rel=percent / 100)


def test_multiplexed_counts_are_scaled_to_the_truth(result):
    run = Run(result, "multiplexed")
    for event in run.events[1:]:
        assert event["state"] == "scaled" and event["count"] < 0.9 * LONG
        assert event["scaled"] == near(LONG)
    assert "multiplexed" in run.findings and "duplicates_disagree" not in run.findings


def test_pinned_groups_that_lose_their_place_are_not_zero(result):
    run = Run(result, "pinned")
    assert [event["count"] for event in run.events[:6]] == [near(INSTRUCTIONS)] * 6
    assert [(e["state"], e["scaled"]) for e in run.events[6:]] == [("not_counted", None)] * 2
    assert run.findings["not_scheduled"] == "warning"


def test_a_pinned_group_is_rearmed_once_there_is_room(result):
    run = Run(result, "rearmed")
    (event,) = run.events
    assert event["count"] > INSTRUCTIONS and event["running_ns"] < 0.8 * event["enabled_ns"]
    assert run.findings["not_scheduled"] == "warning"


def test_ipc_comes_from_one_group(result):
    run = Run(result, "ipc")
    assert [metric["value"] for metric in run.audit["metrics"]] == [near(1)]
    assert run.audit["verdict"] == "sound"


def test_a_group_too_large_for_the_pmu_is_named(result):
    run = Run(result, "large")
    assert [event["state"] for event in run.events] == ["not_counted"] * 8 + ["counted"]
    assert run.findings["not_scheduled"] == "warning"
    assert "fits the first 6 of its 8 events" in run.text


def test_a_weak_group_is_split_if_it_opens_but_would_never_run(result):
    assert [event["state"] for event in Run(result, "starved").events] == ["not_counted"] * 3
    assert [event["scaled"] for event in Run(result, "weak").events] == [near(INSTRUCTIONS, 5)] * 3
    assert [event["group"] for event in Run(result, "fitting").events] == [0, 0]


def test_each_spelling_of_an_event_counts_the_same(result):
    assert [event["count"] for event in Run(result, "spelled").events] == [near(INSTRUCTIONS)] * 4
    assert "instructions" in result.text("list") and "/inst_retired/" in result.text("list")


def test_overflows_are_reconciled_with_the_counter(result):
    """This PMU really misses overflows, and the audit must say so exactly when it has."""
    run = Run(result, "overflows")
    missed = 0
    for event, period in zip(run.events, [1_000_000, 2_000_000], strict=True):
        assert sum(event["ledger"].values()) == event["count"] == near(INSTRUCTIONS, 3)
        assert event["ledger"]["sampled"] == event["samples"]["kept"] * period
        assert event["ledger"]["pending"] < 2 * period
        missed = max(missed, event["count"] // period - event["samples"]["kept"])
    assert missed < 3 or run.findings["samples_unexplained"] == "warning"
    assert "group_skew" not in run.findings


def test_a_task_that_moves_between_cpus_is_not_taken_for_multiplexed(result):
    (event,) = Run(result, "moving").events
    assert (event["state"], event["scaled"]) == ("counted", event["count"])
    assert event["count"] > 15_000_000


def test_group_reads_carry_the_members_progress(result):
    run = Run(result, "reads")
    cycles, instructions = run.events
    assert instructions["ledger"]["sampled"] == near(INSTRUCTIONS, 5)
    assert instructions["ledger"]["unexplained"] == 0 and cycles["samples"]["kept"] > 10
    # Linux 6.12 lets a group that is read in samples be inherited.
    linux = tuple(map(int, re.match(r"(\d+)\.(\d+)", result.text("release")).groups()))
    assert ("does not follow new threads" in run.text) == (linux < (6, 12))


def test_a_cgroup_is_measured_alone(result):
    (event,) = Run(result, "cgroup").events
    assert (event["count"], event["samples"]["kept"]) == (60, 60)
    assert "cgroup.subtree_control" in result.text("bare.text")


def test_a_cpu_is_measured_again_when_it_comes_back(result):
    run = Run(result, "hotplug")
    calls, clock = run.events
    assert calls["count"] == calls["samples"]["kept"] >= 200
    assert clock["state"] == "counted" and "samples_unexplained" not in run.findings


def test_a_cpu_that_was_offline_for_only_a_moment_is_noticed(result):
    assert Run(result, "blink").events[1]["count"] >= 200


def test_a_command_is_followed_to_a_cpu_that_was_offline(result):
    (event,) = Run(result, "latecomer").events
    assert event["count"] == event["samples"]["kept"] >= 100


def test_a_frequency_above_the_kernels_maximum_is_lowered(result):
    run = Run(result, "lowered")
    assert "sampling at 500 Hz, not 4000" in run.text
    assert 2_000_000 <= run.events[0]["period"]["min"] < 2_400_000


def test_an_idle_host_has_nothing_throttled_at_a_lowered_maximum(result):
    """The kernel does throttle the clock, but only on CPUs that are idle and have no tick."""
    run = Run(result, "idle")
    (event,) = run.events
    assert (event["throttles"], event["throttled_ns"], event["ledger"]["throttled"]) == (0, 0, 0)
    assert run.audit["verdict"] == "sound" and event["ledger"]["unexplained"] == 0


def test_work_that_is_really_throttled_is_reported(result):
    """Of the 20 samples in a tick of 4 ms, the kernel lets two through."""
    run = Run(result, "too_fast")
    (finding,) = [f for f in run.audit["findings"] if f["severity"] == "warning"]
    # The emulator's ticks come late on a busy machine, and idle time is never throttled.
    assert finding["code"] == "throttled" and 0.5 < finding["share"] < 1
