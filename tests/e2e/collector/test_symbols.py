"""Symbols that reach the collector after the samples did, held against binutils."""

import ctypes
import fcntl
import os
import random
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import AGENT, COLLECTOR, wait_for
from harness.batches import PERIOD, Batch
from harness.marks import needs_command
from harness.workloads import SOURCES, build, read_folded


def run(*command, text=None):
    words = [str(word) for word in command]
    return subprocess.run(words, input=text, check=True, capture_output=True, text=True).stdout


@dataclass
class Program:
    path: Path

    @property
    def build_id(self):
        return re.search(r"Build ID: (\w+)", run("readelf", "-n", self.path))[1]

    @property
    def functions(self):
        """{name: (start, size)}"""
        found = re.findall(r"^(\w+) (\w+) [tT] (\S+)$", run("nm", "-S", self.path), re.M)
        return {name: (int(start, 16), int(size, 16)) for start, size, name in found}

    def frame(self, name):
        start, _ = self.functions[name]
        return (self.build_id, "app", start, start, "")

    def copy(self, target, *objcopy_flags):
        run("objcopy", *objcopy_flags, self.path, target)
        return target

    def lines(self, addresses, tool="addr2line"):
        """For each address its (name, file:line), outermost first."""
        text = "\n".join(map(hex, addresses))
        chains = []
        for block in re.split(
            r"^0x\w+\n", run(tool, "-afi", "-e", self.path, text=text), flags=re.M
        ):
            rows = re.sub(r" \(discriminator \d+\)", "", block).splitlines()
            names = (
                run("c++filt", "-p", text="\n".join(rows[::2])).splitlines()
                if "_Z" in block
                else None
            )
            chains.append(list(zip(names or rows[::2], rows[1::2], strict=True))[::-1])
        return chains[1:]


@pytest.fixture
def program():
    return Program(build("inlined.c"))


def put(collector, file, **options):
    body = file if isinstance(file, bytes) else file.read_bytes()
    return collector.request("PUT", "/v1/symbols", body, **options)


def folded(collector, **params):
    return read_folded(collector.get("/v1/profile", format="folded", **params).ok().text)


def store_addresses(collector, program, places):
    """One nameless sample at each (function start, address), with the address as its comm."""
    batch, build_id = Batch(), program.build_id
    for start, address in places:
        batch.add([(build_id, "app", start, address, "")], comm=hex(address))
    collector.upload(batch)


def every_address(program):
    ours = [v for name, v in program.functions.items() if re.search("main|churn|never", name)]
    return [(start, start + at) for start, size in ours for at in range(size)]


def labels(chain):
    """Frames as a folded line has them. addr2line writes ? or 0 where there is no line."""
    return tuple(
        re.sub(r"( \?\?)?:[?0]$", "", f"{name} {place}") + " [inlined]" * (depth > 0)
        for depth, (name, place) in enumerate(chain)
    )


def expect_lines(collector, program, places, tool="addr2line"):
    addresses = [address for _, address in places]
    expected = {
        hex(address): labels(chain)
        for address, chain in zip(addresses, program.lines(addresses, tool), strict=True)
    }
    assert max(map(len, expected.values())) >= 3, "nothing was inlined"
    assert {stack[0]: stack[1:] for stack in folded(collector, detail="lines")} == expected


BUILDS = {
    "gcc": ("cc", []),
    "dwarf4-no-pie": ("cc", ["-gdwarf-4", "-no-pie"]),
    "gcc-c++": ("g++", []),
    "clang": ("clang", []),
    "discarded-code": ("cc", ["-ffunction-sections", "-Wl,--gc-sections"]),
    "link-time-optimised": ("cc", ["-flto"]),
}


@pytest.mark.parametrize("variant", BUILDS)
def test_a_stored_profile_gains_the_lines_that_addr2line_gives(collector, tmp_path, variant):
    compiler, flags = BUILDS[variant]
    program = Program(build("inlined.c", *flags, "-Wl,--build-id", compiler=compiler))
    places = every_address(program)
    store_addresses(collector, program, places)
    assert not any("main" in stack for stack in folded(collector))

    reply = put(collector, program.copy(tmp_path / "debug", "--only-keep-debug")).ok().json()
    assert (reply["build_id"], reply["stored"], reply["partial"]) == (program.build_id, True, False)
    assert any("main" in stack for stack in folded(collector))
    if compiler == "clang":
        assert ".debug_aranges" not in run("readelf", "-S", program.path)
    # binutils 2.40 misreads these two's DWARF 5, and names a C++ inlined call after its caller.
    misread = variant in ("clang", "link-time-optimised", "gcc-c++")
    expect_lines(collector, program, places, "llvm-addr2line" if misread else "addr2line")


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_sections(collector, program, tmp_path, method):
    store_addresses(collector, program, every_address(program))
    packed = program.copy(tmp_path / "packed", f"--compress-debug-sections={method}")
    assert packed.stat().st_size < program.path.stat().st_size
    put(collector, packed).ok()
    expect_lines(collector, program, every_address(program))


def test_an_index_of_many_pages_outlives_a_restart(collector):
    program = Program(COLLECTOR)
    choose = random.Random(1)
    functions = [v for name, v in program.functions.items() if re.match("tally|ch_|store", name)]
    places = {(start, start + choose.randrange(size)) for start, size in functions}
    store_addresses(collector, program, sorted(places))
    put(collector, COLLECTOR).ok()
    collector.stop()
    collector.start()
    expect_lines(collector, program, sorted(places))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_recording_of_a_stripped_program_gains_its_names(collector, tmp_path, build_id):
    program = Program(build("inlined.c", f"-Wl,--build-id={build_id}"))
    stripped = program.copy(tmp_path / "app", "--strip-all")
    record = [AGENT, "record", "-F", 999, "--collector", collector.url, "--capture", "stripped"]
    run(*record, "-o", tmp_path / "app.tally", "--", stripped, 100_000_000)

    def share(pattern, **params):
        stacks = folded(collector, capture="stripped", **params)
        matching = [n for stack, n in stacks.items() if re.search(pattern, ";".join(stack))]
        return sum(matching) / sum(stacks.values())

    assert share("churn") == 0
    put(collector, program.path).ok()
    assert share(";main;churn") > 0.8
    assert (
        share(
            r";main [^;]+;drive [^;]+;churn [^;]+;mix [^;]+;stir \S+inlined.c:10 ", detail="lines"
        )
        > 0.3
    )


def test_the_files_that_cost_the_most_are_listed_until_they_are_uploaded(collector, program):
    main, churn = program.frame("main"), program.frame("churn")
    other = ("ab" * 20, "libother.so", 64, 70, "")
    named = ("cd" * 20, "libnamed.so", 64, 70, "named")
    collector.upload(Batch().add([main, churn], 5).add([main, other], 3).add([main, named], 1))

    def missing(**params):
        reply = collector.json("/v1/symbols/missing", **params)
        return [(f["build_id"], f["self"] / PERIOD, f["total"] / PERIOD) for f in reply["files"]]

    assert missing() == [(program.build_id, 5, 9), (other[0], 3, 3)]
    assert missing(limit=1) == [(program.build_id, 5, 9)]
    assert missing(match="host=elsewhere") == []
    put(collector, program.path).ok()
    assert missing() == [(other[0], 3, 3)]
    collector.request("DELETE", f"/v1/symbols/{program.build_id}").ok()
    assert len(missing()) == 2
    assert "no symbols" in collector.request("DELETE", f"/v1/symbols/{other[0]}").error(404)


def test_an_address_outside_every_function_stays_nameless(collector, program):
    end = max(start + size for start, size in program.functions.values())
    collector.upload(Batch().add([(program.build_id, "app", end + 64, end + 64, "")]))
    before = folded(collector), folded(collector, detail="lines")
    put(collector, program.path).ok()
    assert (folded(collector), folded(collector, detail="lines")) == before


def test_a_poorer_file_does_not_replace_a_richer_one(collector, program, tmp_path):
    poorer = program.copy(tmp_path / "poorer", "--strip-debug")
    assert put(collector, poorer).ok().json()["lines"] == 0
    assert put(collector, program.path).ok().json()["stored"]
    assert not put(collector, poorer).ok().json()["stored"]
    [listed] = collector.json("/v1/symbols")["files"]
    assert listed["lines"] > 0


def test_dwarf_that_lies_in_another_file_is_called_partial(collector, program, tmp_path):
    (tmp_path / "link").write_bytes(bytes(tmp_path / "common.debug") + b"\0" + b"\1" * 20)
    linked = program.copy(
        tmp_path / "linked", "--add-section", f".gnu_debugaltlink={tmp_path}/link"
    )
    assert put(collector, linked).ok().json()["partial"]


def build_split(folder, compiler, *others):
    """The program, with a .dwo for each source beside it."""
    (folder / "other.c").write_text("int other(int n) { return n * n; }")
    flags = ["-O2", "-g", "-gdwarf-5", "-gsplit-dwarf", "-c", *others, SOURCES / "inlined.c"]
    subprocess.run([compiler, *flags], cwd=folder, check=True)
    run(compiler, "-Wl,--build-id", *sorted(folder.glob("*.o"))[::-1], "-o", folder / "app")
    return Program(folder / "app")


def expect_lines_of_whole(collector, program, compiler, *others):
    """The truth is the same code, built with its DWARF inside."""
    whole = Program(program.path.with_name("whole"))
    run(compiler, "-O2", "-g", *others, SOURCES / "inlined.c", "-o", whole.path)
    assert whole.functions == program.functions
    expect_lines(collector, whole, every_address(program), "llvm-addr2line")


def test_split_dwarf_in_a_package(collector, tmp_path):
    """It is clang's, since llvm-dwp 14 never ends on what GCC writes."""
    program, rng = build_split(tmp_path, "clang", "other.c"), random.Random(1)
    run("llvm-dwp", tmp_path / "other.dwo", tmp_path / "inlined.dwo", "-o", tmp_path / "app.dwp")
    store_addresses(collector, program, every_address(program))
    assert "program first" in put(collector, tmp_path / "app.dwp").error(400)
    assert put(collector, program.path).ok().json()["partial"]
    assert "llvm-dwp" in put(collector, tmp_path / "inlined.dwo").error(400)
    collector.stop()
    collector.start()
    assert not put(collector, tmp_path / "app.dwp").ok().json()["partial"]
    expect_lines_of_whole(collector, program, "clang", tmp_path / "other.c")

    for _ in range(20):
        damaged = bytearray((tmp_path / "app.dwp").read_bytes())
        for _ in range(20):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        assert put(collector, bytes(damaged)).status < 500
    collector.request("DELETE", f"/v1/symbols/{program.build_id}").ok()
    assert "program first" in put(collector, tmp_path / "app.dwp").error(400)


def test_split_dwarf_of_one_unit(collector, tmp_path):
    program = build_split(tmp_path, "cc")
    store_addresses(collector, program, every_address(program))
    put(collector, program.path).ok()
    assert not put(collector, tmp_path / "inlined.dwo").ok().json()["partial"]
    expect_lines_of_whole(collector, program, "cc")


def test_what_cannot_give_names_is_refused(collector, program, tmp_path):
    put(collector, program.path, token="").error(401)
    assert "empty" in put(collector, b"").error(400)
    assert "ELF" in put(collector, b"#!/bin/sh\n" * 100).error(400)
    stripped = program.copy(tmp_path / "stripped", "--strip-all")
    assert "unstripped" in put(collector, stripped).error(400)
    assert "linked program" in put(collector, build("inlined.c", "-c")).error(400)
    assert collector.json("/v1/symbols")["files"] == []


def test_corrupt_files_never_harm_the_collector(collector, program):
    whole, choose, statuses = program.path.read_bytes(), random.Random(2), set()
    store_addresses(collector, program, every_address(program))
    for _ in range(20):
        damaged = bytearray(
            whole[: choose.randrange(len(whole))] if choose.random() < 0.2 else whole
        )
        for _ in range(choose.choice([20, 200, 2000])):
            damaged[choose.randrange(len(damaged))] = choose.randrange(256)
        statuses.add(put(collector, bytes(damaged)).status)
        assert sum(folded(collector, detail="lines").values()) == PERIOD * len(
            every_address(program)
        )
    assert {200, 400} <= statuses <= {200, 400, 422}


def confined_child(parent):
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        with suppress(OSError):
            for pid in children.read_text().split():
                limits = Path(f"/proc/{pid}/limits").read_text()
                if re.search(rf"open files +0 +0 .*address space +{4 << 30} ", limits, re.S):
                    return int(pid)
    return None


def test_the_parser_is_a_child_with_limits_that_may_die(collector, program):
    def upload_that_runs_out_of_time():
        with ThreadPoolExecutor() as pool:
            upload = pool.submit(put, collector, COLLECTOR)
            while not upload.done():
                if child := confined_child(collector.process.pid):
                    with suppress(ProcessLookupError):
                        os.kill(child, signal.SIGALRM)
                    break
        return upload.result().status != 200 and upload.result()

    assert "strip-debug" in wait_for(upload_that_runs_out_of_time, "the child").error(422)
    put(collector, program.path).ok()


@pytest.fixture
def loopback_only():
    """Moves this thread, and all that it starts, into a network that has only loopback."""
    libc, clone_newnet, set_flags, up = ctypes.CDLL(None), 0x40000000, 0x8914, 1
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(clone_newnet) != 0:
            pytest.skip("needs the right to make a network namespace")
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
        yield
        assert libc.setns(outside.fileno(), clone_newnet) == 0


@needs_command("debuginfod")
def test_lines_come_from_debians_debuginfod(
    loopback_only, start_collector, spawn, program, tmp_path
):
    """It cannot be told to listen on one address, hence the private network."""
    (tmp_path / "files").mkdir()
    program.copy(tmp_path / "files" / "app.debug", "--only-keep-debug")
    spawn("debuginfod", "-p", 8002, "-d", tmp_path / "index", "-F", tmp_path / "files", env={})
    url = "http://127.0.0.1:8002"
    probe = [
        "curl",
        "-sfo",
        "/dev/null",
        "--noproxy",
        "*",
        f"{url}/buildid/{program.build_id}/debuginfo",
    ]
    wait_for(lambda: subprocess.run(probe).returncode == 0, "debuginfod to scan the file")

    collector = start_collector("--debuginfod", url)
    store_addresses(collector, program, every_address(program))
    wait_for(lambda: any("main" in stack for stack in folded(collector)), "the names")
    expect_lines(collector, program, every_address(program))


def test_a_stalled_server_does_not_stall_queries(start_collector, stub_server, program):
    stub_server.body = program.path.read_bytes()
    collector = start_collector("--debuginfod", stub_server.url)
    collector.upload(Batch().add([program.frame("main")]))
    for _ in range(3):
        assert ("app", "main") not in folded(collector)
    stub_server.go.set()
    wait_for(lambda: ("app", "main") in folded(collector), "the names")
    assert stub_server.paths == [f"/buildid/{program.build_id}/debuginfo"]


def test_each_server_of_a_list_is_asked(start_collector, stub_server, program):
    stub_server.body = program.path.read_bytes()
    stub_server.go.set()
    without = start_collector()
    collector = start_collector("--debuginfod", f"{without.url} {stub_server.url}")
    collector.upload(Batch().add([program.frame("main")]))
    wait_for(lambda: ("app", "main") in folded(collector), "the names")


def test_a_file_with_another_build_id_is_not_believed(start_collector, stub_server, program):
    stub_server.body = program.path.read_bytes()
    stub_server.go.set()
    collector = start_collector("--debuginfod", stub_server.url)
    collector.upload(Batch().add([("ab" * 20, *program.frame("main")[1:])]))
    folded(collector)
    wait_for(lambda: "the server sent build ID" in collector.log, "the warning")
    assert collector.json("/v1/symbols")["files"] == []


def test_the_environment_names_no_server(start_collector, stub_server, program):
    collector = start_collector(env={"DEBUGINFOD_URLS": stub_server.url})
    collector.upload(Batch().add([program.frame("main")]))
    folded(collector)
    assert stub_server.paths == []
