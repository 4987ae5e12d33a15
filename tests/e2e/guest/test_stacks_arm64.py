"""The same call chains on arm64 with pointer authentication, and what only a guest may change."""

import shutil
import subprocess

import pytest
from harness import chains, stacks
from harness import guest as emulated
from harness.chains import CHAINS, START, assert_chain, assert_whole
from harness.marks import needs_command

pytestmark = pytest.mark.slow

INFERRED = ["plain", "through_libc", "in_signal", "in_thread", "deep"]
MUSL = emulated.SYSROOT / "usr/lib/aarch64-linux-musl"
SCRIPT = f"""
grep -q paca /proc/cpuinfo
record() {{ name=$1; shift; tally-agent record -c 2000000 -o $name -- "$@"; }}
in_user() {{ name=$1; shift; tally-agent record -e cpu-clock:u -c 1000000 -o $name -- $name "$@"; }}
record signed signed {" ".join(CHAINS)} through_vdso past_the_copy
tally-agent record -e mem:$stub:x:u -c 10 -o plt -- bare through_plt
in_user bare plain realigned
in_user tableless {" ".join(INFERRED)}
in_user static plain in_signal in_thread
[ ! -e /bin/musl ] || in_user musl {" ".join(INFERRED)}
[ ! -e /bin/go ] || tally-agent record -e cpu-clock:u -c 2000000 --stack-size 48 -o go -- go
tally-agent record -e page-faults/period=1/u -o loader -- bare
record jit steps jit made shell 'sleep 1'
load='cd /bin; insmod af_alg.ko; insmod algif_hash.ko; insmod rmd160.ko'
# The agent looks for modules 2 s after it last read the symbols, which takes seconds in the guest.
record module steps work - shell "sleep 1; $load; sleep 2" hash rmd160 shell "sleep 4" hash rmd160
echo 2 >/proc/sys/kernel/kptr_restrict
record hidden steps hash rmd160
"""


def module(name):
    return next(emulated.SYSROOT.glob(f"lib/modules/*/kernel/crypto/{name}.ko"))


def build_for_musl(*flags):
    headers = ["-nostdinc", "-isystem", emulated.SYSROOT / "usr/include/aarch64-linux-musl"]
    return emulated.build("stacks/chains.c", *flags, *headers, "-static", f"-B{MUSL}", name="musl")


@pytest.fixture(scope="module")
def recorded(guest, tmp_path_factory):
    flags = [*chains.FLAGS, "-DSPIN_MS=100"]
    tableless = "-fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -g0"
    bare = emulated.build("stacks/chains.c", *flags, "-fomit-frame-pointer", "-no-pie", name="bare")
    files = [
        emulated.build("stacks/chains.c", *flags, *tableless.split(), name="tableless"),
        emulated.build("stacks/chains.c", *flags, "-mbranch-protection=standard", name="signed"),
        bare,
        emulated.build("stacks/chains.c", *flags, "-static", name="static"),
        emulated.build("stacks/steps.c", *flags),
        *map(module, ["af_alg", "algif_hash", "rmd160"]),
    ]
    if MUSL.exists():
        files.append(build_for_musl(*flags))
    if shutil.which("go"):
        program = tmp_path_factory.mktemp("go") / "go"
        files.append(chains.build_go(program, "-ldflags=-s -w", GOARCH="arm64"))
    script = f"stub={chains.plt_stub(bare, 'aarch64-linux-gnu-objdump')}{SCRIPT}"
    result = guest(script, files, count_instructions=False, cpu="max,pauth-impdef=on")
    return lambda name: stacks.read(result.files[name])


@pytest.mark.parametrize("scenario", CHAINS)
def test_chains_with_signed_return_addresses(recorded, scenario):
    assert_chain(recorded("signed"), scenario, CHAINS[scenario])


def test_chains_without_frame_pointers(recorded):
    for scenario in ["plain", "realigned"]:
        assert_chain(recorded("bare"), scenario, CHAINS[scenario])


@pytest.mark.parametrize("scenario", INFERRED)
def test_chains_without_frame_pointers_or_tables(recorded, scenario):
    assert_chain(recorded("tableless"), scenario, CHAINS[scenario])


@pytest.mark.parametrize("scenario", ["plain", "in_signal", "in_thread"])
def test_a_static_program(recorded, scenario):
    assert_chain(recorded("static"), scenario, CHAINS[scenario])


@pytest.mark.skipif(not MUSL.exists(), reason="needs musl: remove build/guest, and `make guest`")
@pytest.mark.parametrize("scenario", INFERRED)
def test_musl(recorded, scenario):
    assert_chain(recorded("musl"), scenario, CHAINS[scenario])


@needs_command("go")
def test_go_by_its_table_and_then_by_frame_pointers(recorded):
    assert_chain(recorded("go"), "main.worker", chains.GO_WORKER)


def test_the_dynamic_loader(recorded):
    loading = [s for s in recorded("loader") if s.user and s.user[-1].file.startswith("ld-")]
    assert stacks.total(loading) >= 10
    assert_whole(loading, ".*", share=0.8)


def test_plt_and_vdso(recorded):
    assert_chain(recorded("plt"), "labs@plt", f"{START};through_plt;labs@plt")
    in_vdso = [
        s for s in stacks.through(recorded("signed"), "through_vdso") if s.user[-1].file == "[vdso]"
    ]
    assert_whole(in_vdso, f"{START};through_vdso;.*", share=0.9)


def test_frame_pointers_past_the_copy_and_through_a_jit(recorded):
    deep = r"(_start;)?([^;]+;){1,2}main;past_the_copy(;recurse){40};inner;leaf"
    assert_chain(recorded("signed"), "recurse", deep)
    called = stacks.through(recorded("jit"), "call_generated")
    assert_chain(called, "made", f"{START};take_steps;call_generated;made")


def test_a_module_loaded_during_the_recording(recorded):
    frames = {f for stack in recorded("module") for f in stack.frames if f.file == "rmd160"}
    notes = subprocess.run(["readelf", "-n", module("rmd160")], capture_output=True, text=True)
    assert "rmd160_transform" in {frame.name for frame in frames}
    assert all(f.build_id and f.build_id in notes.stdout and f.start < 2**16 for f in frames)


def test_hidden_kernel_addresses_stay_hidden(recorded):
    in_kernel = [
        s for s in stacks.through(recorded("hidden"), "call_hash") if s.frames != tuple(s.user)
    ]
    frames = {frame for stack in in_kernel for frame in stack.frames[len(stack.user) :]}
    assert {(f.file, f.name, f.start, f.offset) for f in frames} == {("[kernel]", "", 0, 0)}
