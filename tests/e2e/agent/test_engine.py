"""The counting and sampling engine against the real kernel, on workloads with known counts."""

import contextlib
import json
import os
import subprocess

import pytest
from harness import AGENT, batches, workloads
from harness.marks import AS_NOBODY, needs_command, needs_root

FIRST, SECOND = "mem:0x20000000/8:w:u", "mem:0x20000100/8:w:u"
EACH_HIT = ["-e", FIRST, "-c", "1", "--call-graph", "none"]
GETPPID = "syscalls:sys_enter_getppid"
CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def after_mount(mount):
    """The words that run a command in a mount namespace of its own, after `mount`."""
    return ["unshare", "--mount", "sh", "-c", f'mount {mount} && exec "$@"', "sh"]


WITH_TRACEFS = after_mount("-t tracefs nodev /sys/kernel/tracing")


class Tally:
    """Runs one `stat` or `record`, and reads back what it wrote."""

    def __init__(self, folder):
        self.audit, self.recording = folder / "audit.json", folder / "run.tally"
        self.agent, self.stderr = AGENT, ""

    def command(self, verb, *words, prefix=()):
        output = ["-o", self.recording] if verb == "record" else []
        return [str(w) for w in (*prefix, self.agent, verb, "--json", self.audit, *output, *words)]

    def run(self, *words, status=0, **options):
        done = subprocess.run(self.command(*words, **options), capture_output=True, text=True)
        self.stderr = done.stderr
        assert done.returncode == status, done.stderr
        return self.events if status == 0 else done.stderr

    @contextlib.contextmanager
    def measuring(self, *words, **options):
        """For a target: the command runs only once events are enabled, and holds them open."""
        command = self.command(*words, "--", "sh", "-c", "echo; read line; true", **options)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
            assert agent.stdout.readline() == b"\n"
            yield
        assert agent.returncode == 0

    @property
    def result(self):
        return json.loads(self.audit.read_text())

    @property
    def events(self):
        return self.result["runs"][0]["events"]

    @property
    def warnings(self):
        findings = self.result["runs"][0]["findings"]
        return {finding["code"] for finding in findings if finding["severity"] == "warning"}

    def weights(self, event):
        """By process name and innermost function."""
        report = [AGENT, "report", self.recording, "--format", "folded", "-e", event]
        folded = subprocess.run(report, capture_output=True, text=True, check=True).stdout
        weights = {}
        for frames, weight in workloads.read_folded(folded).items():
            weights[frames[0], frames[-1]] = weights.get((frames[0], frames[-1]), 0) + weight
        return weights


@pytest.fixture
def tally(tmp_path):
    return Tally(tmp_path)


@pytest.fixture
def public(public_path, steps):
    """A Tally and a workload that an ordinary user can run."""
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) != 2:
        pytest.skip("needs kernel.perf_event_paranoid at its default of 2")
    subprocess.run(["cp", AGENT, steps, public_path], check=True)
    tally = Tally(public_path)
    tally.agent = public_path / AGENT.name
    return tally, public_path / steps.name


def assert_every_hit_is_accounted(event, hits):
    samples = event["samples"]
    assert (event["count"], samples["kept"] + samples["lost"]) == (hits, hits)
    assert samples["kept"] > 0
    assert event["ledger"]["unexplained"] == event["ledger"]["pending"] == 0


@pytest.mark.parametrize("pages", [1, 2, 8, 64, 1024])
def test_kept_plus_lost_is_every_hit(tally, steps, pages):
    (event,) = tally.run("record", *EACH_HIT, "-m", pages, "--", steps, "light=10000")
    assert_every_hit_is_accounted(event, 10_000)
    assert pages < 1024 or event["samples"]["lost"] == 0


@pytest.mark.parametrize("pages", [1, 2, 16])
@pytest.mark.parametrize("then", ["light=2000", "light=0"], ids=["in the middle", "at the end"])
def test_hits_while_the_agent_is_stopped_are_counted_as_lost(tally, steps, pages, then):
    work = [f"cpu={CPUS[0]}", "light=2000", "stop", "light=4000", "continue", then]
    (event,) = tally.run("record", *EACH_HIT, "-m", pages, "--", steps, *work)
    assert_every_hit_is_accounted(event, 6000 + int(then.removeprefix("light=")))
    assert event["samples"]["lost"] > 1000
    assert "samples_lost" in tally.warnings


def test_each_event_of_a_group_has_its_own_losses(tally, steps):
    events = ["-e", f"{{{FIRST},{SECOND}}}", "-c", "1", "--call-graph", "none", "-m", "1"]
    work = ["stop", "forks=1", "heavy=500", "continue"]
    first, second = tally.run("record", *events, "--", steps, *work)
    assert_every_hit_is_accounted(first, 1000)
    assert_every_hit_is_accounted(second, 5000)


def test_a_ring_too_small_for_one_sample_is_refused(tally, steps):
    error = tally.run("record", "-m", "2", "--", steps, status=2)
    assert "too small for one sample" in error and "--call-graph" in error


@needs_root
def test_real_throttling_is_reported(tally, steps):
    event = ["-e", "sched:sched_stat_runtime", "-c", "1000", "--call-graph", "none"]
    (event,) = tally.run("record", *event, "--", steps, "loop=500000000", prefix=WITH_TRACEFS)
    assert event["throttles"] > 0 and event["ledger"]["throttled"] > 0
    assert "throttled" in tally.warnings
    assert "samples_unexplained" not in tally.warnings


@needs_root
@needs_command("perf")
def test_counts_equal_those_of_perf_stat(tally, steps):
    events = f"{FIRST},{{{SECOND},{GETPPID}}},syscalls:sys_enter_execve,sched:sched_process_fork"
    work = [steps, "forks=2", "threads=3", "heavy=100", "syscalls=777"]
    perf = [*WITH_TRACEFS, "perf", "stat", "-x;", "-e", events, "--", *work]
    lines = subprocess.run(perf, capture_output=True, text=True, check=True).stderr.splitlines()
    lines = [line for line in lines if not line.startswith("WARNING")]
    ours = tally.run("stat", "-e", events, "--", *work, prefix=WITH_TRACEFS)
    assert [event["count"] for event in ours] == [int(line.split(";")[0]) for line in lines]
    assert [event["count"] for event in ours] == [1200, 6000, 12 * 777, 0, 11]
    assert [event["group"] for event in ours] == [0, 1, 1, 2, 3]


@needs_root
def test_a_tracepoint_without_tracefs_gives_the_remedy(tally, steps):
    hidden = "umount -a -t tracefs,debugfs; " + 'exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", hidden, "sh"]
    error = tally.run("stat", "-e", GETPPID, "--", steps, prefix=prefix, status=1)
    assert "mount -t tracefs" in error


@needs_two_cpus
def test_a_task_that_moves_between_cpus_is_not_scaled(tally, steps):
    work = [f"cpu={CPUS[0]}", "light=350", f"cpu={CPUS[1]}", "light=270"]
    (event,) = tally.run("record", "-e", FIRST, "-c", "100", "--", steps, *work)
    assert (event["state"], event["count"], event["scaled"]) == ("counted", 620, 620)
    assert (event["ledger"]["sampled"], event["ledger"]["pending"]) == (500, 120)


@pytest.mark.parametrize("verb", ["stat", "record"])
def test_a_process_is_measured_with_its_old_and_new_threads(tally, steps, spawn, verb):
    work = ["light=7", "threads=3", "wait", "forks=1", "light=100"]
    process = spawn(steps, *work, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    for _ in range(4):
        process.stdout.read(1)
    with tally.measuring(verb, *EACH_HIT[: 2 if verb == "stat" else None], "-p", process.pid):
        process.communicate(b"....")
    assert tally.events[0]["count"] == 800
    assert verb == "stat" or tally.weights(FIRST) == {("steps", "light"): 800}


@needs_root
@needs_two_cpus
@pytest.mark.alone  # a breakpoint on a whole CPU takes a debug register from every process
@pytest.mark.parametrize(
    ("target", "seen"),
    [(["-a"], {"light": 300, "heavy": 40}), (["-C", CPUS[1]], {"heavy": 40})],
    ids=["host", "cpu"],
)
def test_cpus_are_measured_whatever_runs_on_them(tally, target, seen):
    name = f"steps-{os.getpid()}"
    work = [f"cpu={CPUS[0]}", "light=300", f"cpu={CPUS[1]}", "heavy=40"]
    program = workloads.build("steps.c", name=name)
    with tally.measuring("record", "-e", FIRST, "-m", "4096", *target):
        subprocess.run([program, *work], check=True)
    program.unlink()
    weights = tally.weights(FIRST)
    assert {function: n for (comm, function), n in weights.items() if comm == name} == seen


@pytest.mark.parametrize(
    ("target", "status", "message"),
    [
        (["-p", "4194305"], 1, "there is no process 4194305"),
        (["-C", "8000"], 2, "CPU 8000 is not online"),
        (["-C", "1-0"], 2, "not a list of CPUs"),
        (["-G", "no/such/group"], 1, "cgroup"),
    ],
)
def test_a_target_that_does_not_exist_is_named(tally, target, status, message):
    assert message in tally.run("stat", *target, "--duration", "1ms", status=status)


def test_group_reads_give_each_function_its_own_ratio(tally, steps):
    work = [f"cpu={CPUS[0]}", "threads=1", "light=1000", "heavy=500"]
    first, second = tally.run(
        "record", "-e", f"{{{FIRST},{SECOND}}}:S", "-c", "10", "-m", "4096", "--", steps, *work
    )
    tasks = 1 if "does not follow" in tally.stderr else 2
    light, heavy = ("steps", "light"), ("steps", "heavy")
    assert tally.weights(FIRST) == {light: 1000 * tasks, heavy: 500 * tasks}
    assert tally.weights(SECOND) == {light: 1000 * tasks, heavy: 2500 * tasks}
    assert second["count"] == second["ledger"]["sampled"] == 3500 * tasks
    assert not tally.warnings
    report = [AGENT, "report", tally.recording, "--format", "ratios"]
    table = subprocess.run(report, capture_output=True, text=True, check=True).stdout
    assert [line.split() for line in table.splitlines() if not line.startswith("#")] == [
        [str(1000 * tasks), str(1000 * tasks), "1", "light"],
        [str(500 * tasks), str(2500 * tasks), "5", "heavy"],
    ]


def test_a_group_too_large_for_the_pmu_is_named(tally, steps):
    group = ",".join(f"mem:{0x20000000 + 8 * i:#x}/8:w:u" for i in range(20))
    events = tally.run("stat", "-e", f"{{{group}}},page-faults", "--", steps)
    assert [event["state"] for event in events] == ["not_counted"] * 20 + ["counted"]
    assert (tally.result["verdict"], tally.warnings) == ("degraded", {"not_scheduled"})
    assert "too large for the PMU" in tally.stderr


@needs_root
def test_time_in_an_unwanted_mode_is_tallied_as_excluded(tally):
    in_kernel = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=60"]
    (event,) = tally.run("record", "-e", "cpu-clock:u", "-c", "1000000", "--", *in_kernel)
    assert event["ledger"]["excluded"] > 0.8 * event["count"]
    assert "samples_unexplained" not in tally.warnings


@needs_root
def test_windows_add_up_and_leave_no_gap(tally):
    flags = ["-a", "--flush", "100ms", "--duration", "1s", "--call-graph", "fp"]
    (event,) = tally.run("record", *flags)
    windows = batches.decode(tally.recording.read_bytes())
    assert [batch.window for batch in windows] == list(range(1, len(windows) + 1))
    assert [batch.last for batch in windows] == [False] * (len(windows) - 1) + [True]
    assert sum(batch.readings[0].count for batch in windows) == event["count"]
    assert all(batch.state.cpus and batch.state.agent_rss_bytes for batch in windows)
    assert not any(comm.startswith("swapper") for comm, _ in tally.weights("cpu-clock"))


def with_pmus(folder, pmus):
    """Made-up PMUs, whose event `touches` is the kernel's page faults under another name."""
    for name, own in pmus.items():
        files = {"type": 1, "format/event": "config:0-7", "events/touches": "event=2", **own}
        for file, text in files.items():
            path = folder / "pmus" / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
    return after_mount(f"--bind {folder}/pmus /sys/bus/event_source/devices")


@needs_root
@needs_two_cpus
def test_a_hybrid_cpu_counts_on_each_kind_of_core(tally, steps, tmp_path):
    kinds = {"cpu_core": {"cpus": CPUS[0]}, "cpu_atom": {"cpus": CPUS[1]}}
    prefix = ["taskset", "-c", CPUS[0], *with_pmus(tmp_path, kinds)]
    events = "page-faults,touches,cpu_core/touches/,cpu_atom/touches/"
    work = [f"cpu={CPUS[1]}", "forks=3"]
    whole, both, core, atom = tally.run("stat", "-e", events, "--", steps, *work, prefix=prefix)
    assert whole["count"] == both["count"] == core["count"] + atom["count"]
    assert core["count"] and atom["count"] and both["state"] == "counted"


@needs_root
@needs_two_cpus
def test_an_event_that_one_kind_of_core_lacks_counts_on_the_other(tally, steps, tmp_path):
    lacking = {"cpus": CPUS[0], "format/event": "config:0-15", "events/touches": "event=999"}
    prefix = with_pmus(tmp_path, {"cpu_atom": lacking, "cpu_core": {"cpus": CPUS[1]}})
    work = [f"cpu={CPUS[1]}", "pages=500"]
    (event,) = tally.run("stat", "-e", "touches", "--", steps, *work, prefix=prefix)
    assert event["count"] >= 500
    assert f"not counted on cores like CPU {CPUS[0]}" in tally.stderr


@needs_root
def test_a_count_is_also_given_in_the_unit_of_its_pmu(tally, steps, tmp_path):
    power = {"events/touches.unit": "Joules", "events/touches.scale": "2.5e-1"}
    prefix = with_pmus(tmp_path, {"power": power})
    energy, plain = tally.run("stat", "-e", "power/touches/,faults", "--", steps, prefix=prefix)
    assert (energy["amount"], energy["unit"]) == (plain["count"] / 4, "Joules")
    assert f"{energy['amount']:.2f} Joules" in tally.stderr and "unit" not in plain


def test_a_clock_under_another_name_is_audited_as_a_clock(tally, steps):
    event = ["-e", "cpu-clock/name=time/", "-c", "20000", "--call-graph", "none"]
    tally.run("record", *event, "--", steps, "naps=100", "spin=20")
    assert "samples_unexplained" not in tally.warnings


def test_an_ordinary_user_measures_their_own_command(public):
    tally, steps = public
    events = f"page-faults,context-switches,{FIRST}"
    faults, switches, hits = tally.run(
        "stat", "-e", events, "--", steps, "light=50", prefix=AS_NOBODY
    )
    assert (faults["event"], hits["count"]) == ("page-faults:u", 50)
    assert (switches["state"], switches["count"]) == ("not_supported", None)
    assert ":u was added" in tally.stderr

    (clock,) = tally.run("record", "--", steps, "spin=200", prefix=AS_NOBODY)
    assert clock["samples"]["kept"] > 0 and clock["ledger"]["excluded"] is None


def test_an_ordinary_user_samples_their_own_process_though_it_ends_at_once(public, spawn):
    tally, steps = public
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = spawn(*AS_NOBODY, steps, "wait", "light=5", **pipes)
    process.stdout.read(1)
    with tally.measuring("record", "-e", FIRST, "-p", process.pid, prefix=AS_NOBODY):
        process.communicate(b".")
    assert tally.events[0]["samples"]["kept"] == tally.events[0]["stacks"]["complete"] == 5


def test_an_ordinary_user_is_told_what_to_grant(public):
    tally, _ = public
    error = tally.run("stat", "-a", "--duration", "1ms", prefix=AS_NOBODY, status=1)
    assert "perf_event_paranoid is 2" in error and "CAP_PERFMON" in error


def test_rings_shrink_to_the_locked_memory_limit_unless_their_size_was_given(public):
    tally, steps = public
    prefix = ["prlimit", "--memlock=4194304", *AS_NOBODY]
    events = ["-e", f"{FIRST},{SECOND}"]
    first, _ = tally.run("record", *events, "--", steps, "light=3", prefix=prefix)
    assert first["samples"]["kept"] == 3 and "ulimit -l" in tally.stderr
    error = tally.run("record", *events, "-m", "16384", "--", steps, prefix=prefix, status=1)
    assert "cannot lock a ring" in error


def test_the_descriptor_limit_is_raised_or_named(tally, steps):
    many = ["-e", ",".join(["page-faults:u"] * 100), "--", steps]
    events = tally.run("stat", *many, prefix=["prlimit", "--nofile=40:400"])
    assert len({event["count"] for event in events}) == 1
    error = tally.run("stat", *many, prefix=["prlimit", "--nofile=40:40"], status=1)
    assert "all 40 descriptors are in use" in error and "ulimit" in error
