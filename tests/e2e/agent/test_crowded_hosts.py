"""A process with very many mappings, files or JIT functions keeps its names, and so do others."""

import subprocess
from pathlib import Path

import pytest
from harness import AGENT, chains, stacks, workloads
from harness.chains import START, assert_whole

LONG = pytest.mark.long


def crowd():
    return workloads.build("stacks/crowd.c", *chains.FLAGS)


@pytest.fixture
def start_crowd(spawn):
    processes = []

    def start(*arguments):
        processes.append(spawn(crowd(), *arguments, stdout=subprocess.PIPE))
        assert processes[-1].stdout.readline() == b"ready\n"
        return processes[-1]

    yield start
    for process in processes:
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


def attach(folder, process, duration):
    path = folder / "attached.tally"
    command = [AGENT, "record", "-o", path, "-F", "199", "-p", process.pid, "--duration", duration]
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=120)
    return stacks.read(path.read_bytes())


def in_user_mode(recorded):
    return [stack for stack in recorded if stack.frames[-1].kind != stacks.KERNEL]


@pytest.mark.parametrize("count", [9000, pytest.param(60000, marks=LONG)])
def test_many_mappings_leave_the_stacks_whole(tmp_path, start_crowd, count):
    recorded = attach(tmp_path, start_crowd("mappings", count), "500ms")
    assert_whole(in_user_mode(recorded), f"{START};crowd_mappings;work.*", share=0.95)


@pytest.mark.parametrize("count", [4500, pytest.param(45000, marks=LONG)])
def test_idle_libraries_do_not_crowd_out_a_busy_program(tmp_path, count):
    program = workloads.build("stacks/steps.c", *chains.FLAGS)
    script = f"""{crowd()} libraries {count} {tmp_path} | {{ read ready; {program} work -
        kill $(cut -d' ' -f1 /proc/$$/task/$$/children); }}; true"""
    recorded = stacks.record(tmp_path, "sh", "-c", script)
    assert len(list(tmp_path.glob("lib*.so"))) == count
    assert_whole(in_user_mode(stacks.through(recorded, "work")), f"{START};take_steps;work.*")


def library():
    return workloads.build("stacks/crowd.c", *chains.FLAGS, "-shared", "-fPIC")


def test_a_library_that_is_mapped_among_very_many_is_named(tmp_path):
    script = f"""{crowd()} late 4500 {tmp_path} {library()} | {{ read ready; sleep 0.5
        kill $(cut -d' ' -f1 /proc/$$/task/$$/children); }}; true"""
    recorded = in_user_mode(stacks.record(tmp_path, "sh", "-c", script))
    assert_whole(stacks.through(recorded, "work"), f"{START};call_library;work.*")


@LONG
def test_busy_files_get_a_place_among_too_many(tmp_path, start_crowd):
    """The C library comes last in /proc/PID/maps, when the table of files is full."""
    recorded = attach(tmp_path, start_crowd("late", 50000, tmp_path, library()), "6s")
    assert {stack.ending for stack in in_user_mode(recorded)} == {"root", "file_limit"}
    assert stacks.through(recorded, "__libc_start_main")
    report = subprocess.run([AGENT, "report", tmp_path / "attached.tally"], capture_output=True)
    assert b"limit on files known" in b" ".join((report.stdout + report.stderr).split())


@pytest.mark.parametrize(
    "lines, duration",
    [(3_000_000, "2s"), pytest.param(30_000_000, "40s", marks=[LONG, pytest.mark.alone])],
)
def test_the_hot_function_of_a_huge_jit_map_is_named(tmp_path, start_crowd, lines, duration):
    recorded = attach(tmp_path, start_crowd("jit", lines), duration)
    generated = [stack for stack in recorded if stack.user[-1].kind == stacks.JIT]
    assert {stack.names[-1] for stack in generated} <= {"hot_function", "[[jit]]"}
    assert stacks.total(stacks.through(generated, "hot_function")) > stacks.total(generated) / 3
