"""What the wall clock and the cgroups' accounts cost."""

import contextlib
import signal
import statistics
import subprocess
import time
from pathlib import Path

from footprint import cpu_seconds, running_agent
from harness import AGENT, wait_for, workloads
from harness.cgroups import Slice, mount_of

THREADS = 5000
CGROUPS = 500
FLUSH_SECONDS = 10
# Given a tracepoint, perf mounts tracefs and leaves it mounted.
PERF_RECORD = ["unshare", "--mount", "perf", "record", "-o", "out"]


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def share_of_core(pid, seconds):
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def idle_threads(bench, waits):
    config = bench.scratch / "agent.conf"
    config.write_text(
        "default-capture = off\n[capture waits]\nevents = wall-clock\nfrequency = 1\n"
    )
    with (
        running(waits, 3600, "timer", "lock", "socket", f"idle={THREADS}") as process,
        running_agent(bench.scratch / "threads", "--config", config) as (agent, _),
    ):
        wait_for(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) > THREADS)
        time.sleep(FLUSH_SECONDS + 1)
        shares = [share_of_core(agent.process.pid, FLUSH_SECONDS) for _ in range(bench.repeats)]
    bench.row(
        f"Wall clock, {THREADS:,} mostly idle threads at 1 Hz", "% of a core", shares, at_most=1
    )


def round_trips(folder, waits, profiler):
    """In one second. The profiler gets the program's pid, and has started before that second."""
    with (
        running(waits, 1.5, "pingpong=0.5", stdout=subprocess.PIPE, text=True) as program,
        running(*profiler(program.pid), cwd=folder, stderr=subprocess.DEVNULL) as watcher,
    ):
        trips = int(program.stdout.read().split("round_trips")[1].split()[0])
        watcher.send_signal(signal.SIGINT)
        watcher.wait()
    return trips


def switches(bench, waits):
    profilers = {
        "none": lambda pid: ["sleep", 60],
        "host": lambda pid: [AGENT, "record", "-e", "wall-clock", "-a"],
        "process": lambda pid: [AGENT, "record", "-e", "wall-clock", "-p", pid],
        "perf": lambda pid: [*PERF_RECORD, "-e", "sched:sched_switch", "-gp", pid],
    }
    turns = [
        {name: round_trips(bench.scratch, waits, words) for name, words in profilers.items()}
        for _ in range(3 * bench.repeats)
    ]
    rate = 2 * statistics.median(turn["none"] for turn in turns)

    def cost(name):
        """The time that each switch gains, as a share of the 10 µs that 100,000 a second have."""
        return [100 * (1 / turn[name] - 1 / turn["none"]) / 2 * 100_000 for turn in turns]

    for name in ("host", "process"):
        what = f"Slowdown at 100,000 switches a second, wall clock of the {name}"
        note = f"from a program that makes {rate:,.0f}"
        bench.row(what, "%", cost(name), cost("perf"), "perf, sched_switch", note, at_most=1)


def cgroups(bench, waits):
    made = Slice(mount_of("cgroup2"))
    units = [f"service{number}.service" for number in range(CGROUPS)]

    def measure(name):
        with running_agent(bench.scratch / name, "--call-graph", "none") as (agent, _):
            time.sleep(FLUSH_SECONDS + 1)
            return share_of_core(agent.process.pid, 2 * FLUSH_SECONDS)

    with contextlib.ExitStack() as stack:
        stack.callback(made.remove)
        sleepers = [stack.enter_context(running(waits, 3600, "stir")) for _ in units]
        without = measure("without")
        made.make(*units)
        empty = measure("empty")
        for unit, process in zip(units, sleepers, strict=True):
            (made.folders[0] / unit / "cgroup.procs").write_text(str(process.pid))
        active = measure("active")
    for what, share in [("idle", empty), ("that all run in every window", active)]:
        bench.row(f"Added by {CGROUPS} cgroups {what}", "% of a core", share - without, at_most=0.1)


def run(bench):
    waits = workloads.build("waits.c")
    for part in (idle_threads, switches, cgroups):
        part(bench, waits)
