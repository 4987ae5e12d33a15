"""
The share of stacks that reach the entry point, for Tally and perf at the same size of copy.

Both record one run of the load at once. Neither tool's own verdict counts: a stack is whole if its
outermost frame lies in the entry code of the program or of the dynamic loader. perf often stops in
the C library's caller of main, two frames short of that, and is given those stacks too.
"""

import functools
import os
import re
import shutil
import struct
import subprocess

import load
from harness import AGENT, stacks

ENTRY_CODE_BYTES = 64


@functools.cache
def entry_point(path):
    """Its address and its offset in the file: Tally gives the one, and perf the other."""
    with open(path, "rb") as file:
        head = file.read(4096)
    entry, table = struct.unpack_from("<QQ", head, 24)
    for index in range(struct.unpack_from("<H", head, 56)[0]):
        kind, _, offset, address, _, size = struct.unpack_from("<IIQQQQ", head, table + 56 * index)
        if kind == 1 and address <= entry < address + size:
            return entry, entry - address + offset
    return None, None


def is_entry(path, place, form):
    entry = entry_point(path)[form] if os.path.isfile(path) else None
    return entry is not None and 0 <= place - entry < ENTRY_CODE_BYTES


def perf_stacks(data):
    """The user frames of each sample of the three programs, as (offset, path), innermost first."""
    script = ["perf", "script", "--no-inline", "--max-stack=1024", "-F", "comm,ip,dso", "-i", data]
    text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    for sample in text.strip().split("\n\n"):
        frames = [(int(at, 16), path) for at, path in re.findall(r"(\w+) \((.*)\)", sample)]
        if sample.split()[0] in load.PROGRAMS:
            yield [(at, path) for at, path in frames if at < 2**63]


def mapped_files(data):
    """Each one's path, by its name."""
    script = ["perf", "script", "--show-mmap-events", "-G", "-F", "comm", "-i", data]
    text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    return {os.path.basename(path): path for path in re.findall(r"MMAP.* (/\S+)$", text, re.M)}


def measure(bench, copy_kib):
    data, recording = bench.scratch / "perf.data", bench.scratch / "run.tally"
    perf = ["perf", "record", "-qN", "-m", "16M", "-e", "cpu-clock", "-F", "199", "-o", data]
    tally = [AGENT, "record", "-F", "199", f"--stack-size={copy_kib}k", "-o", recording]
    command = load.command(bench.scratch, seconds=20 * bench.scale)
    # perf goes inside: it keeps a process's mappings across exec, and the agent's would mislead it.
    subprocess.run(
        [*tally, "--", *perf, f"--call-graph=dwarf,{copy_kib * 1024}", "--", *command],
        check=True,
        capture_output=True,
    )
    theirs = list(perf_stacks(data))
    paths = mapped_files(data)
    ours = [s for s in stacks.read(recording.read_bytes()) if s.labels["comm"] in load.PROGRAMS]
    ours = [stack for stack in ours if stack.ending != "no_user_stack"]
    whole = [
        stack
        for stack in ours
        for root in stack.user[:1]
        if is_entry(paths.get(root.file, ""), root.start + root.offset, 0)
    ]
    # A sample with no user frame is not held against perf, though it may be an empty copy.
    roots = [frames[-1] for frames in theirs if frames]
    starters = {
        (f.file, f.start + f.offset) for s in whole for f in s.user[1:3] if "libc." in f.file
    }
    reached = [is_entry(p, at, 1) or (p.rsplit("/")[-1], at) in starters for at, p in roots]
    data.unlink()
    return (
        100 * stacks.total(whole) / stacks.total(ours),
        100 * sum(reached) / len(roots),
    )


def run(bench):
    assert shutil.which("perf"), "needs perf"
    for copy_kib, whose in (32, "the always-on agent's"), (63, "that of `record`"):
        ours, theirs = zip(*(measure(bench, copy_kib) for _ in range(bench.repeats)), strict=True)
        what = f"Stacks that reach the entry point, with a {copy_kib} KiB copy, {whose}"
        bench.row(what, "%", ours, theirs, "perf", at_least=99.9)
