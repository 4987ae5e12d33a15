"""What a scan of a simulated week finds, and what it costs beside a flame graph of that week."""

import time
from contextlib import contextmanager

from bench_collector import Backend, scaled
from harness.week import MINUTE, Week, seconds_off, wait_for_rollups

LEAST_REPEATS = 7


@contextmanager
def holding(bench, week):
    with Backend(bench).collector() as collector:
        week.send(collector)
        wait_for_rollups(collector, 600)
        yield collector


def seconds(collector, path, week):
    started = time.monotonic()
    collector.get(path, **week.range).ok()
    return time.monotonic() - started


def run(bench):
    week = Week(hosts=10 * scaled(bench, 20), fine_days=1)
    with holding(bench, week) as collector:
        found, false = week.score(collector.json("/v1/regressions", **week.range)["regressions"])
        pairs = [
            (seconds(collector, "/v1/regressions", week), seconds(collector, "/v1/profile", week))
            for _ in range(max(bench.repeats, LEAST_REPEATS))
        ]
    in_time = sum(seconds_off(*pair) <= 10 * MINUTE for pair in zip(week.steps, found, strict=True))
    bench.row("Steps of 0.5% found within 10 minutes", "of 10", in_time, at_least=9)
    bench.row("False reports in that week", "reports", len(false), at_most=1)
    scans, graphs = zip(*pairs, strict=True)
    bench.row("A scan of that week", "s", scans, graphs, "its flame graph", ratio_at_most=5)
