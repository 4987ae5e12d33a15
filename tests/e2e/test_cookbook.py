"""Runs every example of docs/cookbook.md as it is written, and checks what each prints."""

import os
import re
import subprocess
import time

from harness import BUILD, ROOT, wait_for, workloads
from harness.batches import Batch
from harness.marks import needs_command, needs_root

EXPECTED = {
    "Where does the fleet's time go?": r"# verdict(?s:.*) three_quarters",
    "Only some hosts and processes": r"\A(split;.* \d+\n|\[lost\] \d+\n)+\Z",
    "A flame graph to share, and a file for pprof": r"cpu.pprof\nflame.svg",
    "Can I trust it?": r'"verdict": "(?s:.*)"sampled": [1-9](?s:.*)"hosts": 2',
    "Who calls this function?": r'"name":"main"',
    "What does it cost on each host, over time?": r'"host":"web-1"},"function_totals":\[.*[1-9]',
    "What does a library cost?": r"libc.so.6(?s:.*)function_total(?s:.*);three_quarters",
    "What changed?": r"elsewhere",
    "What got slower this week?": r"too little data to find a step",
    "Fail a build that got slower": r"\Astatus 4\n\Z",
    "Counters for a spreadsheet": r"page-faults.*web-1|web-1.*page-faults",
    "Which hosts report, and with which labels?": r'web-2\tstopped(?s:.*)\["web"\]',
    "A closer look at a tenth of the web hosts": r'"host":"web-1","state":"done"(?s:.*)cpu-clock',
    "Latency rose and CPU did not": r"wait_for_lock;pthread_mutex_lock.*futex",
    "From an alert to a saved export": r"\A[0-9a-f]{16}\n(?s:.*) three_quarters",
    "Stop a capture early": r'"stopped"',
    "Profile one process, now": r"three_quarters",
    "Count events on one host": r'major-faults(?s:.*)"context-switches","state":"counted"',
    "Is this agent well?": r'"problem": null',
    "Send a recording, or another tool's profile": r"build-42(?s:.*)import-",
    "Give names to a stripped program": r"three_quarters \S*split.c:\d+",
    "Retire a host": r"retired",
}


@needs_root
@needs_command("curl")
@needs_command("jq")
def test_every_example(collector, start_agent, spawn, tmp_path):
    busy = spawn(workloads.build("split.c"), 300)
    spawn("env", "OTEL_SERVICE_NAME=checkout", workloads.build("waits.c"), 300, "lock", "idle=20")
    flags = ["--host", "web-1", "--label", "role=web", "--flush", "200ms", "--cpu-budget", "100"]
    agent = start_agent(collector.url, "-p", busy.pid, "-F", "199", *flags)
    collector.upload(Batch("web-2", time.time() - 30, last=True).add("main;elsewhere", 5))
    wait_for(lambda: "three_quarters" in collector.get("/v1/profile").text, "samples")
    env = os.environ | {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "no_proxy": "*",
        "COLLECTOR": collector.url,
        "ADMIN_TOKEN": collector.token,
        "AGENT": agent.url,
        "AGENT_TOKEN": agent.token,
        "PID": str(busy.pid),
    }

    page = (ROOT / "docs/cookbook.md").read_text()
    recipes = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])
    assert list(recipes) == list(EXPECTED)
    for title, text in recipes.items():
        (script,) = re.findall(r"```sh\n(.*?)```", text, re.S)
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{title}\n{done.stderr}"
        assert re.search(EXPECTED[title], done.stdout), f"{title}\n{done.stdout}"
