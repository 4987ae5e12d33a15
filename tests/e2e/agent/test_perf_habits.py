"""perf's options mean what they do to perf, or say what to use instead. Uprobes too."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import AGENT, stacks, workloads
from harness.commands import audited, events, tally
from harness.marks import needs_command, needs_root

MOUNT_TRACEFS = 'mount -t tracefs nodev /sys/kernel/tracing && exec "$@"'
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", MOUNT_TRACEFS, "sh"]
WRITES = "mem:0x20000000:w:u"


def count(*words, **options):
    return events(audited("stat", *words, **options))[0]["count"]


def rows(text):
    return [line.split(",") for line in text.splitlines() if line and not line.startswith("#")]


@needs_command("perf")
@pytest.mark.parametrize("flags", [[], ["-r", "2"], ["-I", "2000"]], ids=" ".join)
def test_csv_has_the_columns_of_perfs(steps, tmp_path, flags):
    words = ["stat", "-x,", *flags, "-e", f"{WRITES},task-clock:u", "-o"]
    work = ["--", steps, "light=70", "spin=30"]
    tally(*words, tmp_path / "ours", *work)
    subprocess.run(["perf", *words, tmp_path / "perfs", *work], check=True)
    ours, perfs = (rows((tmp_path / name).read_text()) for name in ["ours", "perfs"])

    def shape(row):
        """Up to the share of time counted. Derived metrics follow, and are each tool's own."""
        return len(row), [re.sub(r"\s*\d+", "0", field) for field in row[:-2] if ":" not in field]

    assert [shape(row) for row in ours[:2]] == [shape(row) for row in perfs[:2]]
    at = flags[:1] == ["-I"]
    assert sum(int(r[at]) for r in ours if r[at + 2] == WRITES and r[at].isdigit()) == 70


@needs_root
def test_each_cpu_is_counted_apart():
    done = tally("stat", "-x,", "-a", "-A", "-e", "cpu-clock", "sleep", "0.1")
    found = [row for row in rows(done.stderr) if "cpu-clock" in row]
    assert [row[0] for row in found] == [f"CPU{n}" for n in range(os.cpu_count())]
    assert all(float(row[1]) >= 100 for row in found)


def test_detail_adds_cache_events():
    def names(*flags):
        return {event["event"] for event in audited("stat", *flags, "true")["runs"][0]["events"]}

    first, second = names("-d") - names(), names("-dd") - names("-d")
    assert any("L1-dcache-loads" in n for n in first) and any("dTLB-loads" in n for n in second)


def test_cycles_are_sampled_or_their_replacement_is_announced(steps, tmp_path):
    done = tally("record", "-e", "cycles:u", "-o", tmp_path / "run.tally", steps, "spin=50")
    [event] = events(audited("report", tmp_path / "run.tally"))
    announced = "in place of cycles" in done.stderr
    assert event["event"] == ("cpu-clock:u" if announced else "cycles:u")
    assert event["samples"]["kept"] > 0


def test_no_inherit_leaves_out_children(steps):
    work = ["-e", WRITES, "--", steps, "forks=2", "light=10"]
    assert (count(*work), count("-i", *work)) == (30, 10)


def test_a_delay_leaves_out_the_start(steps):
    script = f"{steps} light=10; sleep 1.5; {steps} light=3"
    assert count("-D", 750, "-e", WRITES, "--", "sh", "-c", script) == 3


def test_a_timeout_ends_the_command():
    done = subprocess.run(
        [AGENT, "stat", "-x,", "-e", "duration_time", "--timeout", "100", "sleep", "60"],
        capture_output=True,
        text=True,
        timeout=30,
    )
    [row] = [row for row in rows(done.stderr) if "duration_time" in row]
    assert int(row[0]) >= 10**8 and row[1] == "ns"


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_list_of_tasks_is_counted_together(steps, spawn, option):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    tasks = [spawn(steps, "wait", f"light={n}", **pipes) for n in (5, 11)]
    assert [task.stdout.read(1) for task in tasks] == [b"."] * 2
    ids = ",".join(str(task.pid) for task in tasks)
    start_and_wait = "echo >/proc/{0}/fd/0; tail -s.01 --pid={0} -f /dev/null"
    go = "; ".join(start_and_wait.format(task.pid) for task in tasks)
    reaper = ThreadPoolExecutor().map(subprocess.Popen.wait, tasks)
    assert count(option, ids, "-e", WRITES, "--", "sh", "-c", go) == 16
    assert list(reaper) == [0, 0]


@needs_root
def test_a_filter_on_a_tracepoint():
    flags = ["-e", "syscalls:sys_enter_read", "--filter", "fd==0 && count==1"]
    work = ["--", "dd", "bs=1", "count=9", "if=/dev/zero", "of=/dev/null"]
    assert count(*flags, *work, prefix=WITH_TRACEFS) == 9


@needs_root
def test_a_wildcard_over_every_system_call(steps):
    work = ["-e", "syscalls:sys_enter_*", "--", steps, "syscalls=12"]
    [run] = audited("stat", *work, prefix=WITH_TRACEFS)["runs"]
    counts = {event["event"]: event["count"] for event in run["events"]}
    assert len(counts) > 300 and counts["syscalls:sys_enter_getppid"] == 12


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stat --per-core", "-A"),
        ("stat -M IPC", "-e"),
        ("record -b", "perf.data"),
        ("record --switch-output", "tally-agent run"),
    ],
)
def test_the_rest_are_named_as_perfs(line, advice):
    complaint = tally(*line.split(), "true", status=2).stderr
    assert "perf" in complaint and advice in complaint


def test_the_spellings_of_perf_record(steps, tmp_path):
    flags = ["--call-graph", "dwarf,16384", "-m", "1M", "-q", "-k", "mono", "-e", WRITES, "-c", 1]
    recorded = stacks.record(tmp_path, steps, "light=9", flags=flags)
    assert stacks.total(stacks.through(recorded, "main")) == 9


@needs_root
def test_a_uprobe_counts_calls_and_shows_who_made_them(tmp_path):
    program = workloads.build("stacks/chains.c", "-fno-optimize-sibling-calls", name="probed")
    scenes = ["deep", "plain"]
    for function, calls in [("recurse_lightly", 300), ("middle%return", 1), ("main", 1)]:
        assert count("-e", f"uprobe:{program}:{function}", "--", program, *scenes) == calls
    flags = ["-e", f"uprobe:{program}:middle", "-c", 1]
    [stack] = stacks.record(tmp_path, program, "plain", flags=flags)
    assert (stack.ending, stack.names[-3:]) == ("root", ["main", "plain", "middle"])
    assert "no function" in tally("stat", "-e", f"uprobe:{program}:nope", "true", status=2).stderr
