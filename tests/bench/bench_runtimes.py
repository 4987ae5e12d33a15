"""
What a language's frames cost: the same process is sampled with `--runtimes auto` and with `off`.
A sample's cost is the agent's CPU time, plus what the kernel and BPF take from the process.
"""

import contextlib
import re
import signal
import subprocess
import time
from pathlib import Path

from footprint import MB, cpu_seconds, resident_mb, running_agent
from harness import AGENT, stacks, workloads

PERIOD_NS = 250_000
WARM_SECONDS = 1.5
UNPARSE = """
import ast, os, textwrap
tree = ast.parse(open(textwrap.__file__).read())
while True: ast.unparse(tree); os.write(1, b".")
"""
JAVASCRIPT = """
const util = require("util"), fs = require("fs");
for (;;) { util.inspect(require("http"), { depth: 1 }); fs.writeSync(1, "."); }
"""
RUBY = """
$stdout.sync = true
text = File.read(RDoc::Markup.method(:parse).source_location[0])[0, 4000]
loop { RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(text); print "." }
"""
PHP = """
require "Twig/autoload.php";
$twig = new Twig\\Environment(new Twig\\Loader\\ArrayLoader(["list" => ""]));
$source = new Twig\\Source(str_repeat("{% for x in y %}{{ x.z|upper }}{% endfor %}", 20), "list");
while (true) { $twig->compileSource($source); echo "."; }
"""
# Each has the kind of its frames, and a command that repeats a few milliseconds of work on one
# thread until it is killed, and writes a byte each time.
RUNTIMES = {
    "CPython": (stacks.PYTHON, ["/usr/bin/python3", "-c", UNPARSE]),
    "HotSpot": (stacks.JAVA, ["java", workloads.SOURCES / "java" / "Known.java", "3600", "text"]),
    "Node": (stacks.JS, ["node", "-e", JAVASCRIPT]),
    "Ruby": (stacks.RUBY, ["ruby", "-rrdoc", "-e", RUBY]),
    "PHP": (stacks.PHP, ["php", "-r", PHP]),
}


@contextlib.contextmanager
def running(command, output):
    with output.open("wb") as out, subprocess.Popen(command, stdout=out) as process:
        try:
            time.sleep(WARM_SECONDS)
            yield process.pid
        finally:
            process.kill()


def spent_in(seconds, *meters):
    before = [meter() for meter in meters]
    time.sleep(seconds)
    return [meter() - first for meter, first in zip(meters, before, strict=True)]


def bpf_mb(pid):
    """The kernel's memory for its BPF maps and programs."""
    found = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += sum(map(int, re.findall(r"memlock:\s+(\d+)", path.read_text())))
    return found / MB


@contextlib.contextmanager
def recording(pid, mode, path):
    words = ["record", "--runtimes", mode, "-c", PERIOD_NS, "-o", path, "-p", pid]
    with subprocess.Popen([AGENT, *map(str, words)], stderr=subprocess.DEVNULL) as agent:
        try:
            time.sleep(WARM_SECONDS)
            yield agent.pid
        finally:
            agent.send_signal(signal.SIGINT)


def sample_cost(pid, output, mode, seconds):
    """Microseconds a sample in the agent and in the process, and the megabytes that BPF holds."""
    meters = [lambda: cpu_seconds(pid), lambda: output.stat().st_size]
    before = spent_in(seconds / 2, *meters)
    with recording(pid, mode, output.with_suffix(".tally")) as agent:
        cpu, work, ours = spent_in(seconds, *meters, lambda: cpu_seconds(agent))
        held = bpf_mb(agent)
    after = spent_in(seconds / 2, *meters)
    unsampled = work * (before[0] + after[0]) / max(before[1] + after[1], 1)
    per_sample = PERIOD_NS / 1000 / cpu
    return ours * per_sample, (cpu - unsampled) * per_sample, held


def measure_runtime(bench, name, kind, command):
    output, costs = bench.scratch / name, {"off": [], "auto": []}
    with running(command, output) as pid:
        for mode in [*costs] * bench.repeats:
            costs[mode].append(sample_cost(pid, output, mode, 3 * bench.scale))
    found = stacks.read(output.with_suffix(".tally").read_bytes())
    framed = [stack for stack in found if any(frame.kind == kind for frame in stack.frames)]
    assert stacks.total(framed) > 0.9 * stacks.total(found), f"{name} had no frames"

    def row(what, part, **target):
        auto, off = ([part(*cost) for cost in costs[mode]] for mode in ("auto", "off"))
        bench.row(f"{name}: {what}", "µs", auto, off, "--runtimes off", **target)

    row("CPU for each sample", lambda agent, process, _: agent + process, ratio_at_most=2)
    row("the agent's part of that", lambda agent, *_: agent)


def measure_native(bench):
    output, costs = bench.scratch / "native", {"off": [], "auto": []}
    with running([workloads.build("split.c"), "3600"], output) as pid:
        for mode in [*costs] * bench.repeats:
            costs[mode].append(sample_cost(pid, output, mode, bench.scale))
    auto, off = ([agent for agent, *_ in costs[mode]] for mode in ("auto", "off"))
    bench.row(
        "No runtime: agent CPU for each sample",
        "µs",
        auto,
        off,
        "--runtimes off",
        ratio_at_most=1.1,
    )
    held = [held for *_, held in costs["auto"]]
    bench.row("No runtime: memory for BPF", "MB", held, note="a stub that children inherit")


def peak_memory(folder, seconds):
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        for name, (_, command) in RUNTIMES.items():
            stack.enter_context(running(command, folder / name))
        agent, _ = stack.enter_context(running_agent(folder, "-F", "99"))
        time.sleep(seconds)
        return resident_mb(agent.process.pid, "VmHWM") + bpf_mb(agent.process.pid)


def run(bench):
    for name, (kind, command) in RUNTIMES.items():
        measure_runtime(bench, name, kind, command)
    measure_native(bench)
    peaks = [peak_memory(bench.scratch / str(n), 25 * bench.scale) for n in range(bench.repeats)]
    what = "Agent peak memory, rings and BPF included"
    bench.row(what, "MB", peaks, note=", ".join(RUNTIMES), at_most=48)
