"""stat, record, report, list and doctor, as a person uses them."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import AGENT, wait_for, workloads
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.marks import AS_NOBODY

COMMANDS = ["run", "stat", "record", "report", "diff", "list", "doctor"]
FAULTS = ["-e", "page-faults:u", "-c", 100]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    need("own_tasks")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def recording(steps, tmp_path_factory):
    """The path and the JSON of two runs."""
    need("own_tasks")
    path = tmp_path_factory.mktemp("recording") / "faults.tally"
    return path, audited("record", *FAULTS, "-r", 2, "-o", path, steps, "pages=2000")


def folded(*words, **options):
    return workloads.read_folded(tally("report", "--format", "folded", *words, **options).stdout)


def weight_of(result):
    return sum(event["ledger"]["sampled"] + event["ledger"]["lost"] for event in events(result))


def test_help_and_version():
    assert all(command in tally("--help").stdout for command in COMMANDS)
    assert re.fullmatch(r"tally-agent \d+\.\d+\.\d+\n", tally("--version").stdout)
    for command in COMMANDS:
        assert f"tally-agent {command}" in tally(command, "--help").stdout.split("Examples:")[1]
    assert tally("help", "stat").stdout == tally("stat", "--help").stdout


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "Usage"),
        ("recrod", "did you mean 'record'"),
        ("stat", "nothing to measure"),
        ("stat -p 1 -C 0", "one target"),
        ("stat -p x", "'x' is not an ID"),
        ("stat -r 0 touch ran", "-r takes"),
        ("stat -r 2 -a", "needs a command"),
        ("stat -I 1 touch ran", "at least 10ms"),
        ("stat -e page-fautls touch ran", "page-faults"),
        ("record -c 1 -F 9 touch ran", "not both"),
        ("record -c 0 touch ran", "-c takes"),
        ("record --call-graph lbr touch ran", "auto, fp or none"),
        ("record --capture a/b touch ran", "capture"),
        ("record --capture default touch ran", "always-on"),
        ("report perf.data --capture default", "always-on"),
        ("record --collector ftp://127.0.0.1 touch ran", "http"),
        ("record -o - --json - touch ran", "different files"),
        ("report", "one file"),
        ("report x --format flame", "folded"),
        ("list a b", "one pattern"),
    ],
)
def test_a_usage_error_exits_with_2_and_changes_nothing(line, complaint):
    assert complaint in tally(*line.split(), status=2).stderr
    assert os.listdir() == []


@pytest.mark.parametrize("command", ["stat", "record"])
def test_the_status_and_the_output_are_the_commands(command):
    done = tally(command, "sh", "-c", "cat; exit 7", status=7, input="its own\n")
    assert done.stdout == "its own\n"
    assert "verdict: sound" in done.stderr
    tally(command, "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)
    assert "no-such-program" in tally(command, "no-such-program", status=127).stderr


def test_a_recording_on_standard_output_is_not_mixed_with_the_commands():
    done = tally("record", *FAULTS, "-o", "-", "echo", "its own", text=False)
    assert b"its own\n" in done.stderr
    tally("report", "-", input=done.stdout, text=False)


def test_a_failure_leaves_the_last_recording_and_a_bad_path_runs_nothing(tmp_path):
    (tmp_path / "run.tally").write_text("precious")
    tally("record", "no-such-program", status=127)
    assert (tmp_path / "run.tally").read_text() == "precious"
    assert "cannot write" in tally("record", "-o", "no/such", "touch", "ran", status=1).stderr
    assert "No space" in tally("record", "-o", "/dev/full", "true", status=1).stderr
    assert os.listdir() == ["run.tally"]


def test_stat_gives_the_mean_and_spread_of_repeats(steps):
    script = f"echo >>runs; exec {steps} pages=$(($(wc -l <runs) * 1000))"
    done = tally("stat", "-e", "page-faults", "-r", 3, "--json", "-", "sh", "-c", script)
    counts = [event["count"] for event in events(json.loads(done.stdout))]
    mean, spread = re.search(r"([\d,]+)  page-faults.*\+- ([\d.]+)%", done.stderr).groups()
    assert int(mean.replace(",", "")) == pytest.approx(sum(counts) / 3, abs=0.5)
    assert float(spread) == pytest.approx(100 * 1000 / (sum(counts) / 3), rel=0.1)


def test_intervals_add_up_to_the_total(steps):
    done = tally("stat", "-e", "task-clock", "-I", 10, "--json", "-", steps, "naps=300")
    result = json.loads(done.stdout)
    counts = [interval["events"][0]["count"] for interval in result["intervals"]]
    assert sum(counts) == events(result)[0]["count"]
    assert len(re.findall(r"^ +[\d.]+ s .* task-clock", done.stderr, re.M)) == len(counts) > 1


def test_an_event_that_does_not_open_is_unknown_and_the_rest_count():
    done = tally("stat", "-e", "software/config=999/,page-faults", "--json", "-", "true")
    absent, present = json.loads(done.stdout)["runs"][0]["events"]
    assert (absent["state"], absent["count"]) == ("not_supported", None)
    assert present["count"] > 0
    assert "<not supported>" in done.stderr


def test_strict_fails_on_a_warning():
    brief = ["sh", "-c", "for i in $(seq 30); do /bin/true; done"]
    flags = ["--strict", "-e", "page-faults", "-c", 200]
    assert "warning short_lived_tasks" in tally("record", *flags, *brief, status=3).stderr
    tally("report", "--strict", "run.tally", status=3)
    tally("stat", "--strict", "true")


def test_a_duration_ends_the_command():
    assert audited("stat", "--duration", "50ms", "sleep", 1000)["runs"][0]["exit_status"] == 0


@pytest.mark.parametrize("target", ["command", "process"])
def test_an_interrupt_keeps_the_recording(spawn, tmp_path, target):
    busy = [workloads.build("split.c"), 1000]
    words = busy if target == "command" else ["-p", spawn(*busy).pid]
    agent = spawn(AGENT, "record", "--flush", "100ms", "--json", "audit", *words)
    wait_for(lambda: b"split;" in _report_so_far(), "samples to be written as it goes")
    agent.send_signal(signal.SIGTERM if target == "command" else signal.SIGINT)
    assert agent.wait(60) == (128 + signal.SIGTERM if target == "command" else 0)
    result = json.loads((tmp_path / "audit").read_text())
    assert sum(folded("run.tally").values()) == weight_of(result) > 0


def _report_so_far():
    line = [AGENT, "report", "run.tally", "--format", "folded"]
    return subprocess.run(line, capture_output=True).stdout


def test_ctrl_c_at_a_terminal_reaches_the_command_once(spawn, tmp_path):
    terminal, its_side = os.openpty()
    script = "trap 'echo >>interrupts; stop=1' INT; echo ready; until [ $stop ]; do :; done; exit 9"
    line = ["setsid", "--ctty", "--wait", AGENT, "stat", "-r", 5, "--json", "audit"]
    agent = spawn(*line, "sh", "-c", script, stdin=its_side, stdout=subprocess.PIPE)
    assert agent.stdout.readline() == b"ready\n"
    os.write(terminal, b"\x03")
    assert agent.wait(60) == 9
    assert (tmp_path / "interrupts").read_text() == "\n"
    assert len(json.loads((tmp_path / "audit").read_text())["runs"]) == 1
    os.close(terminal)
    os.close(its_side)


def test_a_long_recording_shows_progress(spawn):
    agent = spawn(AGENT, "record", "cat", stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any(re.match(r"recording: \d+s, \d+ samples kept", line) for line in agent.stderr)
    agent.stdin.close()
    assert agent.wait(60) == 0


def test_an_ordinary_user_measures_their_own_command(steps, public_path):
    need("own_tasks", *AS_NOBODY)
    agent, program = shutil.copy(AGENT, public_path), shutil.copy(steps, public_path)
    user = {"prefix": AS_NOBODY, "program": agent, "cwd": public_path}
    doctor = subprocess.run([*AS_NOBODY, agent, "doctor"], capture_output=True, text=True)
    assert re.search(r"ok +sampling", doctor.stdout), doctor.stdout
    [event] = events(audited("stat", "-e", "page-faults", program, "pages=1000", **user))
    assert 1000 <= event["count"] < 1200
    result = audited("record", "-c", 1_000_000, program, "spin=30", "syscalls=200000", **user)
    assert result["verdict"] == "sound"
    assert any("main" in frames for frames in folded("run.tally", **user))


def test_every_format_and_the_audit_agree_with_the_recording(recording):
    path, result = recording
    stacks = folded(path)
    assert sum(stacks.values()) == weight_of(result)
    assert max(stacks, key=stacks.get)[-1] == "touch_pages"
    taken = sum(e["samples"]["kept"] + e["samples"]["lost"] for e in events(result))
    assert sum(folded(path, "--value", "samples").values()) == taken
    assert "touch_pages" in tally("report", path).stdout
    pprof = tally("report", path, "--format", "pprof", text=False).stdout
    assert b"touch_pages" in gzip.decompress(pprof)
    assert events(audited("report", path)) == events(result)
    assert "it has page-faults:u" in tally("report", path, "-e", "cycles", status=2).stderr
    assert "takes two events" in tally("report", path, "--format", "ratios", status=2).stderr
    assert "different files" in tally("report", path, "-o", path, status=2).stderr


def test_a_batch_that_is_there_twice_counts_once(recording):
    path, result = recording
    twice = tally("report", "-", "--format", "folded", input=path.read_bytes() * 2, text=False)
    assert sum(workloads.read_folded(twice.stdout.decode()).values()) == weight_of(result)


def test_a_damaged_recording_is_reported_up_to_the_damage(recording, tmp_path):
    path, result = recording
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    done = tally("report", "cut", "--json", "-", status=1)
    assert "cut is damaged" in done.stderr
    assert events(json.loads(done.stdout)) == events(result)[:1]
    assert "batches_missing" in codes(json.loads(done.stdout))
    for content in [b"", b"hello\n" * 100]:
        (tmp_path / "other").write_bytes(content)
        assert "neither a recording nor" in tally("report", "other", status=1).stderr


def test_a_recording_reaches_a_collector_by_any_way(recording, steps, collector):
    def total(result):
        query = {"capture": result["capture"], "event": "page-faults:u"}
        return collector.json("/v1/profile", **query)["total"]

    path, result = recording
    collector.post("/v1/batches", path.read_bytes()).ok()
    assert total(result) == weight_of(result)
    tally("report", path, "--collector", collector.url)
    assert total(result) == weight_of(result)

    direct = audited("record", *FAULTS, "--collector", collector.url, steps, "pages=1000")
    assert direct["capture"] != result["capture"]
    linked = collector.request("GET", direct["url"].removeprefix(collector.url)).ok().json()
    assert linked["total"] == total(direct) == weight_of(direct)
    assert linked["audit"]["events"][0]["ledger"] == events(direct)[0]["ledger"]
    assert os.listdir() == [collector.folder.name]


def test_a_recording_that_is_refused_is_saved(steps, start_collector, tmp_path):
    (tmp_path / "token").write_text("a-token-that-the-command-lacks")
    collector = start_collector("--token-file", tmp_path / "token")
    flags = [*FAULTS, "--capture", "mine", "--collector", collector.url]
    result = audited("record", *flags, steps, "pages=1000", status=1)
    assert sum(folded("mine.tally").values()) == weight_of(result)
    tally("report", "mine.tally", "--collector", collector.url, "--collector-token-file", "token")


def test_a_hostile_name_stays_text(steps, tmp_path):
    program = shutil.copy(steps, tmp_path / "a\x1b[2J\nb")
    recorded = tally("record", *FAULTS, program, "pages=1000")
    reported = tally("report", "run.tally")
    assert "\x1b" not in recorded.stderr + reported.stdout + reported.stderr


def test_list_shows_events_that_count():
    names = [event["name"] for event in audited("list", "*-faults")["events"]]
    assert "page-faults" in names and "cpu-clock" not in names
    result = audited("stat", "-e", ",".join(names), "true")
    assert {event["state"] for event in result["runs"][0]["events"]} == {"counted"}
    assert re.search(r"^software:\n  cpu-clock", tally("list", "software").stdout)


def test_doctor_passes_its_known_answers_and_names_a_holder(spawn):
    holder = spawn(AGENT, "stat", "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdin.write(b"\n")
    holder.stdin.flush()
    holder.stdout.readline()
    report = subprocess.run([AGENT, "doctor", "--json", "-"], capture_output=True).stdout
    checks = json.loads(report)["checks"]
    status = {check["name"]: check["status"] for check in checks}
    assert [status[name] for name in ["counting", "sampling", "grouping"]] == ["ok"] * 3
    assert status["scaling"] == ("ok" if len(os.sched_getaffinity(0)) > 1 else "skipped")
    assert "nmi_watchdog" in status
    assert any(f"tally-agent (pid {holder.pid})" in check["detail"] for check in checks)
