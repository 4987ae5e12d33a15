"""Java's frames, from the JDK on PATH and from every other version that can be installed."""

import json
import math
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import AGENT, conda, stacks, wait_for, workloads
from harness.commands import audited
from harness.machine import need
from harness.marks import AS_NOBODY, needs_root
from harness.stacks import (
    JAVA,
    JIT,
    assert_nearly_all,
    assert_split,
    record_running,
    start_waiting,
    through,
    total,
)

SOURCE = workloads.SOURCES / "java" / "Known.java"
JDK = Path(shutil.which("javac")).resolve().parents[1]
OTHER_VERSIONS = [11, 20, 21, 22, 23, 24, 25]
TIERS = {"interpreter": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"], "all": []}
KEPT_APART = [f"-XX:CompileCommand=dontinline,Known::{name}" for name in ("outOfLine", "assuming")]
FORESEEABLE = ["-Xbatch", "-XX:CompileCommand=quiet", *KEPT_APART]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "--release", "11", "-d", folder, SOURCE], check=True)
    return folder


def java(classes, *words, flags=(), jdk=JDK):
    return [jdk / "bin" / "java", "-XX:-UsePerfData", *flags, "-cp", classes, "Known", *words]


def own(stack):
    """The workload's methods, outermost first."""
    names = [f.name for f in stack.frames if f.kind == JAVA and f.name.startswith("Known")]
    return ";".join(name.removeprefix("Known.") for name in names)


def line_of(mark):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}"))


def lines(stack):
    return {frame.name: frame.line for frame in stack.frames if frame.kind == JAVA}


def assert_whole(found):
    """Counts every sample with generated code in it, so a walk that stops at once counts too."""
    generated = [s for s in found if any(f.kind in (JAVA, JIT) for f in s.frames)]
    ours = [s for s in generated if s.names[0] not in ("flush_icache_stub", "VM_Version stub")]
    assert total(ours) > 500
    assert_nearly_all(ours, lambda s: s.ending == "root")


def check_split(found):
    heavy, light = through(found, "Known.heavy"), through(found, "Known.light")
    assert_split(total(heavy), total(light))
    assert_nearly_all(heavy, lambda s: own(s).endswith("split;heavy;spin") and s.ending == "root")
    assert_nearly_all(light, lambda s: lines(s)["Known.light"] == line_of("light"))


def check_calls(found):
    """Prologues and epilogues: a step that is wrong by one frame puts a method under itself."""
    assert_whole(found)
    right = re.compile(r"main;calls;(ping;pong;)*(ping|pong|ping;Known\$\$Lambda.*)?;?")
    called = [s for s in found if re.search("ping|pong", own(s))]
    assert total(called) > 500
    assert [own(s) for s in called if not right.fullmatch(own(s) + ";")] == []


def check_scenes(folder, classes, jdk):
    scenes = "split calls inlined stubs jni deoptimized".split()
    found = stacks.record(folder, *java(classes, 0.6, *scenes, flags=FORESEEABLE, jdk=jdk))
    assert_whole(found)
    check_split([s for s in found if "Known.assuming" not in s.names])
    check_calls(found)
    version = re.search(r"\d+", subprocess.getoutput(f"{jdk}/bin/java --version"))[0]
    assert {s.labels["runtime"] for s in through(found, "Known.main")} == {f"jvm{version}"}

    chain = {f"Known.{name}": line_of(name) for name in ("batch", "outer", "inner")}
    assert_nearly_all(
        through(through(found, "Known.batch"), "Known.outOfLine"),
        lambda s: (
            own(s).startswith("main;inlined;batch;outer;inner;outOfLine")
            and chain.items() <= lines(s).items()
        ),
    )
    in_stubs = [s for s in found if own(s) == "main;stubs" and s.user[-1].kind == JIT]
    assert total(in_stubs) > 50

    zipping = [s for s in through(found, "Known.jni") if s.user[-1].file.startswith("libz")]
    assert total(zipping) > 500
    assert_nearly_all(zipping, lambda s: "java.util.zip.Deflater.deflate" in s.names)
    frame = next(f for s in zipping for f in s.frames if f.name == "java.util.zip.Deflater.deflate")
    assert (frame.file, frame.source_file) == ("Deflater.java", "java/util/zip/Deflater.java")

    discarded = through(through(found, "Known.assuming"), "Known.split")
    assert total(discarded) > 500
    assert_nearly_all(discarded, lambda s: lines(s)["Known.assuming"] == line_of("assuming"))


def check_tier(folder, classes, jdk, tier):
    flags = TIERS[tier]
    found = stacks.record(folder, *java(classes, 0.6, "split", "calls", flags=flags, jdk=jdk))
    check_split(found)
    check_calls(found)


def test_compiled_and_inlined_code_stubs_and_native_methods(tmp_path, classes):
    check_scenes(tmp_path, classes, JDK)


@pytest.mark.slow
@pytest.mark.parametrize("tier", TIERS)
def test_each_tier(tmp_path, classes, tier):
    check_tier(tmp_path, classes, JDK, tier)


@pytest.mark.long
@pytest.mark.parametrize("version", OTHER_VERSIONS)
def test_another_version(tmp_path, classes, version):
    jdk = conda.install(f"openjdk{version}", f"openjdk={version}") / "lib" / "jvm"
    check_scenes(tmp_path, classes, jdk)
    for tier in ("interpreter", "c1"):
        check_tier(tmp_path, classes, jdk, tier)


@pytest.mark.slow
@pytest.mark.alone
def test_a_class_does_not_get_the_name_of_one_that_was_unloaded(tmp_path, classes):
    flags = ["-Xint", "-XX:+UseSerialGC"]
    found = stacks.record(tmp_path, *java(classes, 3.5, "unloading", flags=flags))
    for name in ("Tick", "Tock"):
        running = through(through(found, f"Known.calls{name}"), "Known.briefly")
        assert total(running) > 1000
        assert {own(s).split(";")[3] for s in running} == {f"Known${name}.run"}


@needs_root
def test_an_older_jvm_in_a_container_with_a_stale_jit_map(spawn, tmp_path, classes):
    hide = (
        f"mount -t tmpfs none /tmp && cd /tmp && tar -x <&3 && echo 0 {2**47:x} stale >perf-1.map"
    )
    subprocess.run(["tar", "-cf", tmp_path / "classes.tar", "-C", classes, "."], check=True)
    enter = f'exec 3<{tmp_path}/classes.tar; {hide} && exec "$@"'
    prefix = [
        "unshare",
        "--mount",
        "--pid",
        "--mount-proc",
        "--kill-child",
        "sh",
        "-c",
        enter,
        "sh",
    ]
    process = start_waiting(spawn, prefix + java("/tmp", 0.6, "waiting", "split"))
    inner = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
    found = record_running(spawn, tmp_path / "running.tally", process, inner)
    check_split(found)
    assert not any("stale" in s.names for s in found)


def test_run_sends_javas_frames_to_the_collector(spawn, collector, start_agent, classes):
    need("whole_host")
    spawn(*java(classes, 600, "split"))
    start_agent(collector.url, "--flush", "1s")
    query = {"match": 'runtime=~"jvm.*"', "format": "folded"}
    wait_for(
        lambda: "Known.split;Known.heavy" in collector.get("/v1/profile", **query).text,
        "Java's frames",
    )


@needs_root
def test_without_the_right_to_read_the_jvm_the_finding_gives_the_remedy(
    spawn, public_path, classes
):
    rights = [f"--{kind}-caps=+perfmon" for kind in ("inh", "ambient")]
    need("whole_host", *AS_NOBODY, *rights)
    words = ["-a", "--duration", "4s", "-o", public_path / "refused.tally"]
    agent = shutil.copy(AGENT, public_path)
    # Without that right the agent knows only the mappings that are made while it watches.
    spawn("sh", "-c", 'sleep 1; exec "$@"', "sh", *java(classes, 600, "split"))
    result = audited("record", *words, prefix=[*AS_NOBODY, *rights], program=agent)["runs"][0]
    found = stacks.read((public_path / "refused.tally").read_bytes())
    assert not any(f.kind == JAVA for s in found for f in s.frames)
    finding = next(f for f in result["findings"] if f["code"] == "runtime_unsupported")
    assert "may not read the process's memory" in finding["message"]


def inclusive_shares(samples):
    counts = Counter(name for names in samples for name in set(names) if "$$Lambda" not in name)
    return {name: count / len(samples) for name, count in counts.most_common()}


@pytest.mark.long
@pytest.mark.alone
def test_javac_agrees_with_the_flight_recorder(tmp_path, classes):
    flight = tmp_path / "flight.jfr"
    flags = [
        f"-XX:StartFlightRecording=settings=profile,filename={flight}",
        "-XX:FlightRecorderOptions=stackdepth=512",
    ]
    command = java(classes, 15, "javac", flags=[*flags, f"-Dsource={SOURCE}", f"-Dout={tmp_path}"])
    found = stacks.record(tmp_path, *command, flags=["-e", "cpu-clock", "-F", "299"])
    assert_whole(found)
    # The flight recorder samples a thread only while it runs Java's own code.
    in_java = [s for s in through(found, "Known.javac") if s.frames[-1].kind == JAVA]
    ours = [[f.name for f in s.frames if f.kind == JAVA] for s in in_java for _ in range(s.count)]

    words = ["print", "--json", "--stack-depth", "512", "--events", "jdk.ExecutionSample", flight]
    printed = json.loads(subprocess.check_output([JDK / "bin" / "jfr", *words]))
    theirs = [
        [f"{m['type']['name'].replace('/', '.')}.{m['name']}" for m in methods]
        for event in printed["recording"]["events"]
        if (methods := [frame["method"] for frame in event["values"]["stackTrace"]["frames"]])
    ]
    theirs = [names for names in theirs if "Known.javac" in names]
    spread = math.sqrt(1 / len(ours) + 1 / len(theirs))
    assert spread < 0.07
    mine, its = inclusive_shares(ours), inclusive_shares(theirs)
    for name in [n for shares in (mine, its) for n in shares if "javac" in n and shares[n] > 0.1]:
        a, b = mine.get(name, 0), its.get(name, 0)
        print(f"{a:6.1%} {b:6.1%} {name}")
        # The recorder drops the samples that it cannot walk, which shifts its shares a little.
        assert abs(a - b) < min(a, b, 1 - a, 1 - b) / 5 + 2.5 * spread, name
