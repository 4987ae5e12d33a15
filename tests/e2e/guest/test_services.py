"""Accounts on cgroup v2, each service's hardware counters, and the wall clock on arm64."""

import json
from collections import Counter

import pytest
from harness import batches, stacks
from harness import guest as emulated

pytestmark = pytest.mark.slow

INSTRUCTIONS = 400_000_000
SCRIPT = f"""
cd /sys/fs/cgroup
echo +cpu +memory +io >cgroup.subtree_control
mkdir held.service counted.service
echo 25000 100000 >held.service/cpu.max
cd /out
inside() {{ sh -c 'echo 0 >/sys/fs/cgroup/$0/cgroup.procs; exec "$@"' "$@"; }}

# The emulator counts both CPUs' instructions on each, so all work stays on one.
taskset -p 1 $$
mkfifo /tmp/log
tally-agent run --state /tmp/state --collector http://127.0.0.1:1 --flush 500ms \
    --call-graph none --service-counters 2 2>/tmp/log &
agent=$!
exec 3</tmp/log
read line <&3
sleep 2
inside held.service sh -c 'dd if=/dev/zero of=/tmp/memory bs=1M count=16; steps spin=300'
inside counted.service sh -c 'steps spin=20; sleep 1.2; steps loop={INSTRUCTIONS // 2}'
kill $agent
wait
cat /tmp/state/spool/*.tally >batches
cp /sys/fs/cgroup/held.service/cpu.stat /sys/fs/cgroup/held.service/cpu.pressure .

tally-agent record -e wall-clock -o waits --json waits.json -- waits 1 timer deadlock >truth
"""


@pytest.fixture(scope="module")
def result(guest):
    return guest(SCRIPT, files=[emulated.build("steps.c"), emulated.build("waits.c")])


def counts(result, unit, column="counter_count", combine=sum):
    found = {}
    for batch in batches.decode(result.files["batches"]):
        width, at = len(batch.label_names), list(batch.label_names).index(b"unit")
        for reading in batch.readings:
            values = getattr(reading, column)
            for label_set, value in zip(reading.counter_label_set, values, strict=False):
                if batch.strings[batch.label_values[label_set * width + at]] == unit.encode():
                    found.setdefault(reading.event.decode(), []).append(value)
    return Counter({event: combine(values) for event, values in found.items()})


def microseconds(text, key):
    return pytest.approx(int(text.split(key)[1].split()[0]) * 1000, rel=0.05)


def test_a_quota_on_version_2(result):
    held, stat = counts(result, "held.service"), result.text("cpu.stat")
    assert held["cgroup-cpu"] == microseconds(stat, "usage_usec")
    assert held["cgroup-throttled"] == microseconds(stat, "throttled_usec") != 0
    assert held["cgroup-cpu-pressure"] == microseconds(result.text("cpu.pressure"), "total=")
    most = counts(result, "held.service", combine=max)["cgroup-memory"]
    assert most == pytest.approx(16 << 20, rel=0.1)


def test_a_service_has_its_own_instructions_cycles_and_times(result):
    counted = counts(result, "counted.service", "counter_estimate")
    assert counted["instructions"] == pytest.approx(INSTRUCTIONS, rel=0.05)
    assert counted["instructions"] / counted["cycles"] == pytest.approx(1, rel=0.02)
    enabled = counts(result, "counted.service", "counter_enabled_ns")["instructions"]
    running = counts(result, "counted.service", "counter_running_ns")["instructions"]
    assert 0 < running <= enabled


def test_waits_on_arm64(result):
    audit = json.loads(result.text("waits.json"))["runs"][0]
    ledger = audit["events"][0]["ledger"]
    assert ledger["sampled"] == pytest.approx(audit["events"][0]["count"], rel=0.1)
    found = stacks.read(result.files["waits"])
    deadlocked = [stack for stack in found if "take_in_order" in stack.names]
    assert {stack.ending for stack in deadlocked} == {"root"}
    assert stacks.total(deadlocked) == pytest.approx(stacks.total(found) / 2, rel=0.15)
    assert any("futex_wait" in [frame.name for frame in stack.frames] for stack in deadlocked)
