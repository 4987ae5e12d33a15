"""`report` on files that perf wrote, here and on machines with real PMUs."""

import itertools
import json
import os
import shutil
import struct
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from harness import workloads
from harness.commands import audited, codes, events, tally
from harness.machine import need
from harness.marks import needs_command

needs_perf = needs_command("perf")
FAST = ["-e", "cpu-clock:u", "-c", "1000000"]

# From `perf script -G -F event,period` of perf 6.1: samples and weight.
PUBLISHED = {
    "branch-4.14": {"cycles:ppp": (13, 2_668_332)},
    "callgraph-3.8": {"cycles": (1768, 291_177_942)},
    "group_desc-4.14": {"cache-references": (7, 165_909), "branch-misses": (6, 23_813)},
    "hw_and_sw-3.4": {"cpu-clock": (4734, 4_734_000_000), "cycles": (207, 207_000_000)},
    "hybrid_topology": {"cpu_core/cycles:ppp/": (7, 7_048_948)},
    "lost_samples-4.4": {
        "cycles:pp": (97, 1_940_291),
        "instructions:pp": (80, 1_600_240),
        "branch-instructions:pp": (14, 280_042),
    },
    "piped.lost_samples-4.4": {
        "cycles:ppH": (98, 1_960_294),
        "instructions:ppH": (79, 1_580_237),
        "branches:ppH": (14, 280_042),
    },
    "piped.target.throttled-3.4": {"cycles": (228, 374_982_093)},
}


@pytest.fixture
def published():
    if "TALLY_PERF_DATA" not in os.environ:
        pytest.skip("set TALLY_PERF_DATA to a folder of perf_data_converter's test files")
    return lambda name: audited("report", Path(os.environ["TALLY_PERF_DATA"], f"perf.data.{name}"))


@pytest.fixture
def perf_record(tmp_path):
    """Records a command with perf, into a file in either form."""
    need("own_tasks")

    def record(*words, piped=False):
        path = tmp_path / "perf.data"
        line = ["perf", "record", "-N", "--no-bpf-event", "--user-callchains"]
        line += ["-o", "-" if piped else path]
        done = subprocess.run([*line, *map(str, words)], capture_output=True)
        assert done.returncode == 0, done.stderr
        if piped:
            path.write_bytes(done.stdout)
        return path

    return record


def totals(result):
    return {
        event["event"]: (event["samples"]["kept"], event["ledger"]["sampled"])
        for event in result["runs"][0]["events"]
        if event["samples"]["kept"]
    }


def totals_by_perf(path):
    with path.open("rb") as file:
        piped = file.read(16)[8] == 16
        file.seek(0)
        line = ["perf", "script", "-G", "-F", "event,period", "-i", "-" if piped else path]
        text = subprocess.run(line, input=file.read(), capture_output=True, check=True).stdout
    samples, weight = Counter(), Counter()
    for period, event in map(str.split, text.decode().splitlines()):
        samples[event[:-1]] += 1
        weight[event[:-1]] += int(period)
    return {event: (samples[event], weight[event]) for event in samples}


def folded(path):
    return workloads.read_folded(tally("report", path, "--format", "folded").stdout)


@pytest.mark.parametrize("name", PUBLISHED)
def test_totals_from_real_pmus_equal_perfs(published, name):
    assert totals(published(name)) == PUBLISHED[name]


@needs_perf
def test_precise_samples_from_real_pmus_are_in_the_files_that_perf_finds(published):
    path = Path(os.environ["TALLY_PERF_DATA"], "perf.data.lost_samples-4.4")
    line = ["perf", "script", "-f", "-i", path, "-F", "event,period,ip,dso"]
    expected, found = Counter(), Counter()
    for row in subprocess.run(line, capture_output=True, text=True).stdout.splitlines():
        period, event, address, file = row.split()
        name = "[kernel]" if int(address, 16) >> 63 else Path(file.strip("()")).name
        if event == "cycles:pp:":
            expected[name] += int(period)
    folded = tally("report", path, "-e", "cycles:pp", "--format", "folded", "--group", "file")
    for frames, weight in workloads.read_folded(folded.stdout).items():
        found[frames[-1]] += weight
    del found["[lost]"]
    # One is marked as the kernel's, so perf has no file for it. Its address is in the loader.
    expected["ld-2.23.so"] += expected.pop("[unknown]", 0)
    assert found == expected and len(found) > 2


def test_flaws_from_real_pmus_are_found(published):
    def total(result, pick):
        return sum(map(pick, result["runs"][0]["events"]))

    for name in ["lost_samples-4.4", "piped.lost_samples-4.4"]:
        assert total(published(name), lambda event: event["samples"]["lost"]) == 2
        assert "samples_lost" in codes(published(name), None)
    for name, throttles in [("piped.target.throttled-3.4", 1), ("hw_and_sw-3.4", 27)]:
        assert total(published(name), lambda event: event["throttles"]) == throttles
        assert "throttled" in codes(published(name), None)
    assert "period_unstable" in codes(published("hybrid_topology"))
    assert "period_unstable" not in codes(published("callgraph-3.8"), None)
    assert [e["group"] for e in published("group_desc-4.14")["runs"][0]["events"]] == [0, 0]


@needs_perf
@pytest.mark.parametrize(
    ("flags", "piped"),
    [
        ("-F 2000 -e cpu-clock:u,page-faults:u -g", False),
        ("-z -c 200000 -e cpu-clock:u --call-graph dwarf,1024", False),
        ("-c 100 -e page-faults:u,minor-faults/period=7/u", True),
        ("-z -c 1 -e page-faults:u -g", True),
        ("-c 200000 -e {cpu-clock,page-faults}:uS", False),
    ],
)
def test_totals_equal_perfs(perf_record, flags, piped):
    path = perf_record(*flags.split(), workloads.build("steps.c"), "pages=20000", piped=piped)
    result = audited("report", path)
    assert totals(result) == totals_by_perf(path) != {}
    assert events(result)[0]["count"] is None


@needs_perf
def test_losses_are_counted_once(perf_record):
    # The command stops perf, its parent, so that the ring overflows.
    steps = workloads.build("steps.c")
    script = f"kill -STOP $PPID; {steps} pages=5000; kill -CONT $PPID; {steps} pages=5000"
    path = perf_record("-e", "page-faults:u", "-c", 1, "-m", 1, "sh", "-c", script)
    result = audited("report", path)
    samples = events(result)[0]["samples"]
    assert samples["lost"] > 4000
    assert 10_000 <= samples["kept"] + samples["lost"] < 11_000
    assert "samples_lost" in codes(result)


@needs_perf
@pytest.mark.parametrize("piped", [False, True])
def test_stack_copies_are_unwound_until_the_program_is_replaced(perf_record, tmp_path, piped):
    program = shutil.copy(workloads.build("split.c", "-fomit-frame-pointer"), tmp_path)
    path = perf_record(*FAST, "--call-graph", "dwarf", program, 0.1, piped=piped)
    stacks = folded(path)
    hottest = max(stacks, key=stacks.get)
    assert hottest[:2] + hottest[-2:] == ("split", "_start", "main", "three_quarters")

    written = path.stat().st_mtime_ns
    os.utime(path, ns=(written - 10**8, written - 10**8))
    shutil.copy(workloads.build("split.c", "-Dthree_quarters=impostor"), program)
    after = folded(path)
    assert not {"impostor", "three_quarters", "main"} & {f for frames in after for f in frames}
    assert sum(after.values()) == sum(stacks.values())
    assert max(after, key=after.get)[-1] == "split"


@needs_perf
@pytest.mark.parametrize("piped", [False, True])
def test_this_kernel_is_named_and_another_hosts_is_not(perf_record, piped):
    need("kernel_names")
    need("kernel_mode")
    path = perf_record("-e", "context-switches", "-c", 1, "sleep", 0.01, piped=piped)
    assert any("schedule" in frames[-1] for frames in folded(path))
    if piped:
        host = os.uname().nodename.encode()
        path.write_bytes(path.read_bytes().replace(host + b"\0", b"x" * len(host) + b"\0", 1))
        assert not any("schedule" in frames[-1] for frames in folded(path))


@needs_perf
def test_a_file_sent_twice_is_stored_once(perf_record, collector):
    path = perf_record(*FAST, "-g", workloads.build("split.c"), 0.05)
    for _ in range(2):
        result = audited("report", path, "--collector", collector.url)
        profile = collector.json("/v1/profile", capture=result["capture"], event="cpu-clock:u")
        assert profile["total"] == sum(folded(path).values()) > 0
    assert profile["audit"]["events"][0]["count"] is None


@needs_perf
def test_a_cut_file_is_read_as_far_as_it_goes(perf_record):
    path = perf_record(*FAST, "--call-graph", "dwarf", workloads.build("split.c"), 0.1)
    [whole] = events(audited("report", path))
    os.truncate(path, path.stat().st_size // 2)
    result = audited("report", path, status=1)
    assert 0 < events(result)[0]["samples"]["kept"] < whole["samples"]["kept"]
    assert "batches_missing" in codes(result)


@needs_perf
@pytest.mark.parametrize("packer", ["gzip", "xz", "bzip2", "zstd"])
def test_a_file_that_was_compressed_for_sending(perf_record, packer):
    path = perf_record(*FAST, "-g", workloads.build("split.c"), 0.03)
    subprocess.run([packer, "-kq", path], check=True)
    [packed] = path.parent.glob("perf.data.*")
    assert folded(packed) == folded(path) != {}
    packed.write_bytes(packed.read_bytes()[:-40])
    assert packer in tally("report", packed, status=1).stderr


@needs_perf
def test_a_deleted_program_is_found_in_perfs_cache(tmp_path):
    program = shutil.copy(workloads.build("split.c", "-Wl,--build-id"), tmp_path)
    at_home = {"env": os.environ | {"HOME": str(tmp_path)}, "cwd": tmp_path}
    subprocess.run(["perf", "record", "-q", *FAST, program, "0.05"], check=True, **at_home)
    os.unlink(program)
    assert "three_quarters" in tally("report", "perf.data", **at_home).stdout


@needs_perf
@needs_command("node")
def test_a_jit_map_names_generated_code(perf_record, tmp_path):
    node = f"node --perf-basic-prof --no-turbo-inlining {workloads.SOURCES / 'stacks' / 'chain.js'}"
    path = perf_record(*FAST, "--", "sh", "-c", f"cd {tmp_path}; echo $$ >pid; exec {node}")
    try:
        named = [n for stack, n in folded(path).items() if "chain.js" in stack[-1]]
    finally:
        Path(f"/tmp/perf-{(tmp_path / 'pid').read_text().strip()}.map").unlink()
    assert sum(named) > 20 * 10**6


@needs_perf
def test_the_text_of_perf_script_gives_the_stacks_of_its_file(perf_record):
    path = perf_record(*FAST, "-g", workloads.build("split.c", "-fno-omit-frame-pointer"), 0.1)
    text = subprocess.check_output(["perf", "script", "--no-inline", "-i", path])
    path.with_name("script.txt").write_bytes(text)

    def by_leaf(stacks):
        ours = ["three_quarters", "one_quarter"]
        return [sum(n for s, n in stacks.items() if s[-1] == leaf) for leaf in ours]

    assert by_leaf(folded(path.with_name("script.txt"))) == by_leaf(folded(path)) != [0, 0]


SAMPLE, CALLCHAIN_DEFERRED = 9, 22
CONTEXT_USER, CONTEXT_USER_DEFERRED = 2**64 - 512, 2**64 - 640


def rewrite_samples(path, change):
    """`change` takes the words of a sample: address, task, time, ID and chain. It gives records."""
    data, at = path.read_bytes(), 16
    out = bytearray(data[:at])
    while at < len(data):
        kind, misc, size = struct.unpack_from("<IHH", data, at)
        if kind == SAMPLE:
            for new, words in change(struct.unpack_from(f"<{size // 8 - 1}Q", data, at + 8)):
                out += struct.pack(f"<IHH{len(words)}Q", new, misc, 8 + 8 * len(words), *words)
        else:
            out += data[at : at + size]
        at += size
    path.write_bytes(out)


@needs_perf
def test_deferred_call_chains(perf_record):
    """Only Linux 6.19 and later write them, so this makes them from whole ones."""
    program = workloads.build("split.c", "-fno-omit-frame-pointer")
    path = perf_record(*FAST, "-g", program, 0.05, piped=True)
    before = folded(path)

    def defer(words):
        address, task, time, id_, length, context, *frames = words
        assert (length, context) == (len(frames) + 1, CONTEXT_USER)
        yield SAMPLE, [address, task, time, id_, 2, CONTEXT_USER_DEFERRED, time]
        yield CALLCHAIN_DEFERRED, [time, len(frames), *frames, task, time + 1, id_]

    rewrite_samples(path, defer)
    assert folded(path) == before and any(len(stack) > 2 for stack in before)


@needs_perf
def test_samples_of_time_off_the_cpu_are_filed_with_the_rest(perf_record):
    """perf gives them a time near 2^64, to sort them last."""
    path = perf_record(*FAST, "-g", workloads.build("split.c"), 0.05, piped=True)
    turn = itertools.count()

    def postpone(words):
        time = words[2] if next(turn) < 20 else 2**64 - 2**32 + next(turn)
        yield SAMPLE, [*words[:2], time, *words[3:]]

    total = sum(folded(path).values())
    rewrite_samples(path, postpone)
    answer = json.loads(tally("report", path, "--format", "json").stdout)
    age = datetime.now(UTC) - datetime.fromisoformat(answer["from"])
    assert answer["total"] == total and abs(age.total_seconds()) < 600
