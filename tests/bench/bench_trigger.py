"""How much of a spike a trigger catches, and what waiting for one costs."""

import os
import random
import subprocess
import time
from pathlib import Path

from footprint import cpu_seconds, running_agent
from harness import wait_for, workloads

SPIKE_SECONDS = 5
TRIES = 10
SECTION = "[capture spike]\ntrigger = cpu > 80%\nfrequency = 499\nduration = 5s\ncooldown = 1s\n"


def idle_share(bench, name, text):
    config = Path(bench.scratch, f"{name}.conf")
    config.write_text(f"default-capture = off\n{text}")
    with running_agent(bench.scratch / name, "--config", config) as (agent, _):
        time.sleep(1)
        before = cpu_seconds(agent.process.pid)
        time.sleep(seconds := 20 * bench.scale)
        return 100 * (cpu_seconds(agent.process.pid) - before) / seconds


def caught_seconds(collector, program, name):
    """Of one spike on every CPU, by the weight of its samples."""
    cpus = os.sched_getaffinity(0)
    time.sleep(2 + random.random())
    named = ["env", f"OTEL_SERVICE_NAME={name}", "timeout", str(SPIKE_SECONDS), program, "60"]
    spikes = [subprocess.Popen(["taskset", "-c", str(cpu), *named]) for cpu in cpus]
    for spike in spikes:
        spike.wait()
    wait_for(lambda: all(c["state"] == "done" for c in collector.json("/v1/captures")["captures"]))
    answer = collector.json("/v1/profile", capture="spike", match=f"service_name={name}")
    return answer["total"] / 1e9 / len(cpus)


def run(bench):
    added = idle_share(bench, "with", SECTION) - idle_share(bench, "without", "")
    bench.row("A trigger on an idle host", "% of a core", added, at_most=0.02)

    config = bench.scratch / "agent.conf"
    config.write_text(f"flush = 1s\n{SECTION}")
    program = workloads.build("split.c")
    with running_agent(bench.scratch / "spikes", "--config", config) as (_, collector):
        caught = [caught_seconds(collector, program, f"spike{number}") for number in range(TRIES)]
    bench.row(f"Caught of a spike of {SPIKE_SECONDS} s", "s", caught)
    bench.row(
        f"Of {TRIES} such spikes, those with 4 s", "", sum(s >= 4 for s in caught), at_least=9
    )
