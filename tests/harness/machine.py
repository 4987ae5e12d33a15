"""
What this machine allows, asked of the kernel itself.

A test must not skip on the word of tally-agent, or a fault in the agent would switch off the tests
that could find it.
"""

import functools
import platform
import subprocess
import sys

import pytest

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
DISABLED, EXCLUDE_KERNEL, EXCLUDE_HV = 1 << 0, 1 << 5, 1 << 6

# Opens cpu-clock with the first, 64-byte, version of struct perf_event_attr.
OPEN_CLOCK = """
import ctypes, os, struct, sys
number, flags, pid = map(int, sys.argv[1:])
attr = struct.pack("IIQQQQQ16x", 1, 64, 0, 0, 0, 0, flags)
cpu = min(os.sched_getaffinity(0)) if pid < 0 else -1
print(ctypes.CDLL(None).syscall(number, attr, pid, cpu, -1, ctypes.c_ulong(0)) >= 0)
"""

BPF = {"x86_64": 321, "aarch64": 280}
# Loads `return 0` as a program of the type BPF_PROG_TYPE_PERF_EVENT.
LOAD_BPF = """
import ctypes, os, struct, sys
code = ctypes.create_string_buffer(struct.pack("QQ", 0xB7, 0x95))
license = ctypes.create_string_buffer(b"GPL")
attr = struct.pack("IIQQ", 7, 2, ctypes.addressof(code), ctypes.addressof(license))
loaded = ctypes.CDLL(None).syscall(int(sys.argv[1]), 5, attr, len(attr)) >= 0
print(loaded and os.path.exists("/sys/kernel/btf/vmlinux"))
"""


def _loads_bpf(prefix):
    command = [*prefix, sys.executable, "-I", "-c", LOAD_BPF, str(BPF[platform.machine()])]
    return subprocess.check_output(command, text=True) == "True\n"


def _opens_clock(prefix, excluded, pid):
    words = [PERF_EVENT_OPEN[platform.machine()], DISABLED | EXCLUDE_HV | excluded, pid]
    command = [*prefix, sys.executable, "-I", "-c", OPEN_CLOCK, *map(str, words)]
    return subprocess.check_output(command, text=True) == "True\n"


def _sees_kernel_addresses(prefix):
    symbols = subprocess.run([*prefix, "cat", "/proc/kallsyms"], capture_output=True).stdout
    return any(int(line.split()[0], 16) for line in symbols.splitlines())


# By the names that `tally-agent doctor` gives them: what each is, and how to find out.
FEATURES = {
    "own_tasks": (
        "the right to call perf_event_open",
        lambda prefix: _opens_clock(prefix, EXCLUDE_KERNEL, pid=0),
    ),
    "kernel_mode": (
        "the right to sample the kernel",
        lambda prefix: _opens_clock(prefix, 0, pid=0),
    ),
    "whole_host": (
        "the right to measure a whole CPU",
        lambda prefix: _opens_clock(prefix, EXCLUDE_KERNEL, pid=-1),
    ),
    "bpf": ("the right to load BPF, and a kernel with BTF", _loads_bpf),
    "kernel_names": ("the addresses in /proc/kallsyms", _sees_kernel_addresses),
}


@functools.cache
def has(feature, *prefix):
    """Whether a command has the feature. `prefix` goes before the command, as AS_NOBODY does."""
    return FEATURES[feature][1](prefix)


def need(feature, *prefix):
    """Skips the test unless has() is true."""
    if not has(feature, *prefix):
        pytest.skip(f"needs {FEATURES[feature][0]}")
