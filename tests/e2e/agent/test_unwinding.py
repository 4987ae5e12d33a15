"""Programs with known call chains come back frame for frame, with no flag and no recompiling."""

import json
import platform
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import AGENT, chains, stacks, workloads
from harness.chains import CHAINS, START, assert_chain, assert_whole
from harness.marks import needs_command, needs_root

SOURCES = workloads.SOURCES / "stacks"
BUILDS = {
    "gcc": ("cc", "-fomit-frame-pointer"),
    "clang": ("clang", "-fomit-frame-pointer", "-fuse-ld=lld"),
    "debug_frame": ("cc", "-fno-asynchronous-unwind-tables", "-gz"),
    "no_tables": ("cc", "-fno-asynchronous-unwind-tables", "-g0"),
    "static": ("cc", "-static", "-Wl,--no-eh-frame-hdr"),
    "musl": ("musl-gcc",),
    "musl_static": ("musl-gcc", "-static"),
}


def build(*flags, compiler="cc"):
    return workloads.build("stacks/chains.c", *chains.FLAGS, *flags, compiler=compiler)


def report(folder, *flags):
    """Of what stacks.record() left there."""
    command = [AGENT, "report", folder / "stacks.tally", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("kind", BUILDS)
def test_c_chains(tmp_path, kind):
    compiler, *flags = BUILDS[kind]
    recorded = stacks.record(tmp_path, build(*flags, compiler=compiler), *CHAINS)
    for scenario, chain in CHAINS.items():
        # A realigned frame's size is known only to its table.
        if (kind, scenario) != ("no_tables", "realigned"):
            assert_chain(recorded, scenario, chain)


@pytest.mark.parametrize(
    "flags",
    [
        ["-fuse-ld=bfd"],
        ["-fuse-ld=bfd", "-fcf-protection", "-Wl,-z,ibtplt,-z,noseparate-code"],
        ["-fuse-ld=gold", "-Wl,--build-id=none"],
        ["-fuse-ld=lld", "-Wl,-z,now"],
        ["-fuse-ld=mold"],
    ],
    ids=" ".join,
)
def test_plt_stubs_under_each_linker(tmp_path, flags):
    program = build("-no-pie", *flags)
    event = ["-e", f"mem:{chains.plt_stub(program)}:x", "-c", "100"]
    recorded = stacks.record(tmp_path, program, "through_plt", flags=event)
    assert_whole(recorded, f"{START};through_plt;labs@plt")


def test_debug_frame_in_a_debug_file(tmp_path):
    """Its table alone knows the size of a realigned frame."""
    whole = build("-fno-asynchronous-unwind-tables", "-gz")
    split = f"""objcopy --only-keep-debug {whole} app.debug
        objcopy -S --add-gnu-debuglink=app.debug {whole} app"""
    subprocess.run(["sh", "-ec", split], cwd=tmp_path, check=True)
    recorded = stacks.record(tmp_path, tmp_path / "app", "realigned")
    assert_chain(recorded, "realigned", CHAINS["realigned"])


def test_a_signal_stack_ends_at_the_interrupted_frame(tmp_path):
    recorded = stacks.through(stacks.record(tmp_path, build(), "on_signal_stack"), "leaf")
    assert_whole(recorded, "interrupted;[^;]+;handler;inner;leaf", "other_stack")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the wrong table is x86-64 assembly")
def test_a_wrong_table_ends_the_stack_and_gives_no_false_caller(tmp_path):
    recorded = stacks.through(stacks.record(tmp_path, build(), "wrong_table"), "leaf")
    assert_whole(recorded, "wrong_table;inner;leaf", "bad_frame")


def test_vdso(tmp_path):
    recorded = stacks.through(stacks.record(tmp_path, build(), "through_vdso"), "through_vdso")
    inside = [stack for stack in recorded if stack.user[-1].file == "[vdso]"]
    assert inside and all(stack.user[-1].build_id for stack in inside)
    assert_whole(inside, f"{START};through_vdso;clock(_gettime)?;.*")


@needs_root
def test_kernel_frames_follow_user_frames(tmp_path):
    recorded = stacks.through(stacks.record(tmp_path, build(), "through_kernel"), "syscall")
    assert_whole(recorded, f"{START};through_kernel;syscall")
    frames = [frame for stack in recorded for frame in stack.frames[len(stack.user) :]]
    assert any("getppid" in frame.name for frame in frames)
    assert all(frame.kind == stacks.KERNEL and frame.start < 2**30 for frame in frames)


def test_frame_pointers_continue_past_the_copy(tmp_path):
    recorded = stacks.record(tmp_path, build("-fno-omit-frame-pointer"), "past_the_copy")
    assert_chain(recorded, "leaf", r"[^;]+;main;past_the_copy(;recurse){40};inner;leaf")


def test_without_frame_pointers_the_copy_is_the_end(tmp_path):
    recorded = stacks.record(tmp_path, build(), "deep", flags=["--stack-size", "1k"])
    assert_whole(stacks.through(recorded, "leaf"), "(recurse_lightly;)+inner;leaf", "copy_end")


def test_the_limit_on_depth_is_a_reason(tmp_path):
    recorded = stacks.through(stacks.record(tmp_path, build(), "past_the_limit"), "leaf")
    assert_whole(recorded, "(recurse_lightly;)+inner;leaf", "depth")
    assert {len(stack.frames) for stack in recorded} == {1024}


def test_frame_pointers_alone_and_no_stacks(tmp_path):
    program = build("-fno-omit-frame-pointer")
    by_pointer = stacks.record(tmp_path, program, "plain", flags=["--call-graph", "fp"])
    assert_chain(by_pointer, "leaf", "[^;]+;main;plain;middle(;inner)?;leaf")
    flat = stacks.record(tmp_path, program, "plain", flags=["--call-graph", "none"])
    assert_whole(stacks.through(flat, "leaf"), "leaf", "not_wanted")


def test_the_dynamic_loader(tmp_path):
    """Nearly every page fault of so short a program is the loader's, lazy binding included."""
    recorded = stacks.record(tmp_path, build("-Wl,-z,lazy"), flags=["-e", "page-faults/period=1/u"])
    loading = [s for s in recorded if s.user[0].file.startswith("ld-") and s.ending == "root"]
    assert stacks.total(loading) >= 20
    assert len({stack.user[0].start for stack in loading}) == 1
    # A fault on the stack itself comes with no copy.
    assert {stack.ending for stack in recorded} <= {"root", "missing", "copy_end"}
    assert stacks.total(s for s in recorded if s.ending != "root") <= stacks.total(recorded) / 8


@needs_root
def test_tasks_in_exec_and_exit_are_complete(tmp_path):
    script = "for i in $(seq 150); do /bin/true; done"
    recorded = stacks.record(tmp_path, "sh", "-c", script, flags=["-e", "cpu-clock/period=100000/"])
    bare = [stack for stack in recorded if stack.ending == "no_user_stack"]
    assert bare and not any(stack.user for stack in bare)
    unplaced = [stack for stack in recorded if stack.ending in ("no_file", "bad_frame", "no_rule")]
    assert stacks.total(unplaced) <= stacks.total(recorded) / 100, stacks.tally(unplaced)
    assert any(stack.labels["comm"] == "true" and stack.ending == "root" for stack in recorded)


@needs_root
def test_kernel_threads_are_complete(tmp_path):
    """A kernel thread takes down a network namespace that has been left."""
    flags = ["-a", "-e", "context-switches/period=1/", "--call-graph", "fp"]
    recorded = stacks.record(tmp_path, "sh", "-c", "unshare --net true; sleep 0.3", flags=flags)
    threads = stacks.through(recorded, "kthread")
    assert {(stack.ending, len(stack.user)) for stack in threads} == {("no_user_stack", 0)}
    # A worker that the kernel retires meanwhile is gone before its name can be read.
    unknown = [stack for stack in threads if stack.labels["comm"] == "[unknown]"]
    assert stacks.total(unknown) < stacks.total(threads) / 2


def test_the_ledger_counts_each_ending(tmp_path):
    flags = ["--stack-size", "16k", "--json", tmp_path / "audit.json"]
    scenarios = ["plain", "past_the_copy", "past_the_limit"]
    endings = Counter()
    for stack in stacks.record(tmp_path, build(), *scenarios, flags=flags):
        endings[stack.ending] += stack.count
    [event] = json.loads((tmp_path / "audit.json").read_text())["runs"][0]["events"]
    assert event["stacks"]["endings"] == endings and {"root", "copy_end", "depth"} <= set(endings)
    assert event["stacks"]["complete"] == endings["root"] + endings["no_user_stack"]


def test_cxx_chain(tmp_path):
    program = workloads.build("stacks/chain.cc", *chains.FLAGS, "-fno-ipa-sra", compiler="g++")
    recorded = stacks.record(tmp_path, program)
    inside = [stack for stack in recorded if re.search("_ZZN[^;]*clEv$", ";".join(stack.names))]
    assert inside
    assert_whole(inside, f"{START};_ZN8geometry5Shape4areaEi;_ZN8geometry6repeat[^;]+;_ZZN[^;]+")
    assert ";main;geometry::Shape::area;geometry::repeat<" in report(tmp_path, "--format=folded")


@needs_command("rustc")
def test_rust_chain(tmp_path):
    rustc = "/usr/bin/rustc" if Path("/usr/bin/rustc").exists() else "rustc"
    subprocess.run(
        [rustc, "-Copt-level=1", "-o", tmp_path / "chain", SOURCES / "chain.rs"], check=True
    )
    recorded = stacks.record(tmp_path, tmp_path / "chain")
    inside = [stack for stack in recorded if stack.user and "4leaf" in stack.names[-1]]
    ours = "".join(
        f";[^;]*5chain[^;]*{name}[^;]*" for name in ["4main", "5outer", "5inner", "4leaf"]
    )
    assert inside
    assert_whole(inside, f"{START};.*{ours}")
    assert ";chain::main;chain::outer;" in report(tmp_path, "--format=folded")


@needs_command("go")
@pytest.mark.parametrize(
    "flags",
    [["-ldflags=-s -w"], ["-buildmode=pie", "-ldflags=-linkmode=external -s -w"]],
    ids=["stripped", "external pie"],
)
def test_go_chain(tmp_path, flags):
    recorded = stacks.record(tmp_path, chains.build_go(tmp_path / "chain", *flags))
    assert_chain(recorded, "main.worker", chains.GO_WORKER)
    deep = "runtime.goexit;runtime.main;main.main(;main.recurse){40};main.inner;main.leaf"
    assert_chain(recorded, "main.recurse", deep)


@needs_command("node")
def test_a_jit_map_names_generated_code(tmp_path):
    node = "node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining"
    # The shell's pid becomes node's, and so names the map to remove.
    script = f"cd {tmp_path}; echo $$ >pid; exec {node} {SOURCES / 'chain.js'}"
    try:
        recorded = stacks.record(tmp_path, "sh", "-c", script, flags=["--runtimes", "off"])
    finally:
        Path(f"/tmp/perf-{(tmp_path / 'pid').read_text().strip()}.map").unlink()
    inside = [stack for stack in recorded if stack.user and "*leaf " in stack.names[-1]]
    ours = "".join(f";[^;]*{name} [^;]*chain.js[^;]*" for name in ["outer", "middle", "leaf"])
    assert stacks.total(inside) > 100
    assert_whole(inside, f"_start;.*{ours}", share=0.95)
    assert {(f.start, f.offset) for s in inside for f in s.user if f.kind == stacks.JIT} == {(0, 0)}
