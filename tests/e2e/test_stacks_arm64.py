"""The same call chains on arm64 with pointer authentication, and what only a guest may change."""

import subprocess

import pytest
from harness import chains, stacks
from harness import guest as emulated
from harness.chains import CHAINS, START, assert_chain, assert_whole

INFERRED = ["plain", "through_libc", "in_signal", "in_thread", "deep"]
SCRIPT = f"""
grep -q paca /proc/cpuinfo
record() {{ name=$1; shift; tally-agent record -c 2000000 -o $name -- "$@"; }}
record signed signed {" ".join(CHAINS)} through_plt through_vdso past_the_copy
record bare bare plain realigned
record tableless tableless {" ".join(INFERRED)}
record jit steps jit made shell 'sleep 1'
load='cd /bin; insmod af_alg.ko; insmod algif_hash.ko; insmod rmd160.ko'
record module steps work - shell "sleep 1; $load; sleep 2" hash rmd160
echo 2 >/proc/sys/kernel/kptr_restrict
record hidden steps hash rmd160
"""


def module(name):
    return next(emulated.SYSROOT.glob(f"lib/modules/*/kernel/crypto/{name}.ko"))


@pytest.fixture(scope="module")
def recorded(guest):
    flags = [*chains.FLAGS, "-DSPIN_MS=100"]
    tableless = "-fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -g0"
    files = [
        emulated.build("stacks/chains.c", *flags, *tableless.split(), name="tableless"),
        emulated.build("stacks/chains.c", *flags, "-mbranch-protection=standard", name="signed"),
        emulated.build("stacks/chains.c", *flags, "-fomit-frame-pointer", name="bare"),
        emulated.build("stacks/steps.c", *flags),
        *map(module, ["af_alg", "algif_hash", "rmd160"]),
    ]
    result = guest(SCRIPT, files, count_instructions=False, cpu="max,pauth-impdef=on")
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


def test_plt_and_vdso(recorded):
    assert_chain(recorded("signed"), "labs@plt", f"{START};through_plt;labs@plt")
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
