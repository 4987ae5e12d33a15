"""The call chains of tests/workloads/stacks/chains.c, which are the same on each architecture."""

import os
import re
import subprocess

from harness import ROOT, stacks, workloads

FLAGS = ["-fno-optimize-sibling-calls", "-fno-builtin"]

# The C library's own frames have names only where its symbols are installed.
LIBC = r"(?:\[[^;]*\]|[^;]*(?:libc_start|start_thread|thread_start|clone)[^;]*|start)"
START = rf"(?:_start;)?(?:{LIBC};){{1,2}}main"

# By a frame that only that scenario has. Samples that do not reach `leaf` are not looked at.
CHAINS = {
    "plain": f"{START};plain;middle;inner;leaf",
    "through_libc": f"{START};through_libc(;[^;]+){{1,6}};compare;leaf",
    "in_signal": f"{START};in_signal;interrupted;[^;]+;handler;inner;leaf",
    "realigned": f"{START};realigned;inner;leaf",
    "in_assembly": f"{START};in_assembly;handwritten;leaf",
    "in_thread": f"(?:{LIBC};){{1,2}}run_thread;inner;leaf",
    "in_child": f"{START};in_child;inner;leaf",
    "deep": f"{START};deep(;recurse_lightly){{300}};inner;leaf",
}

GO_WORKER = "runtime.goexit;(main.main.(func|gowrap)1;)?main.worker;main.outer;main.inner;main.leaf"


def plt_stub(program, objdump="objdump"):
    """Its address. A timer seldom lands on so brief a function, and a breakpoint always does."""
    code = subprocess.run([objdump, "-d", program], capture_output=True, text=True).stdout
    return "0x" + re.search(r"(?:call|bl)\s+(\w+) <labs[@$]plt>", code)[1]


def build_go(program, *flags, source="chain.go", **environment):
    environment = os.environ | environment | {"GOCACHE": ROOT / "build" / "workloads" / "go-cache"}
    source = workloads.SOURCES / "stacks" / source
    subprocess.run(["go", "build", *flags, "-o", program, source], check=True, env=environment)
    return program


def assert_whole(recorded, pattern, ending="root", share=1.0):
    """At least `share` of the samples have user frames that match, and end for that reason."""
    counts = stacks.tally(recorded)
    wrong = {text: n for text, n in counts.items() if not re.fullmatch(f"{ending} {pattern}", text)}
    assert counts and sum(wrong.values()) <= (1 - share) * counts.total(), (pattern, wrong)


def assert_chain(recorded, mark, pattern):
    """Each user-mode stack through `mark` that ends in the last frame is that chain."""
    last = pattern.rsplit(";", 1)[1]
    through = stacks.through(recorded, {"in_thread": "run_thread"}.get(mark, mark))
    assert_whole(
        [
            stack
            for stack in through
            if re.fullmatch(last, stack.names[-1]) and stack.frames[-1].kind != stacks.KERNEL
        ],
        pattern,
    )
