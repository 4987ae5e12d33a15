"""Stacks that are not the thread's own, and code that is not a plain mapped file."""

import os
import platform
import re
import subprocess
import zipfile

import pytest
from harness import chains, conda, stacks, workloads
from harness.chains import LIBC, START, assert_chain, assert_whole
from harness.marks import needs_command

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


def elsewhere():
    return workloads.build("stacks/elsewhere.c", *chains.FLAGS, "-lboost_context", "-lcrypto")


@pytest.mark.parametrize(
    ("scenario", "chain"),
    [
        ("coroutines", "[^;]+;running;leaf"),
        ("fiber", "[^;]+;in_fiber;leaf"),
        ("large_frame", f"{START};large_frame;leaf"),
    ],
)
def test_a_stack_is_whole_and_no_more(tmp_path, scenario, chain):
    recorded = stacks.record(tmp_path, elsewhere(), scenario, flags=["-e", "cpu-clock", "-F", 999])
    assert_chain(recorded, "leaf", chain)


def test_a_large_frame_that_was_never_touched(tmp_path):
    """The first samples are cut short, until the agent has met one."""
    flags = ["-e", "cpu-clock", "-F", 499]
    recorded = stacks.through(
        stacks.record(tmp_path, elsewhere(), "untouched_frame", flags=flags), "leaf"
    )
    assert_whole(recorded, f"{START};untouched_frame;leaf(;.*)?", share=0.2)


def test_openssls_assembly(tmp_path):
    recorded = stacks.record(tmp_path, elsewhere(), "hashing")
    inside = [s for s in recorded if s.user and s.user[-1].file.startswith("libcrypto")]
    assert stacks.total(inside) > 50
    assert_whole(inside, f"{START};hashing;SHA512;.*", share=0.75)
    # The rest are the library's loading, or end early. None has another caller.
    assert all("hashing" in s.names for s in inside if "main" in s.names)


@pytest.mark.parametrize(
    ("scenario", "chain"),
    [
        ("main_thread_exits", f"(?:{LIBC};){{1,2}}survivor;leaf"),
        ("copied_code", f"{START};copied_code;moved"),
    ],
)
def test_attaching(tmp_path, spawn, scenario, chain):
    process = stacks.start_waiting(spawn, [elsewhere(), scenario])
    recorded = stacks.record_running(spawn, tmp_path / "run.tally", process, process.pid)
    assert_whole(recorded, f"{chain}(;.*)?", share=0.9)
    assert {stack.labels.get("exe") for stack in recorded} == {"elsewhere"}


LIBRARY = "void zipped(void) { for (volatile long i = 0; i < 100000000; i++); }"
LOADER = """
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
int main(int argc, char **argv)
{
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *base = mmap(0, 1 << 16, all, MAP_PRIVATE, open(argv[1], O_RDONLY), 4096);
    ((void (*)(void))(base + strtol(argv[2], 0, 16)))();
}
"""


def test_a_library_inside_a_zip_archive(tmp_path):
    """As Android maps one: stored as it is, at the start of a page."""
    (tmp_path / "library.c").write_text(LIBRARY)
    (tmp_path / "loader.c").write_text(LOADER)
    script = """cc -O1 -shared -fPIC -Wl,-z,noseparate-code library.c -o lib.so
        cc loader.c -o loader; nm lib.so"""
    symbols = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    member = zipfile.ZipInfo("lib.so")
    member.extra = bytes(4096 - 30 - len(member.filename))
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as archive:
        archive.writestr(member, (tmp_path / "lib.so").read_bytes())
    address = re.search(r"(\w+) T zipped", symbols)[1]
    recorded = stacks.record(tmp_path, tmp_path / "loader", tmp_path / "app.apk", address)
    assert_chain(recorded, "zipped", f"{START};zipped")


FORKING_JIT = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    char name[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* counts its argument down */
    sprintf(name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    fprintf(map, "%lx 6 compiled_before_fork\n", (long)code);
    fclose(map);
    usleep(300000);
    if (!fork()) {
        ((void (*)(long))code)(500000000);
        _exit(0);
    }
    wait(0);
    symlink(name, argv[1]);
    usleep(500000);
}
"""


def test_a_child_has_the_jit_map_of_its_parent(tmp_path):
    command = ["cc", "-xc", "-", "-o", tmp_path / "jit"]
    subprocess.run(command, input=FORKING_JIT, text=True, check=True)
    recorded = stacks.record(tmp_path, tmp_path / "jit", tmp_path / "map")
    (tmp_path / "map").readlink().unlink()
    named = stacks.through(recorded, "compiled_before_fork")
    assert stacks.total(named) > 0.8 * stacks.total(recorded)


@needs_command("go")
@pytest.mark.parametrize("release", ["debian", pytest.param("newest", marks=pytest.mark.long)])
@pytest.mark.parametrize("linking", ["-s -w", "-s -w -linkmode=external"])
def test_go_switches_stacks(tmp_path, monkeypatch, release, linking):
    if release == "newest":
        folder = conda.install("go", "go-nocgo") / "bin"
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    program = chains.build_go(
        tmp_path / "go", f"-ldflags={linking}", source="switches.go", CGO_ENABLED="1", CC="cc"
    )
    recorded = stacks.record(tmp_path, program)
    goroutine = "runtime.goexit;runtime.main;main.main;(main.briefly;)?"
    in_vdso = [s for s in recorded if s.user and s.user[-1].file == "[vdso]"]
    if in_vdso:
        assert_whole(in_vdso, f"{goroutine}main.readClock;time.Now;.*", share=0.75)
    switched = stacks.through(recorded, "runtime.callers.func1")
    assert_whole(switched, f"{goroutine}main.onSystemStack;.*", share=0.9)
    # No frame leads from there to the goroutine, so such a stack must not count as whole.
    growing = stacks.through(recorded, "runtime.copystack")
    assert_whole([s for s in growing if "runtime.newstack" in s.names], ".*", "other_stack", 0.95)


def hash_of(steps):
    value = 0
    for step in steps:
        value = (value * 17 + step + 1) % 61
    return value


@pytest.mark.parametrize(
    ("compiler", "n_stacks"),
    [
        ("cc", 3000),
        pytest.param("cc", 100_000, marks=pytest.mark.long),
        pytest.param("clang", 100_000, marks=pytest.mark.long),
    ],
)
def test_no_caller_differs_from_a_shadow_stack(tmp_path, compiler, n_stacks):
    flags = [*chains.FLAGS, "-finstrument-functions", "-fomit-frame-pointer"]
    program = workloads.build("stacks/shadow.c", *flags, compiler=compiler)
    command = ["sh", "-c", f"{program} {n_stacks / 3500} > {tmp_path}/pairs"]
    sampling = ["-e", "cpu-clock", "-c", 200_000, "--stack-size", "12k", "-m", "32M"]
    recorded = stacks.record(tmp_path, *command, flags=sampling)
    pairs = {tuple(map(int, line.split())) for line in (tmp_path / "pairs").open()}
    checked = in_leaves = whole = 0
    for stack in recorded:
        chain = ";".join(stack.names)
        steps = [int(number) for number in re.findall(r"\bstep(\d+)", chain)]
        if not steps:
            continue
        checked += stack.count
        assert set(zip(steps, steps[1:], strict=False)) <= pairs, chain
        if stack.ending != "root":
            continue
        whole += stack.count
        assert re.fullmatch(rf"{START}(;step\d+)+(;(?!step|main)[^;]+)*", chain)
        if leaf := re.search(r";leaf(\d+)", chain):
            in_leaves += stack.count
            assert int(leaf[1], 8) == hash_of(steps), chain
    print(f"{checked} stacks, {whole} whole, {in_leaves} in a leaf")
    assert checked >= n_stacks and whole > 0.99 * checked and in_leaves > checked / 5
