"""How long `stat` and `record` take around a command that does nothing, against perf's."""

import statistics
import subprocess
import time

from harness import AGENT

RUNS = 15


def milliseconds(command):
    start = time.perf_counter()
    subprocess.run([*command, "--", "true"], check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)


def compare(bench, what, ours, theirs):
    def medians():
        turns = [(milliseconds(ours), milliseconds(theirs)) for _ in range(RUNS)]
        return map(statistics.median, zip(*turns, strict=True))

    both = zip(*(medians() for _ in range(bench.repeats)), strict=True)
    bench.row(f"`{what} -- true`", "ms", *both, "perf", ratio_at_most=1)


def run(bench):
    compare(bench, "stat", [AGENT, "stat"], ["perf", "stat"])
    # With --no-bpf-event, perf does not wait up to a second for a thread of its own as it ends.
    perf = ["perf", "record", "-N", "--no-bpf-event", "--call-graph=dwarf"]
    ours = [AGENT, "record", "-o", bench.scratch / "run.tally"]
    compare(bench, "record", ours, [*perf, "-o", bench.scratch / "perf.data"])
