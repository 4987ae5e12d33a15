"""
What queries cost as the fleet and the range grow, and what their rollups add to the store.

The fleet is that of bench_collector.py. The first release is filled by its own simulator, with the
same stacks and a third of the series.
"""

import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import bench_release
from bench_collector import (
    BUSY_CORE,
    DAY,
    GRAPH_LIMITS,
    HOUR,
    Backend,
    fill,
    last_hour,
    measure,
    profile_seconds,
    record,
    scaled,
    settle,
    timed_profile,
)
from harness import simulator
from harness.servers import Collector

EDGE = 30  # seconds of single windows on each side of the fleet's hour
SIZES = ({}, GRAPH_LIMITS)
NO_ROLLUP = {"match": "comm=cc1plus"}
ROOMY = ("--query-memory", "4G", "--query-timeout", "5m")  # to read every stack of the large hour


def released_seconds(bench, release, fleet, query):
    """The total of its flame graph, and the times at each of SIZES and with NO_ROLLUP."""
    with ExitStack() as stack:
        collector = Collector(bench.scratch / "released", "--raw-retention", "0")
        stack.callback(shutil.rmtree, collector.folder)
        bench_release.start(stack, collector, release / "tally-collector")
        _, *arguments = simulator.command(record(bench), collector.url, **fleet)
        subprocess.check_output([release / bench_release.SIMULATOR, *arguments])
        settle(collector)
        total = timed_profile(collector, **query)[1]["total"]
        times = [profile_seconds(bench, collector, total, **query, **size) for size in SIZES]
        return total, *times, timed_profile(collector, **query, **NO_ROLLUP)[0]


def fleets_hour(backend, row):
    bench, hosts, start = backend.bench, scaled(backend.bench, 1000), last_hour()
    fleet = {"hosts": hosts, "samples": BUSY_CORE, "merge": "10m", "start": start - EDGE}
    fleet["windows"] = (HOUR + 2 * EDGE) // 10
    query = {"from_": start, "to": start + HOUR}
    total, theirs, their_large, their_filtered = released_seconds(
        bench, bench_release.first_release(), fleet, query
    )
    with backend.collector("--raw-retention", "0", *ROOMY) as collector:
        sent = simulator.simulate(record(bench), collector.url, **fleet)
        backend.settle(collector)
        seconds, large = (profile_seconds(bench, collector, total, **query, **s) for s in SIZES)
        ragged = profile_seconds(
            bench, collector, sent["weight"], from_=sent["from"], to=sent["to"]
        )
        _, pruned = timed_profile(collector, **query)
        filtered, _ = timed_profile(collector, **query, **NO_ROLLUP)
        exact_seconds, exact = timed_profile(collector, exact="true", **query)
    assert (pruned["functions"], pruned["audit"]) == (exact["functions"], exact["audit"])
    what = f"Flame graph of {hosts:,} hosts over an hour"
    note = f"{exact['samples']:,} samples of 4 services: a busy core a host at 19 Hz"
    row(what, "s", seconds, theirs, "the first release", note, ratio_at_most=0.1)
    what = "The same with the dashboard's max_nodes and limit"
    row(what, "s", large, their_large, "the first release", ratio_at_most=0.1)
    row("Its tree_error", "%", 100 * pruned["tree_error"] / total)
    row(f"The same with {EDGE} s more on each side", "s", ragged, theirs, "the first release")
    row("The same for one comm", "s", filtered, their_filtered, "the first release")
    row("The same with exact=true", "s", exact_seconds, theirs, "the first release")


def week(backend, row):
    bench, hosts = backend.bench, scaled(backend.bench, 10)
    fleet = {"hosts": hosts, "services": 1, "samples": BUSY_CORE // 4}
    recent = last_hour()
    start = (recent + HOUR - 7 * DAY) // HOUR * HOUR
    with backend.collector("--raw-retention", "0") as collector:
        rest = fill(backend, collector, start, recent - start, merge="1h", **fleet)
        last = fill(backend, collector, recent, HOUR, merge="10m", **fleet)
        backend.settle(collector)
        whole = rest["weight"] + last["weight"]
        week_seconds = profile_seconds(bench, collector, whole, from_=start, to=last["to"])
        hour_seconds = profile_seconds(
            bench, collector, last["weight"], from_=recent, to=last["to"]
        )
    samples = rest["samples"] + last["samples"]
    note = f"{hosts} hosts, {samples:,} samples: 0.25 busy core a host, ever new stacks"
    row(
        "A week's flame graph",
        "s",
        week_seconds,
        hour_seconds,
        "an hour's",
        note,
        ratio_at_most=1.5,
    )


def folded(backend, row):
    """pprof is given each batch as a file, and lists no stacks. Its version matters."""
    bench, hosts, windows = backend.bench, scaled(backend.bench, 100), 12
    start = (int(time.time()) // HOUR - 2) * HOUR
    ours = []
    with backend.collector() as collector:
        sent = fill(backend, collector, start, 10 * windows, hosts=hosts)

        def export(number):
            file, at = bench.scratch / f"{number}.pprof", start + number % windows * 10
            query = {"match": f"host=host-{number // windows:05}", "from_": at, "to": at + 10}
            file.write_bytes(
                collector.get("/v1/profile", format="pprof", detail="functions", by="none", **query)
                .ok()
                .body
            )
            return file

        with ThreadPoolExecutor(2) as pool:
            files = list(pool.map(export, range(hosts * windows)))
        backend.settle(collector)
        for _ in range(bench.repeats):
            started = time.monotonic()
            reply = collector.get("/v1/profile", format="folded", from_=start, to=sent["to"]).ok()
            ours.append(time.monotonic() - started)
    assert sum(map(int, re.findall(rb" (\d+)\n", reply.body))) == sent["weight"]
    # A recent Go builds the tool when it is first asked for.
    pprof = subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()
    started = time.monotonic()
    subprocess.run([pprof, "-symbolize=none", "-top", *files], check=True, capture_output=True)
    theirs = time.monotonic() - started
    version = subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip()
    note = f"{len(files):,} profiles of 2,000 samples, {len(reply.body) / 1e6:.0f} MB of text"
    peer = f"{version} pprof -top"
    row("Every stack as folded text", "s", ours, theirs, peer, note, ratio_at_most=1 / 40)


def storage(backend, row):
    """Data from five days back is past every tier but those that stay."""
    days, fleet = 2, {"hosts": 1, "samples": BUSY_CORE, "merge": "1h"}
    with backend.collector() as collector:
        fill(backend, collector, (int(time.time()) // DAY - 5 - days) * DAY, days * DAY, **fleet)
        backend.settle(collector)
        size = backend.long_term_bytes(collector) / 1e6 / days
    note = f"{days} days of one busy core among a host's 16, with rollups and all overhead"
    row("Long-term storage for each busy core and day at 19 Hz", "MB", size, note=note, at_most=2.4)


def run(bench):
    # Both simulators can read the older build's recording.
    record(bench, bench_release.first_release() / "tally-agent")
    measure(Backend(bench), (fleets_hour, week, folded, storage))
