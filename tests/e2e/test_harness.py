"""The build and the test runner keep their own promises."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import AGENT, ROOT, machine, wait_for, workloads

# A test that starts a process, and another that leaves its session and loses its parent.
LEAVES_PROCESSES = """
import pathlib, subprocess, time

def test_first():
    orphan = subprocess.check_output("setsid sleep 600 >&- 2>&- & echo $!", shell=True, text=True)
    child = subprocess.Popen(["sleep", "600"], env={})
    pathlib.Path("partial").write_text(f"{child.pid} {orphan}")
    pathlib.Path("partial").rename("pids")
"""


@pytest.fixture
def start_runner(tmp_path, spawn):
    """Starts tests/run.py on a file with this text, in a folder set up as tests/ is."""

    def start(text, *flags, prefix=()):
        (tmp_path / "tests").mkdir()
        for name in ["conftest.py", "pytest.ini", "harness"]:
            (tmp_path / "tests" / name).symlink_to(ROOT / "tests" / name)
        (tmp_path / "tests" / "test_inner.py").write_text(text)
        command = [sys.executable, "-B", ROOT / "tests/run.py", "--build", ".", "--jobs", 1, *flags]
        options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
        options["env"] = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)}
        return spawn(*prefix, *command, "--e2e", "tests", start_new_session=True, **options)

    return start


def finish(runner):
    output = runner.communicate(timeout=120)[0]
    return runner.returncode, output


def test_a_failed_test_leaves_nothing_running_for_the_next(start_runner):
    second = """
    assert False

def test_second():
    assert not [p for p in open("pids").read().split() if pathlib.Path("/proc", p).exists()]
"""
    status, output = finish(start_runner(LEAVES_PROCESSES + second))
    assert (status, output.splitlines()[-1]) == (1, "1 passed, 1 failed, 0 skipped"), output


def test_a_modules_server_outlives_each_test(start_runner):
    text = """
import pytest, subprocess

@pytest.fixture(scope="module")
def server():
    return subprocess.Popen(["sleep", "600"])

@pytest.mark.parametrize("turn", [1, 2])
def test_it_runs(server, turn):
    assert server.poll() is None
"""
    status, output = finish(start_runner(text))
    assert (status, output.splitlines()[-1]) == (0, "2 passed, 0 failed, 0 skipped"), output


@pytest.mark.parametrize(
    ("send", "how"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "term"]
)
def test_an_interrupted_run_leaves_nothing_running(start_runner, tmp_path, send, how):
    runner = start_runner(LEAVES_PROCESSES + "    time.sleep(600)\n")
    wait_for((tmp_path / "pids").exists, "the test to start")
    send(runner.pid, how)
    assert finish(runner)[0] == 130
    assert not [p for p in (tmp_path / "pids").read_text().split() if Path("/proc", p).exists()]


def test_children_can_be_interrupted_though_the_parent_ignores_sigint(start_runner):
    text = """
import subprocess

def test_it():
    assert subprocess.call("kill -INT $$", shell=True) == -2
"""
    ignoring = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    status, output = finish(start_runner(text, prefix=ignoring))
    assert status == 0, output


def test_a_strict_run_fails_on_a_skip_unless_its_name_and_reason_are_listed(start_runner, tmp_path):
    (tmp_path / "listed").write_text("*.test_a*  needs a\n")
    text = """
import pytest

@pytest.mark.parametrize("reason", ["needs a PMU", "is broken"])
def test_a(reason):
    pytest.skip(reason)

def test_b():
    pytest.skip("needs a PMU")
"""
    status, output = finish(start_runner(text, "--expected-skips", "listed"))
    assert (status, output.splitlines()[-1]) == (1, "0 passed, 2 failed, 1 skipped"), output


def test_doctor_agrees_with_the_kernel():
    report = subprocess.run([AGENT, "doctor", "--json", "-"], capture_output=True).stdout
    said = {check["name"]: check["status"] == "ok" for check in json.loads(report)["checks"]}
    said |= {f["name"]: f["available"] for f in json.loads(report)["host"]["features"]}
    assert {f: said[f] for f in machine.FEATURES} == {f: machine.has(f) for f in machine.FEATURES}


@pytest.mark.parametrize(
    ("words", "installs"),
    [
        ("agent", True),
        ("--no-print-directory --keep-going test", True),
        ("agent TALLY_INSTALL=no", False),
        ("help", False),
        ("clean", False),
        ("-n", False),
        ("-k --dry-run test", False),
        ("-q run", False),
        ("-t install", False),
        ("-npq .DEFAULT all", False),
    ],
)
def test_make_installs_packages_only_to_build(tmp_path, words, installs):
    """In a folder with no sources, and with an installer that only leaves a mark."""
    (tmp_path / "Makefile").symlink_to(ROOT / "Makefile")
    (tmp_path / ".scripts").mkdir()
    (tmp_path / ".scripts/install-packages").write_text("#!/bin/sh\ntouch installed\n")
    (tmp_path / ".scripts/install-packages").chmod(0o755)
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(["make", *words.split()], cwd=tmp_path, env=env, capture_output=True)
    assert (tmp_path / "installed").exists() == installs


@pytest.mark.parametrize(
    ("way", "is_race"),
    [("none", True), ("two-mutexes", True), ("mutex", False), ("queue", False), ("pool", False)],
)
def test_tsan_sees_through_glib(way, is_race):
    wrappers = ROOT / "tests/tsan/glib_sync.c"
    wraps = re.findall(r"^WRAPPER\([^,]*, (\w+)", wrappers.read_text(), re.M)
    glib = subprocess.check_output(["pkg-config", "--cflags", "--libs", "glib-2.0"], text=True)
    flags = ["-O0", "-fsanitize=thread", f"-I{ROOT}", wrappers]
    flags += [f"-Wl,--wrap={name}" for name in wraps]
    program = workloads.build("races.c", *flags, *glib.split())
    env = {"G_SLICE": "always-malloc"}
    done = subprocess.run([program, way], env=env, capture_output=True, text=True)
    assert ("data race" in done.stderr, done.returncode != 0) == (is_race, is_race), done.stderr
