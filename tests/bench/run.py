"""
Runs tests/bench/bench_*.py, and writes the figures as a table and as JSON.

Each module has `run(bench)`. It measures Tally and its peer in turn, `bench.repeats` times, and
gives the lists of measurements to `bench.row()`. A missed target is reported, and fails nothing.
"""

import argparse
import importlib
import json
import os
import platform
import re
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))


def summarise(values):
    if values is None:
        return None
    values = list(values) if isinstance(values, list | tuple) else [values]
    return {"median": statistics.median(values), "min": min(values), "max": max(values)} | {
        "runs": len(values)
    }


class Bench:
    """`scale` multiplies sizes and durations: 1 is the default, which the docs quote."""

    def __init__(self, scale, repeats):
        self.scale, self.repeats = scale, repeats
        self.scratch = None  # a Path of the running module's own, removed after it
        self.rows = []

    def row(self, what, unit, tally, peer=None, peer_name=None, note=None, **target):
        """
        `tally` and `peer` are a measurement or a list of them. A target is one of `at_most` and
        `at_least`, in the unit, or `ratio_at_most` and `ratio_at_least`, of Tally to the peer.
        """
        row = {"what": what, "unit": unit, "tally": summarise(tally), "peer": summarise(peer)}
        has_ratio = row["peer"] and row["peer"]["median"] > 0
        ratio = row["tally"]["median"] / row["peer"]["median"] if has_ratio else None
        met = None
        for kind, bound in target.items():
            value = ratio if kind.startswith("ratio") else row["tally"]["median"]
            met = value is not None and (value <= bound if "most" in kind else value >= bound)
        row |= {"peer_name": peer_name, "ratio": ratio, "target": target, "met": met, "note": note}
        self.rows.append(row)
        print("  " + " | ".join(cells(row)), file=sys.stderr, flush=True)


def number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def figure(summary, unit):
    if not summary:
        return ""
    spread = f" ({number(summary['min'])} to {number(summary['max'])})"
    return f"{number(summary['median'])} {unit}{spread if summary['runs'] > 1 else ''}"


def cells(row):
    target = ", ".join(f"{k.replace('_', ' ')} {number(v)}" for k, v in row["target"].items())
    return [
        row["what"] + (f" ({row['note']})" if row["note"] else ""),
        figure(row["tally"], row["unit"]),
        f"{row['peer_name'] or 'peer'}: {figure(row['peer'], row['unit'])}" if row["peer"] else "",
        "" if row["ratio"] is None else number(row["ratio"]),
        target + {None: "", True: ": met", False: ": **missed**"}[row["met"]],
    ]


def table(rows):
    lines = [["what", "Tally", "peer", "ratio", "target"], ["---"] * 5, *map(cells, rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": model and model[1], "cores": os.cpu_count(), "kernel": platform.release()}


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(known), default=known)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path, default="build/bench.json")
    options = parser.parse_args()

    bench, broken = Bench(options.scale, options.repeats), []
    for name in options.names:
        print(f"{name}:", file=sys.stderr, flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="tally-bench-") as scratch:
            bench.scratch = Path(scratch)
            try:
                importlib.import_module(f"bench_{name}").run(bench)
            except Exception:
                traceback.print_exc()
                broken.append(name)
        print(f"  took {time.monotonic() - started:.0f} s", file=sys.stderr)
    result = {"machine": machine(), "scale": options.scale, "rows": bench.rows, "broken": broken}
    options.json.write_text(json.dumps(result, indent=2) + "\n")
    print(f"\n{table(bench.rows)}\nAlso in {options.json}")
    return f"These did not finish: {', '.join(broken)}" if broken else 0


if __name__ == "__main__":
    sys.exit(main())
