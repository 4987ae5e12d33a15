"""How small a step the scan of a simulated week finds, by the size of the service."""

from bench_regressions import holding
from harness.week import Week

SHARES = (0.0025, 0.005, 0.01, 0.02)
SERVICES = 10


def run(bench):
    for hosts in (1, 5, 20):
        week = Week(hosts * SERVICES, SERVICES, SHARES)
        with holding(bench, week) as collector:
            found, false = week.score(
                collector.json("/v1/regressions", **week.range)["regressions"]
            )
        for share in SHARES:
            count = sum(
                bool(report)
                for step, report in zip(week.steps, found, strict=True)
                if step.share == share
            )
            bench.row(
                f"Steps of {share:.2%} found in services of {hosts} hosts", f"of {SERVICES}", count
            )
        bench.row(f"False reports in services of {hosts} hosts", "reports", len(false))
