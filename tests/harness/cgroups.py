"""Cgroups that a test makes for itself."""

import contextlib
import os
from pathlib import Path

import pytest

from harness import wait_for

MOUNTS = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]


def mount_of(kind, option="rw"):
    for _, folder, its_kind, options, *_ in MOUNTS:
        if its_kind == kind and {"rw", option} <= set(options.split(",")):
            return Path(folder)
    return pytest.skip(f"needs a writable {kind} hierarchy with {option}")


class Slice:
    """A cgroup of the test's own, in each of some hierarchies. The last one accounts CPU time."""

    def __init__(self, *mounts):
        self.path = f"/tally-test-{os.getpid()}.slice"
        self.folders = [mount / self.path[1:] for mount in mounts]

    def make(self, *units):
        for folder in self.folders:
            for unit in units:
                (folder / unit).mkdir(parents=True)

    def joined(self, unit):
        return ",".join(str(folder / unit) for folder in self.folders)

    def used_ns(self, unit):
        folder = self.folders[-1] / unit
        if (folder / "cpuacct.usage").exists():
            return int((folder / "cpuacct.usage").read_text())
        words = (folder / "cpu.stat").read_text().split()
        return int(words[words.index("usage_usec") + 1]) * 1000

    def remove(self):
        for top in self.folders:
            for folder, _, _ in os.walk(top, topdown=False):
                wait_for(lambda folder=folder: try_to_remove(folder), f"{folder} to be empty")


def try_to_remove(folder):
    with contextlib.suppress(OSError):
        os.rmdir(folder)
    return not os.path.exists(folder)


@contextlib.contextmanager
def own_cgroup():
    """The folder of a new cgroup of version 2."""
    made = Slice(mount_of("cgroup2"))
    made.make("work")
    try:
        yield made.folders[0] / "work"
    finally:
        made.remove()
