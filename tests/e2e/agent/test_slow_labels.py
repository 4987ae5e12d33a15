"""An agent whose reads of /proc are slow must not pass a filtered profile off as whole."""

import os
import signal
from pathlib import Path

from harness import wait_for, workloads
from harness.machine import need


def test_a_filter_that_lacks_its_labels_says_so(collector, start_agent, spawn):
    need("whole_host")
    program = workloads.build("split.c", name="slow-labels")
    flags = ["--flush", "500ms", "--call-graph", "none", "-F", 200, "--cpu-budget", 100]
    sleepers = [spawn(program, 600) for _ in range(8)]
    for sleeper in sleepers:
        sleeper.send_signal(signal.SIGSTOP)
    agent = start_agent(collector.url, *flags, "--include", "exe=slow-labels")
    children = Path(f"/proc/{agent.process.pid}/task").glob("*/children")
    (reader,) = (int(pid) for path in children for pid in path.read_text().split())

    def warned():
        findings = collector.json("/v1/audit")["findings"]
        return any(f["code"] == "labels_missing" and f["severity"] == "warning" for f in findings)

    os.kill(reader, signal.SIGSTOP)
    try:
        for sleeper in sleepers:
            sleeper.send_signal(signal.SIGCONT)
        wait_for(warned, "the warning", every=0.3)
    finally:
        os.kill(reader, signal.SIGCONT)
