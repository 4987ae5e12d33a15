"""Runs the C tests, the fuzz targets and the end-to-end tests, and counts them all together."""

import argparse
import collections
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

UNIT_SECONDS = 600


def run_unit(program):
    """Returns the outcomes of one cmocka program, and what to show of it."""
    env = os.environ | {"CMOCKA_MESSAGE_OUTPUT": "STDOUT", "G_SLICE": "always-malloc"}
    done = subprocess.run(
        ["timeout", str(UNIT_SECONDS), program],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=env,
    )
    passed = len(re.findall(r"^\[       OK \]", done.stdout, re.M))
    failed, skipped = (
        sum(map(int, re.findall(rf"^\[  {word} +\] (?:\w+: )?(\d+) test", done.stdout, re.M)))
        for word in ("FAILED", "SKIPPED")
    )
    # A crash, a leak report or a program that ran nothing fails without naming a test.
    if done.returncode or not passed + skipped:
        failed = max(failed, 1)
    counts = collections.Counter(passed=passed, failed=failed, skipped=skipped)
    return counts, done.stdout if failed or skipped else ""


def run_fuzzer(program, seconds):
    corpus = Path(f"{program}.corpus")
    corpus.mkdir(exist_ok=True)
    part, name = Path(program).parent.name, Path(program).name.removesuffix("_fuzz")
    seeds = list(Path("tests/fuzz", part).glob(f"{name}.seeds"))
    limits = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={program}-"]
    done = subprocess.run(
        [program, *limits, corpus, *seeds],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"G_SLICE": "always-malloc"},
    )
    if done.returncode:
        return collections.Counter(failed=1), done.stderr[-8000:]
    return collections.Counter(passed=1), done.stderr.splitlines()[-1] + "\n"


def run_programs(programs, run):
    total = collections.Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for program, (counts, output) in zip(programs, pool.map(run, programs), strict=True):
            print(f"  {'FAIL' if counts['failed'] else 'ok':4}  {program} ({counts['passed']})")
            print(output, end="", flush=True)
            total += counts
    return total


def run_e2e(build):
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [sys.executable, "-B", "-m", "pytest", "-q", f"--junitxml={report}", "tests/e2e"]
        # The tests that run make must not take this make's jobserver for theirs.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        status = subprocess.call(command, env=env | {"TALLY_BUILD": build})
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            tags = {child.tag for child in case}
            if tags & {"failure", "error"}:
                counts["failed"] += 1
            else:
                counts["skipped" if "skipped" in tags else "passed"] += 1
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default="build")
    parser.add_argument("--e2e", action="store_true")
    parser.add_argument("--fuzz-seconds", type=int)
    parser.add_argument("programs", nargs="*")
    options = parser.parse_args()

    if options.fuzz_seconds:
        total = run_programs(options.programs, lambda p: run_fuzzer(p, options.fuzz_seconds))
    else:
        total = run_programs(options.programs, run_unit)
    if options.e2e:
        total += run_e2e(options.build)
    line = f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped"
    Path(options.build, "test-count").write_text(line + "\n")
    print(line)
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
