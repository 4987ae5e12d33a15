"""The event wall-clock, against workloads that time their own waits."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import AGENT, stacks, wait_for, workloads
from harness.cgroups import own_cgroup
from harness.commands import codes, tally
from harness.marks import needs_feature

pytestmark = needs_feature("bpf")

PYTHON_WAITS = workloads.SOURCES / "python" / "waits.py"
SECOND = 1e9


@pytest.fixture(scope="module")
def waits():
    return workloads.build("waits.c")


@dataclass
class Recording:
    path: Path
    audit: dict
    truth: dict  # for each function, its nanoseconds running, runnable and blocked

    @property
    def event(self):
        return self.audit["events"][0]

    def stacks(self, match="thread_state!="):
        text = tally("report", self.path, "--format", "folded", "--match", match).stdout
        return workloads.read_folded(text)

    def weight(self, match, function="", *inner):
        wanted = [function, *inner]
        return sum(
            weight
            for stack, weight in self.stacks(match).items()
            if all(any(frame.endswith(name) for frame in stack) for name in wanted)
        )


def words_for(folder, *flags):
    files = ["-o", folder / "wall.tally", "--json", folder / "audit.json"]
    return ["record", "-e", "wall-clock", *files, *flags]


def read(folder, output=""):
    lines = [line.split() for line in output.splitlines()]
    audit = json.loads((folder / "audit.json").read_text())["runs"][0]
    return Recording(folder / "wall.tally", audit, {w[0]: list(map(int, w[1:])) for w in lines})


def record(folder, *flags):
    return read(folder, tally(*words_for(folder, *flags), cwd=folder).stdout)


def near(truth):
    return pytest.approx(truth, rel=0.05)


@pytest.mark.alone
def test_known_waits_have_their_time_their_function_and_their_state(waits, tmp_path):
    kinds = "lock timer socket crowd deadlock".split()
    found = record(tmp_path, "-F", 499, "--flush", "1s", "--", waits, 4, *kinds)
    for function, kernel in [
        ("wait_for_lock", "futex_wait"),
        ("wait_for_timer", "nanosleep"),
        ("wait_for_socket", "unix_stream_read_generic"),
        ("take_in_order", "futex_wait"),
    ]:
        asleep = found.weight("thread_state=sleeping", function, kernel)
        assert asleep == near(found.truth[function][2]), function
    running, runnable, _ = found.truth["spin_in_crowd"]
    assert found.weight("thread_state=running", "spin_in_crowd") == near(running)
    assert found.weight("thread_state=runnable", "spin_in_crowd") == near(runnable)

    # Main and the two deadlocked threads last to the end, and the other eight for the 4 s.
    assert found.event["count"] == pytest.approx((3 * 4.12 + 8 * 4.05) * SECOND, rel=0.03)
    assert found.event["ledger"]["sampled"] == pytest.approx(found.event["count"], rel=0.02)
    assert sum(found.event["ledger"].values()) == found.event["count"]
    for state, truth in [("running", running), ("runnable", runnable)]:
        assert found.event["scheduler"][state]["scheduler_ns"] == near(truth)
        assert found.event["scheduler"][state]["sampled_ns"] == near(truth)
    assert found.audit["verdict"] == "sound"


@pytest.mark.alone
def test_a_synced_write_is_io(waits, tmp_path):
    found = record(tmp_path, "-F", 499, "--", waits, 3, "sync")
    blocked = found.truth["write_and_sync"][2]
    if blocked < SECOND / 2:
        pytest.skip("needs a scratch folder on a disk")
    # The few long waits for the journal and many brief ones leave more to chance than the others.
    assert found.weight("thread_state=io", "write_and_sync") == pytest.approx(blocked, rel=0.12)


@pytest.mark.slow
@pytest.mark.alone
def test_python_and_java_waits_have_their_own_frames(tmp_path):
    source = workloads.SOURCES / "java" / "Waits.java"
    subprocess.run(["javac", "-d", tmp_path, source], check=True)
    both = f"{sys.executable} {PYTHON_WAITS} 3 >python & java -XX:-UsePerfData Waits 3; wait"
    found = record(tmp_path, "-F", 299, "--", "sh", "-c", f"{both}; cat python")
    assert len(found.truth) == 4
    for function, (_, _, spent) in found.truth.items():
        assert found.weight("thread_state=~sleeping|runnable", function) == near(spent), function


@pytest.mark.parametrize(
    ("command", "frames"),
    [
        ([sys.executable, PYTHON_WAITS], "wait_for_input"),
        (["ruby", "-e", "def ask; puts :waiting; $>.flush; $stdin.read; end; ask"], "Object#ask"),
        (["php", "-r", 'function ask() { echo "waiting\\n"; fgets(STDIN); } ask();'], "ask"),
    ],
    ids=["python", "ruby", "php"],
)
def test_an_interpreter_that_was_already_waiting_has_its_frames(command, frames, spawn, tmp_path):
    with own_cgroup() as cgroup:
        joined = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "-", *command]
        process = stacks.start_waiting(spawn, joined)
        found = record(tmp_path, "-G", cgroup, "--duration", "1.5s")
        process.kill()
        process.wait()
    assert found.event["count"] == pytest.approx(1.5 * SECOND, rel=0.2)
    assert found.weight("thread_state=sleeping", frames, "read") > 0.9 * found.event["count"]
    assert not codes(found.audit)


def test_threads_that_did_not_run_can_be_left_out(waits, spawn, tmp_path):
    process = spawn(waits, 60, "timer", "idle=200")
    wait_for(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 202, "its threads")
    time.sleep(0.3)
    found = record(tmp_path, "-p", process.pid, "--duration", "2s", "--flush", "500ms")
    lifetime = found.event["count"] / 202
    assert lifetime == pytest.approx(2 * SECOND, rel=0.2)
    assert found.weight("thread_idle=true", "idle_in_pool") == pytest.approx(
        200 * lifetime, rel=0.1
    )
    assert found.weight("thread_idle!=true", "repeat") == pytest.approx(lifetime, rel=0.1)
    assert found.weight("thread_idle=true", "repeat") == 0
    # 200 threads that wait together are worth one, so the interval is that of the looks.
    profile = json.loads(tally("report", found.path, "--format", "json").stdout)
    [pool] = [row for row in profile["functions"] if row["name"] == "idle_in_pool"]
    low, high = pool["total_interval"]
    assert high - low > 2 / found.event["looks"]


def test_time_that_the_agent_was_stopped_for_is_lost(waits, spawn, tmp_path):
    process = spawn(waits, 60, "idle=3")
    agent = spawn(AGENT, *words_for(tmp_path, "-p", process.pid, "--flush", "200ms"))
    wait_for(lambda: any(path.stat().st_size for path in tmp_path.glob("*wall.tally*")), "a batch")
    agent.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    agent.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    agent.send_signal(signal.SIGINT)
    agent.wait(60)
    found = read(tmp_path)
    assert found.event["ledger"]["lost"] == pytest.approx(4 * 1.5 * SECOND, rel=0.3)
    assert codes(found.audit) == {"samples_lost"}


def test_a_fleet_capture_of_one_service_has_its_waits(waits, spawn, collector, start_agent):
    start_agent(collector.url, "--flush", "1s")
    spawn("env", "OTEL_SERVICE_NAME=stuck", waits, 60, "deadlock")
    wait_for(lambda: collector.json("/v1/hosts")["hosts"], "the first batch")
    request = {"events": "wall-clock", "match": "service_name=stuck", "duration": "2s"}
    capture = collector.post("/v1/captures", request).ok().json()["id"]
    wait_for(lambda: collector.json(f"/v1/captures/{capture}")["state"] != "running", "its end")
    answer = collector.json("/v1/profile", capture=capture, event="wall-clock")
    totals = {row["name"]: row["total"] for row in answer["functions"]}
    assert totals["take_in_order"] == pytest.approx(2 * 2 * SECOND, rel=0.2)
    assert answer["total"] == pytest.approx(3 * 2 * SECOND, rel=0.2)
    states = collector.json("/v1/timeline", capture=capture, event="wall-clock", by="thread_state")
    assert states["series"][0]["labels"] == {"thread_state": "sleeping"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-e", "wall-clock:u"], "cannot have :u or :k"),
        (["-e", "wall-clock", "-C", "0"], "belongs to no one CPU"),
        (["-e", "cgroup-cpu", "-a"], "can only be counted"),
    ],
)
def test_a_use_that_makes_no_sense_is_refused(words, cause, tmp_path):
    done = subprocess.run(
        [AGENT, "record", *words, "--", "true"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode and cause in done.stderr.decode()


def test_without_the_right_to_load_bpf_the_error_says_so(tmp_path):
    command = [
        "setpriv",
        "--bounding-set=-bpf,-sys_admin",
        AGENT,
        *words_for(tmp_path),
        "--",
        "true",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "CAP_BPF" in done.stderr
