"""A file system that stops answering costs only the programs on it, and only until it is back."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import chains, wait_for, workloads
from harness.cgroups import Slice, mount_of
from harness.machine import need
from harness.marks import needs_command, needs_root

pytestmark = [
    needs_root,
    needs_command("bindfs"),
    pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="needs /dev/fuse"),
]


class Fuse:
    """`source`, served at `path` in a private mount namespace, which `enter` leads into."""

    def __init__(self, spawn, folder):
        self.source, self.path = folder / "source", folder / "mount"
        self.source.mkdir()
        self.path.mkdir()
        options = "attr_timeout=0,entry_timeout=0"
        self.server = spawn("unshare", "-m", "bindfs", "-f", "-o", options, self.source, self.path)
        mounts = Path(f"/proc/{self.server.pid}/mounts")
        wait_for(lambda: str(self.path) in mounts.read_text(), "the mount", every=0.01)
        self.enter = ["nsenter", f"--mount=/proc/{self.server.pid}/ns/mnt"]

    def hang(self):
        self.server.send_signal(signal.SIGSTOP)
        threads = list(Path(f"/proc/{self.server.pid}/task").glob("*/stat"))
        wait_for(lambda: all(") T " in t.read_text() for t in threads), "it to stop", every=0.01)

    def resume(self):
        self.server.send_signal(signal.SIGCONT)


@pytest.fixture
def fuse(spawn, tmp_path):
    mounted = Fuse(spawn, tmp_path)
    yield mounted
    mounted.server.kill()  # which ends every call that waits for it


class Watch:
    """An agent on the whole host, and what its collector knows of each program."""

    def __init__(self, collector, start_agent):
        need("whole_host")
        flags = ["--flush", "200ms", "-F", "99", "--cpu-budget", "100"]
        self.collector, self.agent = collector, start_agent(collector.url, *flags)

    def samples(self, comm, function=None):
        reply = self.collector.get("/v1/profile", match=f'{{comm="{comm}"}}', format="folded")
        folded = workloads.read_folded(reply.text) if reply.status == 200 else {}
        return sum(weight for frames, weight in folded.items() if function in (*frames, None))

    def wait_for_more(self, comm, function):
        before = self.samples(comm, function)
        wait_for(lambda: self.samples(comm, function) > before, f"{function} in {comm}")

    def timeouts(self, comm):
        events = self.collector.json("/v1/audit", match=f'{{comm="{comm}"}}')["events"]
        return events and events[0]["stacks"]["endings"].get("file_timeout")

    def metric(self, name):
        return float(
            re.search(f"^tally_agent_{name} (.*)", self.agent.get("/metrics").text, re.M)[1]
        )

    def reader_pid(self):
        tasks = Path(f"/proc/{self.agent.process.pid}/task")
        (child,) = "".join(path.read_text() for path in tasks.glob("*/children")).split()
        return int(child)

    def stop(self):
        began = time.monotonic()
        assert self.agent.stop() == 0
        assert time.monotonic() - began < 10


@pytest.fixture
def watch(collector, start_agent):
    return lambda: Watch(collector, start_agent)


def install(folder, role, *flags):
    """A program with a name of its own. `wait PATH` keeps it in `work` until that file exists."""
    program = workloads.build("stacks/steps.c", *chains.FLAGS, "-fomit-frame-pointer", *flags)
    return Path(shutil.copy(program, folder / f"{role}{os.getpid()}"))


def start_spinning(spawn, program, *prefix, steps=("wait", "/nonexistent")):
    """Returns once it is past its start, so that it needs no more of its file."""
    process = spawn(*prefix, program, *steps)

    def has_worked():
        name, fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)
        return program.name in name and int(fields.split()[11]) >= 10

    wait_for(has_worked, "the program to run", every=0.02)
    return process


def install_on(fuse, role):
    return fuse.path / install(fuse.source, role).name


@pytest.mark.parametrize("through", ["fuse", pytest.param("overlay", marks=pytest.mark.long)])
def test_hung_before_the_agent_starts(fuse, watch, spawn, tmp_path, through):
    victim, healthy = install_on(fuse, "victim"), install(tmp_path, "healthy")
    if through == "overlay":
        for name in ("empty", "merged"):
            (tmp_path / name).mkdir()
        mount = f"mount -t overlay overlay -o lowerdir={fuse.path}:{tmp_path}/empty".split()
        subprocess.run([*fuse.enter, *mount, tmp_path / "merged"], check=True)
        victim = tmp_path / "merged" / victim.name
    start_spinning(spawn, victim, *fuse.enter)
    start_spinning(spawn, healthy)
    fuse.hang()
    seen = watch()
    wait_for(lambda: seen.timeouts(victim.name), "the audit to say so")
    seen.wait_for_more(healthy.name, "work")
    assert not seen.samples(victim.name, "work")
    everything = seen.samples(healthy.name)
    assert seen.samples(healthy.name, "main") > 0.9 * everything
    assert "gave up on reading" in seen.agent.log
    assert 1 <= seen.metric("stuck_readers") <= 4 and seen.metric("abandoned_reads_total") >= 1

    fuse.resume()
    seen.wait_for_more(victim.name, "work")
    # The agent now has the file open, and closing it would wait for the server.
    fuse.hang()
    seen.stop()


def test_a_process_that_holds_its_memory_lock(fuse, watch, spawn, tmp_path):
    program = workloads.build("stacks/locked.c", *chains.FLAGS, "-pthread")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    locked = spawn(*fuse.enter, program, fuse.path / "page", **pipes)
    assert locked.stdout.readline() == b"ready\n"
    fuse.hang()
    locked.stdin.write(b"\n")

    def reading_it_blocks():
        return subprocess.call(["timeout", "-sKILL", "0.5", "cmp", "-s", environ, os.devnull]) < 0

    environ = f"/proc/{locked.pid}/environ"
    if not any(reading_it_blocks() or time.sleep(0.1) for _ in range(20)):
        pytest.skip("this kernel does not hold mmap_lock while FUSE writes a page back")
    healthy = install(tmp_path, "healthy")
    start_spinning(spawn, healthy)
    seen = watch()
    seen.wait_for_more("locked", None)
    seen.wait_for_more(healthy.name, "work")
    assert seen.metric("abandoned_reads_total") >= 1
    seen.stop()


class Freezer:
    def __init__(self, version):
        self.cgroup = Slice(mount_of("cgroup2") if version == 2 else mount_of("cgroup", "freezer"))
        self.cgroup.make("")
        self.version, self.folder = version, self.cgroup.folders[0]

    def add(self, process):
        (self.folder / "cgroup.procs").write_text(str(process.pid))

    def set(self, frozen):
        if self.version == 2:
            (self.folder / "cgroup.freeze").write_text(f"{frozen:d}")
            state, wanted = self.folder / "cgroup.events", f"frozen {frozen:d}"
        else:
            state, wanted = self.folder / "freezer.state", "FROZEN" if frozen else "THAWED"
            state.write_text(wanted)
        wait_for(lambda: wanted in state.read_text(), wanted, every=0.01)


@pytest.fixture(params=[2, pytest.param(1, marks=pytest.mark.long)])
def freezer(request):
    yield (made := Freezer(request.param))
    made.set(frozen=False)
    for pid in (made.folder / "cgroup.procs").read_text().split():
        os.kill(int(pid), signal.SIGKILL)
    made.cgroup.remove()


def test_a_frozen_cgroup(fuse, freezer, watch, spawn, tmp_path):
    """As in a paused container, it holds a program and the server of another's file system."""
    victim = install_on(fuse, "victim")
    paused, healthy = install(tmp_path, "paused"), install(tmp_path, "healthy")
    start_spinning(spawn, victim, *fuse.enter)
    start_spinning(spawn, healthy)
    freezer.add(start_spinning(spawn, paused))
    freezer.add(fuse.server)
    freezer.set(frozen=True)
    seen = watch()
    wait_for(lambda: seen.timeouts(victim.name), "the audit to say so")
    seen.wait_for_more(healthy.name, "work")
    assert not seen.samples(paused.name)

    freezer.set(frozen=False)
    seen.wait_for_more(victim.name, "work")
    seen.wait_for_more(paused.name, "work")
    freezer.set(frozen=True)
    seen.wait_for_more(healthy.name, "work")
    seen.stop()


@pytest.mark.long
def test_it_stops_in_time_when_its_collector_hangs_too(fuse, watch, spawn):
    start_spinning(spawn, install_on(fuse, "victim"), *fuse.enter)
    seen = watch()
    seen.collector.process.send_signal(signal.SIGSTOP)
    fuse.hang()
    try:
        seen.stop()
    finally:
        seen.collector.process.send_signal(signal.SIGCONT)


@pytest.mark.long
@pytest.mark.alone
def test_windows_keep_coming_while_a_process_maps_very_many_files(watch, spawn, tmp_path):
    healthy = install(tmp_path, "healthy")
    seen = watch()
    crowd = workloads.build("stacks/crowd.c", *chains.FLAGS)
    library = workloads.build("stacks/crowd.c", *chains.FLAGS, "-shared", "-fPIC")
    flood = spawn(crowd, "late", 50000, tmp_path, library, stdout=subprocess.PIPE)
    assert flood.stdout.readline() == b"ready\n"
    start_spinning(spawn, healthy)
    seen.wait_for_more(healthy.name, "work")
    seen.wait_for_more("crowd", "work")
    seen.stop()


def test_hung_in_mid_run(fuse, watch, spawn, tmp_path):
    victim, healthy = install_on(fuse, "victim"), install(tmp_path, "healthy")
    start_spinning(spawn, victim, *fuse.enter)
    seen = watch()
    seen.wait_for_more(victim.name, "work")
    fuse.hang()
    wait_for(lambda: seen.metric("stuck_readers"), "a read to be abandoned")
    start_spinning(spawn, healthy)
    seen.wait_for_more(healthy.name, "work")
    seen.wait_for_more(victim.name, "work")  # what it has learnt still serves
    seen.stop()


def test_a_debug_file_that_hangs_costs_names_and_not_callers(fuse, watch, spawn, tmp_path):
    program = install(tmp_path, "split")
    script = f"""objcopy --only-keep-debug {program} source/app.debug; strip {program}
        objcopy --add-gnu-debuglink=source/app.debug {program}; ln -s mount .debug"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    start_spinning(spawn, program, *fuse.enter)
    fuse.hang()
    seen = watch()
    seen.wait_for_more(program.name, "__libc_start_main")
    assert not seen.samples(program.name, "work")
    fuse.resume()
    seen.wait_for_more(program.name, "work")


@pytest.mark.long
def test_the_reader_process_is_replaced_if_it_is_killed(fuse, watch, spawn):
    first, second = install_on(fuse, "first"), install_on(fuse, "second")
    start_spinning(spawn, first, *fuse.enter)
    seen = watch()
    seen.wait_for_more(first.name, "work")
    os.kill(seen.reader_pid(), signal.SIGKILL)
    wait_for(lambda: "has died" in seen.agent.log, "the agent to notice")
    start_spinning(spawn, second, *fuse.enter)
    seen.wait_for_more(second.name, "work")
    seen.stop()


def test_a_file_system_unmounts_soon_after_its_program_exits(fuse, watch, spawn):
    program = install_on(fuse, "brief")
    process = start_spinning(spawn, program, *fuse.enter)
    seen = watch()
    seen.wait_for_more(program.name, "work")
    pids = [seen.agent.process.pid, seen.reader_pid()]

    def holds_it():
        held = subprocess.run(
            ["ls", "-l", *(f"/proc/{pid}/fd" for pid in pids)], capture_output=True
        )
        return program.name.encode() in held.stdout

    assert holds_it()
    process.kill()
    process.wait()
    began = time.monotonic()
    wait_for(lambda: not holds_it(), "the agent to close the file", every=0.02)
    assert time.monotonic() - began < 8
    # Another agent on this host may hold it a little longer.
    unmount = [*fuse.enter, "umount", fuse.path]
    wait_for(lambda: subprocess.run(unmount, capture_output=True).returncode == 0, "the unmount")
