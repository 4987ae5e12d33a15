"""Names are right however a program was linked, stripped, loaded or hidden; or there are none."""

import os
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from harness import AGENT, chains, stacks, wait_for, workloads
from harness.chains import CHAINS, START, assert_chain, assert_whole
from harness.marks import AS_NOBODY, needs_root

STEPS = f"{START};take_steps"


def steps(work="work", *flags):
    return workloads.build("stacks/steps.c", *chains.FLAGS, f"-DWORK={work}", *flags)


def plugin(work, *flags):
    flags = [*chains.FLAGS, f"-DWORK={work}", "-shared", "-fPIC", *flags]
    return workloads.build("stacks/plugin.c", *flags, name="plugin.so")


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def names_in(recorded):
    return {frame.name for stack in recorded for frame in stack.user}


def are_nameless(frames):
    return frames and all(not frame.name or frame.name.endswith("@plt") for frame in frames)


def frames_of(recorded, file):
    return {frame for stack in recorded for frame in stack.frames if frame.file == file}


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd -no-pie -Wl,-z,noseparate-code,-Ttext-segment=0x7000000",
        "-fuse-ld=gold -Wl,--build-id=none",
        "-fuse-ld=lld -Wl,--build-id=fast,-z,max-page-size=0x10000",
        "-fuse-ld=mold -ffunction-sections -Wl,--gc-sections",
        "-static-pie",
    ],
)
def test_linkers_and_their_options(tmp_path, flags):
    program = workloads.build("stacks/chains.c", *chains.FLAGS, *flags.split())
    recorded = stacks.record(tmp_path, program, "plain")
    assert_chain(recorded, "plain", CHAINS["plain"])
    listed = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout
    for frame in frames_of(stacks.through(recorded, "leaf"), "chains"):
        assert f"{frame.start:016x} t {frame.name}\n" in listed.lower()
        assert frame.build_id.startswith("x") == ("build-id=none" in flags)


def test_a_stripped_function_is_one_nameless_box(tmp_path):
    program = steps("work", "-Wl,--build-id=none")
    shell(tmp_path, f"strip -o stripped {program}")
    named = stacks.through(stacks.record(tmp_path, program, "work", "-"), "work")
    bare = frames_of(stacks.record(tmp_path, tmp_path / "stripped", "work", "-"), "stripped")
    expected = frames_of(named, "steps")
    assert are_nameless(bare)
    assert {(f.build_id, f.start) for f in expected if "@" not in f.name} <= {
        (f.build_id, f.start) for f in bare
    }


def test_an_exported_neighbour_lends_no_name(tmp_path):
    script = tmp_path / "exports"
    script.write_text("{ global: run; local: *; };")
    shell(tmp_path, f"strip -o plugin.so {plugin('hidden', f'-Wl,--version-script={script}')}")
    recorded = stacks.record(tmp_path, steps(), "load", tmp_path / "plugin.so", "call", "-")
    assert_chain(recorded, "run", rf"{STEPS};run;\[plugin.so\]")


SPLIT = "objcopy --only-keep-debug whole app.debug; strip -o app whole"
LINK = f"{SPLIT}; objcopy --add-gnu-debuglink=app.debug app"


@pytest.mark.parametrize(
    "script, build_id",
    [
        (LINK, "sha1"),
        (f"{LINK}; mkdir .debug; mv app.debug .debug", "none"),
        (f"{SPLIT}; xz app.debug; objcopy --add-section .gnu_debugdata=app.debug.xz app", "sha1"),
    ],
    ids=["debuglink", "by checksum", "MiniDebugInfo"],
)
def test_symbols_kept_elsewhere(tmp_path, script, build_id):
    shutil.copy(steps("work", f"-Wl,--build-id={build_id}"), tmp_path / "whole")
    shell(tmp_path, script)
    assert_chain(stacks.record(tmp_path, tmp_path / "app", "work", "-"), "work", f"{STEPS};work")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_builds_debug_file_is_not_used(tmp_path, build_id):
    shutil.copy(steps("work", f"-Wl,--build-id={build_id}"), tmp_path / "whole")
    shell(tmp_path, f"{LINK}; cp {steps('other', f'-Wl,--build-id={build_id}')} app.debug")
    frames = frames_of(stacks.record(tmp_path, tmp_path / "app", "work", "-"), "app")
    assert are_nameless(frames)


def test_libraries_that_take_each_others_place(tmp_path):
    """The loader gives the second the first's address. The third has the first's inode too."""
    shutil.copy(plugin("first"), path := tmp_path / "plugin.so")
    turn = ["call", "-", "unload", "-", "nest", "-"]
    overwrite = ["shell", f"sleep 0.5; cat {plugin('third')} >{path}", "load", path]
    recorded = stacks.record(
        tmp_path, steps(), "load", path, *turn, "load", plugin("again"), *turn, *overwrite, *turn
    )
    # If the agent lags, the first is overwritten, and so nameless, by the time that it looks.
    for depth, name in enumerate(["first", "again", "third"], 1):
        phase = [stack for stack in recorded if stack.names.count("take_steps") == depth]
        seen = names_in(phase) & {"first", "again", "third"}
        assert seen == {name} or (name == "first" and not seen)


@pytest.mark.parametrize("prefix", [[], AS_NOBODY], ids=["as is", "unprivileged"])
@pytest.mark.parametrize("change", ["mv next app", "rm app"], ids=["replaced", "deleted"])
def test_a_binary_that_went_before_the_agent_came(public_path, spawn, prefix, change):
    app, agent, recording = public_path / "app", public_path / "agent", public_path / "out.tally"
    shutil.copy(steps("old"), app)
    shutil.copy(AGENT, agent)
    process = spawn(*prefix, app, "shell", f"touch {public_path}/up", "wait", "/no/such/file")
    wait_for((public_path / "up").exists)
    shell(public_path, f"cp {steps('new')} next; {change}")
    watch = ["-p", str(process.pid), "-c", "500000", "--duration", "300ms", "-o", recording]
    subprocess.run([*prefix, agent, "record", *watch], check=True)
    recorded = stacks.read(recording.read_bytes())
    assert_chain(recorded, "old", f"{STEPS};wait_for_file;old")
    assert {stack.labels["comm"] for stack in recorded} == {"app"}


def test_exec_at_the_same_addresses(tmp_path):
    shutil.copy(steps("after", "-no-pie"), second := tmp_path / "second")
    recorded = stacks.record(
        tmp_path, steps("prior", "-no-pie"), "work", "-", "exec", second, "work", "-"
    )
    for name, comm in [("prior", "steps"), ("after", "second")]:
        assert {stack.labels["comm"] for stack in stacks.through(recorded, name)} == {comm}


def test_a_process_whose_first_thread_has_left(tmp_path):
    recorded = stacks.record(tmp_path, steps(), "leave", "-", "shell", "sleep 1.1", "work", "-")
    assert_chain(recorded, "work", f"({chains.LIBC};){{2}}take_steps;work")


def test_processes_that_live_for_a_millisecond(tmp_path):
    brief = steps("brief", "-DSPIN_MS=1")
    script = f"for i in $(seq 100); do {brief} work -; done"
    recorded = stacks.record(tmp_path, "sh", "-c", script, flags=["-e", "cpu-clock/period=200000/"])
    assert stacks.total(stacks.through(recorded, "brief")) > 300
    assert_chain(recorded, "brief", f"{STEPS};brief")


def in_namespaces(script):
    return ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]


@needs_root
def test_a_pid_that_is_used_again(tmp_path):
    """Both programs have the pid 500 and the same addresses. The agent shares their namespace."""
    shutil.copy(steps("after", "-no-pie"), second := tmp_path / "second")
    script = f"""for program in {steps("prior", "-no-pie")} {second}; do
        echo 499 >/proc/sys/kernel/ns_last_pid; $program work - shell '[ $PPID = 500 ]'; done"""
    inside = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
    recorded = stacks.record(tmp_path, "sh", "-ec", script, prefix=inside)
    for name, comm in [("prior", "steps"), ("after", "second")]:
        assert_chain(recorded, name, f"{STEPS};{name}")
        assert {stack.labels["comm"] for stack in stacks.through(recorded, name)} == {comm}


@needs_root
def test_a_container_on_overlayfs(tmp_path):
    """The host has another program at the same path. The JIT map is in the container's /tmp."""
    for name in ["lower", "upper", "work", "root"]:
        (tmp_path / name).mkdir()
    shutil.copy(steps("inside", "-DSPIN_MS=300"), tmp_path / "lower" / "app")
    shutil.copy(steps("onhost", "-DSPIN_MS=300"), tmp_path / "root" / "app")
    layers = "lowerdir=lower,upperdir=upper,workdir=work"
    script = f"""cd {tmp_path}; mount -t overlay -o {layers} overlay root
        cd root; mount -t tmpfs tmpfs /tmp; exec ./app work - jit made shell 'sleep 0.5'"""
    recorded = stacks.record(tmp_path, *in_namespaces(script))
    assert_chain(recorded, "inside", f"{STEPS};inside")
    assert_chain(stacks.through(recorded, "call_generated"), "made", f"{STEPS};call_generated;made")
    assert "onhost" not in names_in(recorded)


@needs_root
def test_a_debug_file_by_build_id_inside_a_container(tmp_path):
    shutil.copy(steps("work", "-Wl,--build-id=0xabcdef0123", "-DSPIN_MS=500"), tmp_path / "whole")
    shell(tmp_path, SPLIT)
    script = f"""mount -t tmpfs tmpfs /usr/lib/debug; mkdir -p /usr/lib/debug/.build-id/ab
        cd /usr/lib/debug; cp {tmp_path}/app.debug real
        ln -s /usr/lib/debug/real .build-id/ab/cdef0123.debug; {tmp_path}/app work -"""
    assert_chain(stacks.record(tmp_path, *in_namespaces(script)), "work", f"{STEPS};work")


@needs_root
@pytest.mark.parametrize("between", ["true", "rm /tmp/perf-*.map"], ids=["appended", "replaced"])
def test_a_later_jit_line_wins(tmp_path, between):
    script = f"""cd {steps().parent}; mount -t tmpfs tmpfs /tmp
        ./steps jit early shell 'sleep 0.3; {between}' nest - jit late shell 'sleep 0.3'"""
    recorded = stacks.record(tmp_path, *in_namespaces(script))
    later = [
        s for s in recorded if s.names[-4:-1] == ["take_steps", "take_steps", "call_generated"]
    ]
    generated = [stack for stack in later if stack.user[-1].kind == stacks.JIT]
    assert_whole(generated, f"{STEPS};take_steps;call_generated;late", share=0.9)


@needs_root
@pytest.mark.parametrize(
    "plant",
    [
        "mkfifo $map",
        "chmod 644 /tmp/secret; ln -s /tmp/secret $map",
        "ln /tmp/secret $map",
        "install -m 644 -o 1234 /tmp/secret $map",
        "install -m 644 /tmp/secret $map; touch -d yesterday $map",
        "install -m 644 /tmp/secret $map # as it should be",
    ],
    ids=["fifo", "symlink", "unreadable", "stranger's", "stale", "good"],
)
def test_what_is_no_jit_map(public_path, plant):
    """The map would cover any generated code, wherever it is put. The process is not root."""
    shutil.copy(steps("work", "-DSPIN_MS=200"), public_path / "app")
    lines = (f"{start:x} 80000000 secret\n" for start in range(0x7000 << 32, 1 << 47, 1 << 31))
    (public_path / "secret").write_text("".join(lines))
    script = f"""cd {public_path}; mount -t tmpfs tmpfs /tmp; map=/tmp/perf-1.map
        install -m 600 secret /tmp; {plant}
        exec {" ".join(AS_NOBODY)} ./app jit - shell 'sleep 0.3'"""
    recorded = stacks.record(public_path, *in_namespaces(script))
    name = "secret" if "should" in plant else r"\[\[jit\]\]"
    generated = [
        s for s in stacks.through(recorded, "call_generated") if s.user[-1].kind == stacks.JIT
    ]
    assert_whole(generated, f"{STEPS};call_generated;{name}")


@needs_root
def test_a_debug_file_that_the_process_could_not_read(public_path):
    shutil.copy(steps(), public_path / "whole")
    shell(public_path, f"{LINK}; mkdir -m 700 vault; mv app.debug vault; ln -s vault/app.debug .")
    command = [public_path / "app", "work", "-", "shell", "sleep 0.3"]
    assert "work" in names_in(stacks.record(public_path, *command))
    assert "work" not in names_in(stacks.record(public_path, *AS_NOBODY, *command))


@needs_root
def test_a_debug_file_that_an_acl_denies_the_process(public_path):
    shutil.copy(steps(), public_path / "whole")
    shell(public_path, LINK)
    command = [*AS_NOBODY, public_path / "app", "work", "-", "shell", "sleep 0.3"]
    assert "work" in names_in(stacks.record(public_path, *command))
    # As `setfacl -m user:nobody:-` writes it: the owner, that user, the group, the mask, others.
    entries = [(1, 6, -1), (2, 0, 65534), (4, 4, -1), (16, 4, -1), (32, 4, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(public_path / "app.debug", "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    assert "work" not in names_in(stacks.record(public_path, *command))


def damage_sections(path):
    """Every section claims a terabyte."""
    data = bytearray(path.read_bytes())
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    for index in range(count):
        struct.pack_into("<Q", data, table + 64 * index + 32, 1 << 40)
    path.write_bytes(data)
    os.truncate(path, 1 << 36)


def cut_sections(path):
    os.truncate(path, struct.unpack_from("<Q", path.read_bytes(), 40)[0] + 100)


@pytest.mark.parametrize("damage", [damage_sections, cut_sections])
def test_a_damaged_file_still_unwinds(tmp_path, damage):
    shutil.copy(plugin("work"), path := tmp_path / "plugin.so")
    damage(path)
    recorded = stacks.record(tmp_path, steps(), "load", path, "call", "-")
    path.unlink()
    inside = [s for s in recorded if s.names[-3:] == ["take_steps", "[plugin.so]", "[plugin.so]"]]
    assert stacks.total(inside) > 50 and {stack.ending for stack in inside} == {"root"}


def test_a_file_truncated_while_in_use(tmp_path):
    shutil.copy(plugin("work"), path := tmp_path / "plugin.so")
    cut = ["unload", "-", "shell", f"truncate -s 100 {path}"]
    recorded = stacks.record(tmp_path, steps("after"), "load", path, "call", "-", *cut, "work", "-")
    assert_chain(recorded, "after", f"{STEPS};after")


@needs_root
def test_a_bpf_program(tmp_path):
    if subprocess.run([steps(), "bpf", "probe"]).returncode:
        pytest.skip("this kernel runs no BPF program for us")
    recorded = stacks.record(tmp_path, steps(), "bpf", "multiply", "bpf", "multiply")
    if any("___bpf_prog_run" in stack.frames[-1].name for stack in recorded):
        pytest.skip("this kernel interprets BPF")
    frames = frames_of(recorded, "[bpf]")
    assert frames and all(f.name.endswith("_multiply") and not f.start + f.offset for f in frames)


@needs_root
def test_labels_come_from_the_cgroup(tmp_path):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    unified = [Path(words[1]) for words in mounts if words[2] == "cgroup2" and "rw" in words[3]]
    if not unified:
        pytest.skip("needs a writable cgroup v2 hierarchy")
    pod, container = f"{os.getpid():08x}-2222-3333-4444-555555555555", "ab" * 32
    unit = f"cri-containerd-{container}.scope"
    path = f"/kubepods-pod{pod.replace('-', '_')}.slice/{unit}"
    (folder := unified[0] / path[1:]).mkdir(parents=True)
    try:
        script = f"echo $$ >{folder}/cgroup.procs; exec {steps()} work - shell 'sleep 0.2'"
        recorded = stacks.record(tmp_path, "sh", "-c", script)
    finally:
        folder.rmdir()
        folder.parent.rmdir()
    expected = {"comm": "steps", "cgroup": path, "unit": unit, "container": container, "pod": pod}
    assert all(
        stack.labels.items() >= expected.items() for stack in stacks.through(recorded, "work")
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for i386")
def test_a_32_bit_program(tmp_path):
    flags = ["-m32", "-O0", "-nostdlib", "-static", "-fno-pie"]
    program = workloads.build("stacks/narrow.c", *flags)
    try:
        subprocess.run([program], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this kernel runs no 32-bit programs")
    recorded = stacks.through(stacks.record(tmp_path, program), "leaf")
    assert_whole(recorded, "_start;middle;leaf", "no_rule", share=0.9)
