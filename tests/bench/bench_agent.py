"""
The agent against perf, on two busy cores of cc1plus, python3 and xz at 99 Hz with whole stacks.
Both profile the same minute of the same load, so that both have the same samples to work on.
"""

import os
import re
import signal
import subprocess
from pathlib import Path

import load
from footprint import MB, children, resident_mb, running_agent

RUNS = 5


def finish(process):
    """Its CPU seconds and peak megabytes, once it has ended."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MB


def script(data):
    """The CPU seconds, peak megabytes and samples of `perf script`."""
    text = data.with_suffix(".txt")
    with text.open("w") as out:
        command = ["perf", "script", "--no-inline", "-i", data]
        seconds, peak = finish(subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL))
    return seconds, peak, len(re.findall(r" cpu-clock\S*: ", text.read_text(errors="replace")))


def measure(folder, seconds):
    folder.mkdir()
    data, work = folder / "perf.data", load.command(folder, seconds=seconds)
    record = "perf record -q -N -a -e cpu-clock -F 99 --call-graph dwarf -o".split()
    with running_agent(folder, "-F", "99") as (agent, collector):
        perf = subprocess.Popen([*record, data])
        subprocess.run(work, check=True)
        perf.send_signal(signal.SIGINT)
        peak = resident_mb(agent.process.pid, "VmHWM")
        readers = children(agent.process.pid)
        agent.process.terminate()
        ours, _ = finish(agent.process)
        # wait4() counts a child's CPU time only if the agent has reaped it.
        assert not any(Path(f"/proc/{pid}").exists() for pid in readers), "tally-files is left"
        recording, _ = finish(perf)
        samples = collector.json("/v1/audit")["events"][0]["samples"]
        metrics = collector.get("/metrics").text
    wire = float(re.search(r"^tally_collector_\w*upload_bytes_total (\S+)", metrics, re.M)[1])
    scripting, perf_peak, perf_samples = script(data)
    perf_bytes = data.stat().st_size
    data.unlink()
    return {
        "cpu": (1e6 * ours / samples["kept"], 1e6 * (recording + scripting) / perf_samples),
        "memory": (peak, perf_peak),
        "wire": (wire / samples["kept"], perf_bytes / perf_samples),
        "missing": (samples["lost"] + samples["dropped"], None),
    }


def peak_without_runtimes(folder, seconds):
    folder.mkdir()
    with running_agent(folder, "-F", "99", "--runtimes", "off") as (agent, _):
        subprocess.run(load.command(folder, seconds=seconds), check=True)
        return resident_mb(agent.process.pid, "VmHWM")


def run(bench):
    seconds = 60 * bench.scale
    runs = [measure(bench.scratch / str(n), seconds) for n in range(max(bench.repeats, RUNS))]

    def both(name):
        return zip(*(figures[name] for figures in runs), strict=True)

    bench.row("Agent CPU for each sample", "µs", *both("cpu"), "perf record and perf script")
    ratios = [ours / theirs for ours, theirs in zip(*both("cpu"), strict=True)]
    note = "each run: " + ", ".join(f"{ratio:.3f}" for ratio in ratios)
    bench.row("Its share of perf's, in the worst run", "", max(ratios), note=note, at_most=0.18)
    bench.row("Agent peak memory, rings included", "MB", *both("memory"), "perf script", at_most=32)
    native = peak_without_runtimes(bench.scratch / "native", seconds)
    bench.row("The same without Python's frames", "MB", native, at_most=24)
    bench.row("Bytes on the wire for each sample", "B", *both("wire"), "perf.data", at_most=31)
    bench.row("Samples lost or dropped", "samples", next(both("missing")))
