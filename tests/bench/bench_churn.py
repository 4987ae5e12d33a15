"""
Whether the agent's memory stays flat while processes come and go. It runs for two minutes;
`--scale 15` gives the half hour that the target names.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import time

from footprint import cpu_seconds, open_descriptors, resident_mb, running_agent
from harness import workloads

ROUND_SECONDS = 0.2


def churn(folder, program, number):
    """Six tasks of a program that has never been seen before, and is deleted afterwards."""
    copy = folder / f"churn-{number}"
    shutil.copy(program, copy)
    subprocess.run([copy, "spin=8", "forks=2", "threads=1", "syscalls=100"], check=True)
    copy.unlink()


def run(bench):
    # Without a build ID, and with a different tail, each copy is a new file to every cache.
    program = bench.scratch / "original"
    shutil.copy(workloads.build("steps.c", "-Wl,--build-id=none"), program)
    size, resident, descriptors = program.stat().st_size, [], []
    with running_agent(bench.scratch, "-F", "99") as (agent, _):
        pid, started = agent.process.pid, time.monotonic()
        for number in itertools.count():
            os.truncate(program, size)
            with program.open("ab") as file:
                file.write(number.to_bytes(8, "little"))
            churn(bench.scratch, program, number)
            if number % 5 == 0:
                resident.append(resident_mb(pid))
                descriptors.append(open_descriptors(pid))
            time.sleep(ROUND_SECONDS)
            if (elapsed := time.monotonic() - started) > 120 * bench.scale:
                break
        peak, spent = resident_mb(pid, "VmHWM"), cpu_seconds(pid)

    def thirds(values):
        third = len(values) // 3
        return [statistics.median(values[i * third : (i + 1) * third]) for i in range(3)]

    note = f"{number + 1:,} programs in {elapsed / 60:.0f} min"
    _, middle, last = thirds(resident)
    bench.row("Agent peak memory under churn", "MB", peak, note=note, at_most=48)
    bench.row("Its memory in the last third", "MB", last, middle, "middle", ratio_at_most=1.05)
    _, middle, last = thirds(descriptors)
    bench.row("Its descriptors in the last third", "open", last, middle, "middle")
    bench.row("Its CPU under churn", "% of a core", 100 * spent / elapsed)
