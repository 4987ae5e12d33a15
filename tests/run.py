"""Runs the C tests, the fuzz targets and the end-to-end tests, and counts them all together."""

import argparse
import collections
import contextlib
import fnmatch
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from harness import processes

UNIT_SECONDS = 600
CPUS = len(os.sched_getaffinity(0))
PYTEST_FOUND_NO_TESTS = 5


@dataclass
class Result:
    name: str
    outcome: str  # passed, failed or skipped
    reason: str = ""  # of a skip


def run_unit(program):
    """Returns the results of one cmocka program, and what to show of it."""
    done = subprocess.run(
        ["timeout", "--foreground", str(UNIT_SECONDS), program],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"CMOCKA_MESSAGE_OUTPUT": "STDOUT"},
    )
    outcomes = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    test = r"^\[ RUN +\] ([^\n]+)\n(.*?)^\[ +(OK|FAILED|SKIPPED) +\] \1$"
    results = [
        Result(f"{Path(program).name}.{name}", outcomes[word], printed.strip())
        for name, printed, word in re.findall(test, done.stdout, re.M | re.S)
    ]
    # A crash, a leak report or a program that ran nothing fails without naming a test.
    if (done.returncode or not results) and not count(results)["failed"]:
        results.append(Result(program, "failed"))
    return results, done.stdout if count(results)["failed"] else ""


def run_fuzzer(program, seconds):
    corpus = Path(f"{program}.corpus")
    corpus.mkdir(exist_ok=True)
    part, name = Path(program).parent.name, Path(program).name.removesuffix("_fuzz")
    seeds = list(Path("tests/fuzz", part).glob(f"{name}.seeds"))
    limits = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={program}-"]
    done = subprocess.run(
        [program, *limits, corpus, *seeds], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        return [Result(program, "failed")], done.stderr[-8000:]
    return [Result(program, "passed")], done.stderr.splitlines()[-1] + "\n"


def run_programs(programs, run):
    def timed(program):
        start = time.monotonic()
        return *run(program), time.monotonic() - start

    pool = ThreadPoolExecutor(CPUS)
    try:
        for program, done in zip(programs, pool.map(timed, programs), strict=True):
            results, output, seconds = done
            counts = count(results)
            word = "FAIL" if counts["failed"] else "ok"
            print(f"  {word:4}  {program} ({counts['passed']} in {seconds:.0f} s)")
            print(output, end="", flush=True)
            yield from results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_pytest(arguments, scratch):
    report = Path(scratch, "report.xml")
    report.unlink(missing_ok=True)
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-rN", f"--junitxml={report}"]
    # The tests that run make must not take this make's jobserver for theirs.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    # In its own session it gets one signal, from here. A second would cut its clean-up short.
    command = ["setpriv", "--pdeathsig", "INT", *command, *arguments]
    pytest = subprocess.Popen(command, env=env, start_new_session=True)
    try:
        status = pytest.wait()
    except KeyboardInterrupt:
        # Fixtures get time to remove their cgroups and folders, before all is killed.
        os.killpg(pytest.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            pytest.wait(20)
        raise
    results = []
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        name, skip = f"{case.get('classname')}.{case.get('name')}", case.find("skipped")
        if {child.tag for child in case} & {"failure", "error"}:
            results.append(Result(name, "failed"))
        elif skip is not None:
            results.append(Result(name, "skipped", skip.get("message")))
        else:
            results.append(Result(name, "passed"))
    if status not in (0, PYTEST_FOUND_NO_TESTS) and not count(results)["failed"]:
        results.append(Result("pytest", "failed"))
    return results


def run_e2e(paths, marks, jobs, scratch):
    """Most tests wait more than they compute, so several files run at once. The rest follow."""
    side_by_side = ["--numprocesses", str(jobs), "--dist", "loadfile"]
    yield from run_pytest(["-m", f"({marks}) and not alone", *side_by_side, *paths], scratch)
    yield from run_pytest(["-m", f"({marks}) and alone", *paths], scratch)


def collect_sanitizer_reports(folder):
    """Sends reports to files, since one from a server in the background may fail no test."""
    folder.chmod(0o1777)
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        os.environ[name] = f"print_stacktrace=1:log_path={folder}/sanitizer:{os.getenv(name, '')}"
    # The agent forks a process to read other people's files, and that process starts threads.
    os.environ["TSAN_OPTIONS"] += ":die_after_fork=0"


def read_sanitizer_reports(folder):
    for report in sorted(folder.glob("sanitizer.*")):
        print(report.read_text(errors="replace")[:20000])
        yield Result(f"{report.name} (the report is above)", "failed")


def is_listed(skip, path):
    lines = [line.strip() for line in path.read_text().splitlines()]
    rules = [line.split(None, 1) for line in lines if line and not line.startswith("#")]
    return any(fnmatch.fnmatch(skip.name, n) and skip.reason.startswith(r) for n, r in rules)


def count(results):
    return collections.Counter(result.outcome for result in results)


def summarize(results, expected_skips):
    """Names each skip and failure, and returns the counts."""
    for skip in (result for result in results if result.outcome == "skipped"):
        print(f"SKIPPED {skip.name}: {skip.reason}")
        if expected_skips and not is_listed(skip, expected_skips):
            skip.outcome, skip.name = "failed", f"{skip.name}: a skip not in {expected_skips}"
    for failure in (result for result in results if result.outcome == "failed"):
        print(f"FAILED {failure.name}")
    return count(results)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default="build")
    parser.add_argument("--e2e", nargs="+", default=[], help="files or folders for pytest")
    parser.add_argument("--jobs", type=int, default=min(CPUS + 1, 6), help="e2e files at once")
    parser.add_argument("--marks", default="not long", help="which e2e tests, as for pytest -m")
    parser.add_argument("--expected-skips", type=Path, help="fail on a skip not in this file")
    parser.add_argument("--fuzz-seconds", type=int)
    parser.add_argument("programs", nargs="*", help="C tests, or fuzz targets")
    return parser.parse_args()


def run_all(options, scratch):
    if options.fuzz_seconds:
        yield from run_programs(options.programs, lambda p: run_fuzzer(p, options.fuzz_seconds))
    else:
        yield from run_programs(options.programs, run_unit)
    if options.e2e:
        collect_sanitizer_reports(scratch)
        yield from run_e2e(options.e2e, options.marks, options.jobs, scratch)
        yield from read_sanitizer_reports(scratch)


def main():
    options = parse_options()
    # GLib's own allocator, which it had until 2.76, hides memory from the sanitizers.
    os.environ.update(TALLY_BUILD=options.build, G_SLICE="always-malloc")
    processes.adopt_orphans()
    processes.reset_signals()
    with tempfile.TemporaryDirectory(prefix="tally-test-") as scratch:
        try:
            total = summarize(list(run_all(options, Path(scratch))), options.expected_skips)
        except KeyboardInterrupt:
            return 130
        finally:
            processes.kill_descendants()
    line = f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped"
    with Path(options.build, "test-count").open("a") as counts:
        print(line, file=counts)
    print(line)
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
