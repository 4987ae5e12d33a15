"""An emulated arm64 machine: a real PMU driver, and machine-wide state that tests may change."""

import base64
import functools
import io
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, workloads

SYSROOT = ROOT / "build" / "guest" / "sysroot"
AGENT = ROOT / "build" / "guest" / "tally-agent"
LIBRARY_DIRS = ["lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"]
# The loader, and what the agent loads as it runs.
UNLISTED = [
    "lib/aarch64-linux-gnu/ld-linux-aarch64.so.1",
    "usr/lib/aarch64-linux-gnu/libcurl-gnutls.so.4",
    "usr/lib/aarch64-linux-gnu/libpfm.so.4",
]

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tracefs tracefs /sys/kernel/tracing
chmod 1777 /tmp /out
cd /out
sh -ex /script >log 2>&1
echo $? >status
dmesg -n 1
echo BEGIN-RESULTS
tar cz . | base64
echo END-RESULTS
poweroff -f
"""


@dataclass
class Result:
    files: dict  # what the script left in its working folder, by name

    def text(self, name):
        return self.files[name].decode(errors="replace")


def build(source, *flags, name=None):
    """As workloads.build(), for the guest."""
    flags = [f"--sysroot={SYSROOT}", *flags]
    return workloads.build(source, *flags, compiler="aarch64-linux-gnu-gcc", name=name)


@functools.cache
def _libraries(program):
    dynamic = subprocess.run(["readelf", "-d", program], capture_output=True, text=True).stdout
    found = set()
    for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
        path = next(p for d in LIBRARY_DIRS if (p := SYSROOT / d / name).exists())
        found |= {path, *_libraries(path)}
    return found


def _pack(folder, script, files):
    root = folder / "root"
    for name in ["bin", "dev", "lib", "out", "proc", "sys", "tmp"]:
        (root / name).mkdir(parents=True)
    programs = [SYSROOT / "bin" / "busybox", AGENT, *map(Path, files)]
    for program in programs:
        shutil.copy(program, root / "bin")
    unlisted = {SYSROOT / name for name in UNLISTED}
    for library in unlisted.union(*map(_libraries, [*programs, *unlisted])):
        shutil.copy(library, root / "lib")
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=root, check=True)
    shutil.rmtree(root)
    return folder / "initrd"


def run(folder, script, files=(), count_instructions=True, cpu="cortex-a57"):
    """
    Boots, runs `script` under `sh -e` as root, and powers off. tally-agent and `files` are in /bin.
    A boot takes seconds, so let one script serve several tests. With `count_instructions` the
    counts are exact and the clock is virtual; without it there is no `instructions` event.
    """
    initrd = _pack(Path(folder), script, files)
    machine = f"-M virt -cpu {cpu} -smp 2 -m 768 -nographic -nic none -no-reboot".split()
    clock = ["-icount", "shift=0,sleep=off"] if count_instructions else []
    boot = ["-kernel", SYSROOT / "vmlinuz", "-initrd", initrd, "-append"]
    console = subprocess.run(
        ["qemu-system-aarch64", *machine, *clock, *boot, "console=ttyAMA0 quiet panic=-1"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=900,
    ).stdout.decode(errors="replace")
    initrd.unlink()
    packed = re.search("BEGIN-RESULTS(.*)END-RESULTS", console, re.S)
    assert packed, f"the guest gave no results:\n{console[-4000:]}"
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed[1]))) as archive:
        files = {m.name[2:]: archive.extractfile(m).read() for m in archive if m.isfile()}
    result = Result(files)
    assert result.text("status") == "0\n", f"the script failed:\n{result.text('log')[-6000:]}"
    return result
