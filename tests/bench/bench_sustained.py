"""
A large fleet against the clock, on a store at its --max-size, with a dashboard open. It runs for
three minutes; `--scale 10` gives the half hour that the target names.

The programs' clock is set so that midnight falls in the run, which makes every tier compact.
"""

import json
import subprocess
import threading
import time
from contextlib import ExitStack

from bench_collector import DAY, GRAPH_LIMITS, cpu_seconds, peak_mb, record, scaled
from harness import simulator
from harness.clock import shifted
from harness.servers import Collector

WINDOW, SAMPLES = 10, 2000
FRESH_WINDOWS = 6  # more stacks than a dictionary or a rollup ever holds at once
PREPARING_SECONDS_PER_HOST = 0.02
# A short run can give up only raw batches. A long one gives up every tier past 20 minutes.
MAX_BYTES_PER_BATCH, MAX_BYTES_PER_HOST = 45_000, 4_000_000
REFRESH_SECONDS, REST_FACTOR = 2, 4  # as in the dashboard's useAnswer.ts


def refresh(collector, path, query, answers, over):
    """As the dashboard's first page does. Adds each answer's time, or None for a failure."""
    seconds = 0
    while not over.wait(max(REFRESH_SECONDS, REST_FACTOR * seconds)):
        started = time.monotonic()
        reply = collector.get(path, from_="-15m", **query)
        seconds = time.monotonic() - started
        if reply.status != 200:
            print(f"  {path}: {reply.text.strip()}", flush=True)
        answers.append(seconds if reply.status == 200 else None)


def open_dashboard(stack, collector):
    """Returns the lists to which its flame graphs' and its timelines' times are added."""
    graphs, timelines, over = [], [], threading.Event()
    for call in [
        ("/v1/profile", GRAPH_LIMITS | {"trim": "true"}, graphs),
        ("/v1/timeline", {}, timelines),
    ]:
        thread = threading.Thread(target=refresh, args=(collector, *call, over))
        thread.start()
        stack.callback(thread.join)
    stack.callback(over.set)
    return graphs, timelines


def watch(collector, sender):
    """The peak of each gauge until the fleet has sent everything, and the dashboard's answers."""
    peaks = dict.fromkeys(["store_backlog_batches", "store_bytes", "rollups_pending"], 0)
    while sender.poll() is None and not collector.metric("rollup_builds_total"):
        time.sleep(2)
    with ExitStack() as stack:
        answers = open_dashboard(stack, collector)
        while sender.poll() is None:
            peaks = {name: max(peak, collector.metric(name)) for name, peak in peaks.items()}
            time.sleep(2)
    assert sender.returncode == 0
    return peaks, *answers


def run(bench):
    hosts = min(4000, scaled(bench, 4000))
    windows = round(18 * max(1, bench.scale))
    seconds = windows * WINDOW
    max_bytes = hosts * min(windows * MAX_BYTES_PER_BATCH, MAX_BYTES_PER_HOST)
    fleet = {"hosts": hosts, "windows": windows, "services": 10, "connections": 64}
    recording = record(bench)
    midnight = int(time.time() + hosts * PREPARING_SECONDS_PER_HOST + seconds / 3)
    env = shifted(-midnight % DAY)
    with ExitStack() as stack:
        collector = Collector(bench.scratch / "collector", f"--max-size={max_bytes}", env=env)
        stack.callback(collector.kill)
        url = collector.start().url
        command = simulator.command(recording, url, repeat=FRESH_WINDOWS, live=True, **fleet)
        sender = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=env))
        stack.callback(sender.kill)
        peaks, graphs, timelines = watch(collector, sender)
        sent = json.load(sender.stdout)
        cores = cpu_seconds(collector.process.pid) / sent["seconds"]
        memory = peak_mb(collector.process.pid)
        # Older data may have been given up for space.
        recent = min(seconds, 600)
        audit = collector.json("/v1/audit", from_=sent["to"] - recent, to=sent["to"])
        kept = audit["events"][0]["samples"]["kept"] / (hosts * recent // WINDOW * SAMPLES)
        raw, history = (
            min(seconds, sent["to"] - collector.metric(f"store_{name}_timestamp_seconds"))
            for name in ("oldest_raw", "oldest")
        )

    what = f"Durable ingest of {hosts:,} hosts at {SAMPLES:,} samples every {WINDOW} s"
    before = -sent["from"] % DAY
    note = f"live for {seconds} s, " + (
        f"midnight after {before} s" if before < seconds else "no midnight"
    )
    bench.row(f"{what}: CPU", "cores", cores, note=note, at_most=2)
    bench.row("Its peak resident memory", "MB", memory, at_most=1024)
    # An agent's next batch is ready a window later.
    bench.row("Its latest acknowledgement", "s", sent["slowest_seconds"], at_most=WINDOW)
    bench.row(f"Its samples of the last {recent} s that are counted", "%", 100 * kept, at_least=100)
    # A minute is compacted 30 s after its end, which is 80 s after its first upload.
    backlog = peaks["store_backlog_batches"] / hosts * WINDOW
    note = "80 s if compaction took no time"
    bench.row("Its longest backlog for compaction", "s", backlog, note=note, at_most=120)
    bench.row("Its most buckets that awaited a rollup", "buckets", peaks["rollups_pending"])
    note = (
        f"of {max_bytes / 1e9:.1f} GB, with {raw:.0f} s of raw batches and {history:.0f} s of data"
    )
    size = 100 * peaks["store_bytes"] / max_bytes
    bench.row("Its largest size, against --max-size", "%", size, note=note, at_most=100)
    for name, answers in [("flame graph", graphs), ("timeline", timelines)]:
        bench.row(f"Its dashboard's {name}", "s", [s for s in answers if s is not None] or 0)
    failures, note = (graphs + timelines).count(None), f"of {len(graphs + timelines)}"
    bench.row("Its dashboard's failed requests", "requests", failures, note=note, at_most=0)
