"""How the agent's cost grows: with ten times the processes and stacks, and on 256 CPUs."""

import json
import subprocess

import load
from footprint import MB
from harness import AGENT, BUILD, batches, workloads


def forest(folder, size, scale):
    """CPU milliseconds and peak megabytes, for `size` times 100 processes, 500 stacks."""
    recording = folder / "forest.tally"
    work = [workloads.build("forest.c"), 100 * size, 500 * size, 1000 * size * scale]
    command = [
        AGENT,
        "record",
        "-a",
        "-c",
        1_000_000,
        "--flush",
        "10s",
        "-o",
        recording,
        "--",
        *work,
    ]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    windows = batches.decode(recording.read_bytes())
    return (
        sum(batch.state.agent_cpu_ns for batch in windows) / 1e6,
        max(batch.state.agent_rss_bytes for batch in windows) / MB,
    )


def large_host(folder, seconds):
    with subprocess.Popen(load.command(folder, seconds=seconds)):
        command = [BUILD / "tests" / "bench" / "large-host", "256", "19", str(seconds)]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run(bench):
    small, large = (
        zip(*(forest(bench.scratch, size, bench.scale) for _ in range(bench.repeats)), strict=True)
        for size in (1, 10)
    )
    what = "for 1,000 processes and 5,000 stacks"
    for name, unit in {"CPU": "ms", "memory": "MB"}.items():
        bench.row(
            f"Agent {name} {what}", unit, next(large), next(small), "a tenth", ratio_at_most=10
        )

    seconds = 20 * bench.scale
    runs = [large_host(bench.scratch, seconds) for _ in range(bench.repeats)]
    cpu = [100 * run["cpu_seconds"] / seconds for run in runs]
    note = f"{runs[0]['kept'] / seconds:,.0f} samples a second"
    bench.row("Agent CPU for 256 busy CPUs at 19 Hz", "% of a core", cpu, note=note)
    memory = [run["peak_bytes"] / MB for run in runs]
    bench.row("Its peak memory", "MB", memory, note=f"{runs[0]['ring_bytes'] / MB:.0f} MB of rings")
    bench.row("Its bytes for each sample", "B", [run["wire_bytes"] / run["kept"] for run in runs])
    behind = [100 * run["overflowed"] / (run["overflowed"] + run["kept"]) for run in runs]
    bench.row("Samples that it did not keep up with", "%", behind, at_most=0.1)
