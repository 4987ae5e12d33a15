"""
This build against the first release, which is built from the repository's history.

The two agents watch the same minute of the standard load. The two collectors take turns, each under
its own simulator, so this one also gets the newer labels, and three times the series.
"""

import json
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import load
from bench_agent import finish
from bench_collector import HOUR, cpu_seconds, scaled, settle
from harness import BUILD
from harness.history import build_release
from harness.servers import Agent, Collector

SIMULATOR = "tests/bench/fleet-simulator"


def first_release():
    return build_release("release", "all", f"build/{SIMULATOR}")


def start(stack, server, program):
    server.command[0] = str(program)
    stack.callback(server.kill)
    return server.start()


def agents(builds, folder, seconds):
    """Each build's microseconds of CPU and bytes on the wire, for each sample."""
    folder.mkdir()
    work, pairs, figures = load.command(folder, seconds=seconds), [], []
    with ExitStack() as stack:
        for n, build in enumerate(builds):
            collector = start(stack, Collector(folder / f"c{n}"), build / "tally-collector")
            agent = Agent(folder / f"a{n}", collector.url, "-F", "99")
            pairs.append((start(stack, agent, build / "tally-agent"), collector))
        subprocess.run(work, check=True)
        for agent, _ in pairs:
            agent.process.terminate()
        for agent, collector in pairs:
            cpu, _ = finish(agent.process)
            kept = collector.json("/v1/audit")["events"][0]["samples"]["kept"]
            wire = re.search(r"upload_bytes_total (\d\S*)", collector.get("/metrics").text)[1]
            figures.append((1e6 * cpu / kept, float(wire) / kept))
    return figures


def ingest(bench, build, recording):
    """Microseconds of CPU for each sample of a backlog, with its compaction."""
    fleet = [f"--hosts={10 * scaled(bench, 100)}", "--windows=2", "--services=10", "--prepare"]
    fleet.append(f"--start={(int(time.time()) // HOUR - 2) * HOUR}")
    folder = bench.scratch / "collector"
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        collector = start(stack, Collector(folder), build / "tally-collector")
        command = [build / SIMULATOR, f"--collector={collector.url}", *fleet, recording]
        samples = json.loads(subprocess.check_output(command))["samples"]
        settle(collector)
        return 1e6 * cpu_seconds(collector.process.pid) / samples


def run(bench):
    builds = (BUILD, first_release())
    seconds = 60 * bench.scale

    def row(what, unit, runs):
        bench.row(what, unit, *zip(*runs, strict=True), "the first release", ratio_at_most=1.1)

    runs = [agents(builds, bench.scratch / str(n), seconds) for n in range(bench.repeats)]
    row("Agent CPU for each sample", "µs", [[cpu for cpu, _ in run] for run in runs])
    row("Bytes on the wire for each sample", "B", [[wire for _, wire in run] for run in runs])

    # Both simulators can read the older build's recording, and so draw the same stacks.
    recording = bench.scratch / "load.tally"
    command = [builds[1] / "tally-agent", "record", "-F", "999", "-o", recording, "--"]
    subprocess.run(command + load.command(bench.scratch, rounds=2), check=True, capture_output=True)
    runs = [[ingest(bench, build, recording) for build in builds] for _ in range(bench.repeats)]
    row("Ingest CPU for each sample", "µs", runs)
