"""Python's frames, from Debian's interpreter and from every other version that can be installed."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import AGENT, ROOT, conda, stacks, wait_for, workloads
from harness.commands import audited, codes, tally
from harness.machine import has, need
from harness.marks import AS_NOBODY, needs_feature, needs_root
from harness.stacks import (
    GAP,
    KERNEL,
    PYTHON,
    assert_nearly_all,
    assert_split,
    gaps,
    in_order,
    record_running,
    through,
    total,
)

pytestmark = needs_feature("bpf")

DEBIAN = Path("/usr/bin/python3")
VERSION = subprocess.check_output([DEBIAN, "-V"], text=True).split()[1].rsplit(".", 1)[0]
SCENES = workloads.SOURCES / "python" / "scenes.py"
ALL_SCENES = (
    "split threads generators coroutines forks callback sorting deep too_deep reuse".split()
)
MAIN = "scenes.<module>;scenes.main"
LOOP = "_PyEval_EvalFrameDefault"
OTHER_VERSIONS = "3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15".split()


def assert_stack(found, name, expected):
    """Those samples have that language stack, unless they were taken on the way into spin()."""
    allowed = {expected, expected.removesuffix(";scenes.spin")}
    assert_nearly_all(through(found, name), lambda s: s.language in allowed and s.ending == "root")


def check_scenes(folder, python, version, seconds=0.2):
    found = stacks.record(folder, python, SCENES, seconds, *ALL_SCENES)
    minor = int(re.search(r"3\.(\d+)", version)[1])

    def qualified(module, owner, name):
        return f"{module}.{owner}.{name}" if minor >= 11 else f"{module}.{name}"

    light = qualified("scenes", "Größe", "__init__")
    assert_split(total(through(found, "scenes.heavy")), total(through(found, light)))
    assert_stack(found, "scenes.heavy", f"{MAIN};scenes.split;scenes.heavy;scenes.spin")
    assert_stack(found, light, f"{MAIN};scenes.split;{light};scenes.spin")
    assert {s.labels["runtime"] for s in through(found, "scenes.main")} == {f"python{version}"}

    for name, text in [("scenes.heavy", "the line of heavy"), (light, "the line of light")]:
        line = stacks.line_with(SCENES, text)
        stacks.assert_lines(found, name, SCENES, start_line=line - 1, line=line)
    loop = stacks.line_with(SCENES, "for _ in range(2000)")
    assert_nearly_all(
        through(found, "scenes.spin"),
        lambda s: any(f.name == "scenes.spin" and loop - 3 <= f.line <= loop + 1 for f in s.frames),
    )

    for work, rest in [("scenes.in_thread", ";scenes.spin"), ("scenes.without_the_gil", "")]:
        start = re.compile(r"threading\.(Thread\.)?_bootstrap;(threading\.[\w.]+;)+" + work)
        assert total(through(found, work)) > seconds * 1000
        assert_nearly_all(
            through(found, work),
            lambda s, start=start, rest=rest: start.fullmatch(s.language.removesuffix(rest)),
        )
    hashing = [s for s in found if any("libcrypto" in f.file for f in s.user[-1:])]
    assert total([s for s in hashing if "scenes.without_the_gil" in s.names]) > seconds * 1000

    yielding = "scenes.generators;scenes.relay;scenes.produce;scenes.spin"
    assert_stack(found, "scenes.produce", f"{MAIN};{yielding}")
    assert_nearly_all(
        [s for s in through(found, "scenes.awaited") if "scenes.spin" in s.names],
        lambda s: re.fullmatch(
            rf"{MAIN};scenes.coroutines;asyncio.runners.run;(asyncio\.[\w.]+;)+"
            "scenes.task;scenes.awaited;scenes.spin",
            s.language,
        ),
    )
    assert_stack(found, "scenes.in_child", f"{MAIN};scenes.forks;scenes.in_child;scenes.spin")
    assert len({s.labels["pid"] for s in through(found, "scenes.in_child")}) == 2

    hook = qualified("scenes", "callback.<locals>", "hook")
    decoding = [qualified("json.decoder", "JSONDecoder", name) for name in ("decode", "raw_decode")]
    assert_stack(
        found, hook, f"{MAIN};scenes.callback;json.loads;{';'.join(decoding)};{hook};scenes.spin"
    )
    compare = qualified("scenes", "sorting.<locals>", "compare")
    assert_nearly_all(
        through(found, compare),
        lambda s: (
            in_order(s, "_start", "scenes.sorting", "ffi_call", compare)
            and s.names[s.names.index(compare) - 1].startswith(LOOP)
        ),
    )

    bottom = [s for s in through(found, "scenes.descend") if "scenes.spin" in s.names]
    whole = f"{MAIN};scenes.deep;{'scenes.descend;' * 201}scenes.spin"
    assert total(bottom) > seconds * 1000
    assert_nearly_all(bottom, lambda s: s.language == whole)
    assert_nearly_all(bottom, lambda s: (s.ending == "language_root") == (GAP in s.names))
    assert_nearly_all(bottom, lambda s: s.ending in ("root", "language_root"))
    bottom = [s for s in through(found, "scenes.recurse") if "scenes.spin" in s.names]
    assert total(bottom) > seconds * 1000 and {s.ending for s in bottom} == {"depth"}

    for colour in ("red", "tan"):
        made = {n for s in through(found, f"scenes.call_{colour}") for n in s.names if "made" in n}
        assert len(made) > 20 and all(name.startswith(f"made_{colour}_") for name in made)

    lacking, kept = gaps(folder / "stacks.tally")
    assert lacking <= 0.02 * kept


def check_shared_build(folder, prefix, version):
    library = f"libpython{version}.so.1.0"
    flags = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", f"-l:{library}"]
    python = workloads.build("python/embedded.c", *flags, name="python")
    found = stacks.record(
        folder, python, SCENES, 0.3, "split", prefix=["env", f"PYTHONHOME={prefix}"]
    )
    assert_stack(found, "scenes.heavy", f"{MAIN};scenes.split;scenes.heavy;scenes.spin")
    loops = {f.file for s in through(found, "scenes.heavy") for f in s.frames if f.name == LOOP}
    assert loops == {library}


def test_debians_stripped_static_build(tmp_path):
    check_scenes(tmp_path, DEBIAN, VERSION)


def test_a_shared_build(tmp_path):
    check_shared_build(tmp_path, "/usr", VERSION)


def install(version):
    number = version.removesuffix("t")
    build = f"=*_cp{version.replace('.', '')}" if int(number[2:]) >= 13 else ""
    return conda.install(f"python{version}", f"python={number}.*{build}")


@pytest.mark.long
@pytest.mark.parametrize("runtimes", ["off", "auto"])
@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_the_trampolines_of_x_perf_are_unwound_and_named(tmp_path, version, runtimes):
    command = [install(version) / "bin/python3", "-X", "perf", SCENES, 0.5, "split"]
    found = stacks.record(tmp_path, *command, flags=["--runtimes", runtimes])
    for pid in {s.labels["pid"] for s in found}:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    callers = [f"py::{name}:{SCENES}" for name in ("<module>", "main", "split", "spin")]
    assert_nearly_all(
        through(found, callers[-1]),
        lambda s: s.ending == "root" and in_order(s, "_start", *callers),
    )
    assert any(s.language for s in found) == (runtimes == "auto")


@pytest.mark.long
@pytest.mark.parametrize("version", OTHER_VERSIONS)
def test_another_version(tmp_path, version):
    prefix = install(version)
    check_scenes(tmp_path, prefix / "bin" / "python3", version)
    if version != "3.15":  # conda-forge's has no libpython
        check_shared_build(tmp_path, prefix, version)

    generated = subprocess.check_output([ROOT / ".scripts/python-layouts", prefix / "bin/python3"])
    row = re.search(rb"\t\{ \{ \.minor.*\},\n(?=\t\{ \{ 0)", generated, re.S)[0]
    assert row in (ROOT / "agent/runtimes/python/layouts.c").read_bytes()


def start_waiting(spawn, *scenes, prefix=(), python=DEBIAN):
    return stacks.start_waiting(spawn, [*prefix, python, SCENES, 0.3, "wait", *scenes])


def test_98_percent_of_an_older_process_has_its_whole_stack(spawn, tmp_path):
    process = start_waiting(spawn, "split", "threads", "generators")
    recording = tmp_path / "running.tally"
    found = record_running(spawn, recording, process, process.pid)
    assert_nearly_all(
        [s for s in found if LOOP in s.names],
        lambda s: s.language.startswith((MAIN, "threading.")) and s.ending == "root",
    )
    assert_split(
        total(through(found, "scenes.heavy")), total(through(found, "scenes.Größe.__init__"))
    )
    lacking, kept = gaps(recording)
    assert lacking <= 0.02 * kept


@needs_root
def test_in_a_container_whose_interpreter_the_host_cannot_see(spawn, tmp_path):
    private = tmp_path / "private"
    private.mkdir()
    enter = f'mount -t tmpfs none {private} && cp {DEBIAN} {private}/app && exec "$@"'
    prefix = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", enter, "sh"]
    process = start_waiting(spawn, "split", prefix=prefix, python=private / "app")
    inner = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
    found = record_running(spawn, tmp_path / "running.tally", process, inner)
    assert_stack(found, "scenes.heavy", f"{MAIN};scenes.split;scenes.heavy;scenes.spin")


@needs_root
def test_an_agent_in_a_pid_namespace_follows_a_grandchild(tmp_path):
    prefix = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    loaded = "until grep -q bpf-map /proc/$PPID/maps; do sleep 0.05; done; sleep 0.2"
    # The subshell is forked before BPF is loaded, and must hand it on all the same.
    script = f"({DEBIAN} {SCENES} 0; {loaded}; {DEBIAN} {SCENES} 0.5 forks; true); true"
    found = stacks.record(tmp_path, "sh", "-c", script, prefix=prefix)
    assert_stack(found, "scenes.in_child", f"{MAIN};scenes.forks;scenes.in_child;scenes.spin")


@pytest.mark.parametrize("event", ["page-faults", "exceptions:page_fault_user"])
def test_every_sample_of_another_event_has_the_frames_of_its_own_instant(tmp_path, event):
    mount = 'mount -t tracefs nodev /sys/kernel/tracing && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"] if ":" in event else []
    flags = ["-e", event, "-c", "1", "--stack-size", "4K", "-m", "4096"]
    found = stacks.record(tmp_path, DEBIAN, SCENES, 0, "faults", flags=flags, prefix=prefix)
    # The interpreter may take a few faults of its own there.
    assert 297 <= total(through(found, "scenes.touch_three")) <= 305
    assert 99 <= total(through(found, "scenes.touch_one")) <= 105


def test_the_ledger_adds_up_when_rings_overflow(tmp_path):
    words = ["-e", "page-faults", "-c", "1", "-m", "16", "-o", tmp_path / "lossy.tally"]
    result = audited("record", *words, "--", DEBIAN, SCENES, 0, "faults", "faults")
    event = result["runs"][0]["events"][0]
    assert event["samples"]["lost"] > 0
    assert event["samples"]["kept"] + event["samples"]["lost"] == event["count"]


def test_kernel_frames_come_last_and_frame_pointers_suffice(tmp_path):
    need("kernel_mode")
    flags = ["--call-graph", "fp"]
    found = stacks.record(tmp_path, DEBIAN, SCENES, 0.3, "split", flags=flags)
    heavy = through(found, "scenes.heavy")
    assert_nearly_all(heavy, lambda s: s.language.startswith(f"{MAIN};scenes.split;scenes.heavy"))
    in_kernel = [[f.kind == KERNEL for f in s.frames] for s in heavy if s.user != list(s.frames)]
    assert in_kernel and all(kinds == sorted(kinds) for kinds in in_kernel)


def test_off_leaves_native_stacks_and_no_label(tmp_path):
    found = stacks.record(tmp_path, DEBIAN, SCENES, 0.1, "split", flags=["--runtimes", "off"])
    assert through(found, LOOP) and not any(s.language or s.labels.get("runtime") for s in found)
    assert gaps(tmp_path / "stacks.tally")[0] == 0
    assert "auto or off" in tally("record", "--runtimes", "on", "--", "true", status=2).stderr


def test_nothing_is_loaded_until_an_interpreter_runs(tmp_path):
    count = "grep -c bpf-map /proc/$PPID/maps; true"
    done = tally("record", "-o", tmp_path / "native.tally", "--", "sh", "-c", f"sleep 0.5; {count}")
    assert done.stdout == "0\n"


def finding_of(result):
    return next(f for f in result["findings"] if f["code"] == "runtime_unsupported")


def of_the_future(folder):
    """A copy of Debian's interpreter that says that it is 3.99."""
    symbols = subprocess.check_output(
        ["readelf", "--dyn-syms", "--segments", "-W", DEBIAN], text=True
    )
    address = int(re.search(r": (\w+) .* Py_Version$", symbols, re.M)[1], 16)
    segments = [
        [int(n, 16) for n in row] for row in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", symbols)
    ]
    offset = next(
        at + address - start for at, start, size in segments if 0 <= address - start < size
    )
    copy = Path(shutil.copy(DEBIAN, folder / "future"))
    with copy.open("r+b") as file:
        file.seek(offset + 2)
        file.write(bytes([99]))
    return copy


def test_an_unknown_version_keeps_its_native_stacks_and_is_named(spawn, tmp_path):
    python, recording = of_the_future(tmp_path), tmp_path / "future.tally"
    result = audited("record", "-c", "500000", "-o", recording, "--", python, SCENES, 0.2, "split")
    finding, found = finding_of(result["runs"][0]), stacks.read(recording.read_bytes())
    assert "in future (python3.99)" in finding["message"] and "version" in finding["message"]
    assert "doctor" in finding["advice"] and "runtime_unsupported" not in codes(result["runs"][0])
    assert not any(s.language for s in found)
    assert gaps(recording)[0] == total(
        [s for s in found if LOOP in s.names or s.ending != "root"]
    ) - total([s for s in found if s.ending == "no_user_stack"])

    processes = [start_waiting(spawn, python=program) for program in (python, DEBIAN)]
    report = subprocess.run([AGENT, "doctor", "--json", "-"], capture_output=True).stdout
    checks = {check["name"]: check for check in json.loads(report)["checks"]}
    assert checks["python3.99"]["status"] == "limited"
    assert f"future (pid {processes[0].pid})" in checks["python3.99"]["detail"]
    assert checks[f"python{VERSION}"]["status"] == checks["bpf"]["status"] == "ok"


@needs_root
def test_without_bpf_all_else_works_and_the_finding_gives_the_remedy(public_path):
    need("own_tasks", *AS_NOBODY)
    assert not has("bpf", *AS_NOBODY)
    agent, script = (shutil.copy(path, public_path) for path in (AGENT, SCENES))
    recording = public_path / "refused.tally"
    words = ["-c", "500000", "-o", recording, "--", DEBIAN, script, 0.2, "split"]
    finding = finding_of(audited("record", *words, prefix=AS_NOBODY, program=agent)["runs"][0])
    assert f"in python3 (python{VERSION})" in finding["message"] and "CAP_BPF" in finding["advice"]
    found = stacks.read(recording.read_bytes())
    assert total(through(found, LOOP)) > 200 and not any(s.language for s in found)


@needs_root
def test_the_services_capabilities_suffice_for_another_users_process(spawn, public_path):
    unit = (ROOT / "agent/dist/tally-agent.service").read_text()
    names = " ".join(re.findall(r"^AmbientCapabilities=(.*)", unit, re.M)).lower().split()
    granted = ",".join(f"+{name[4:]}" for name in names if name != "cap_sys_admin")
    prefix = [*AS_NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    need("own_tasks", *prefix)
    process, recording = start_waiting(spawn, "split"), public_path / "service.tally"
    agent = [*prefix, shutil.copy(AGENT, public_path)]
    found = record_running(spawn, recording, process, process.pid, agent)
    assert_stack(found, "scenes.heavy", f"{MAIN};scenes.split;scenes.heavy;scenes.spin")


def test_run_sends_an_older_process_to_the_collector(spawn, collector, start_agent, tmp_path):
    need("whole_host")
    python = shutil.copy(DEBIAN, tmp_path / f"old-{os.getpid()}")
    spawn(python, SCENES, 600, "heavy")
    start_agent(collector.url, "--flush", "1s")
    match = f"comm={python.name},runtime=python{VERSION}"
    wait_for(
        lambda: (
            "scenes.main;scenes.heavy;scenes.spin"
            in collector.get("/v1/profile", match=match, format="folded").text
        ),
        "Python's frames",
    )
    lines = collector.get(
        "/v1/profile", match=match, format="folded", detail="lines", frames="language"
    )
    assert (
        f";scenes.heavy {SCENES}:{stacks.line_with(SCENES, 'the line of heavy')};scenes.spin "
        in lines.text
    )


def serve_requests(address, until):
    while not until():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(address))
            client.sendall(b"GET / HTTP/1.0\r\nHost: shop\r\n\r\n")
            assert b" 200 " in client.makefile("rb").read()[:20]


@pytest.mark.long
@pytest.mark.alone
def test_django_under_gunicorn_agrees_with_py_spy(spawn, tmp_path):
    spy = conda.install("py-spy", "py-spy") / "bin" / "py-spy"
    address, ours, theirs = tmp_path / "socket", tmp_path / "shop.tally", tmp_path / "shop.folded"
    site = ["--bind", f"unix:{address}", "--chdir", SCENES.parent, "shop:application"]
    server = spawn(DEBIAN, "-B", "-m", "gunicorn", *site)
    wait_for(address.exists, "gunicorn's socket")
    warm = time.monotonic() + 1
    serve_requests(address, lambda: time.monotonic() > warm)
    worker = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().strip()
    agent = spawn(AGENT, "record", "-F", 499, "-o", ours, "-p", worker, "--duration", "10s")
    flags = "--rate 200 --duration 10 --format raw --nolineno --full-filenames".split()
    other = spawn(spy, "record", *flags, "--output", theirs, "--pid", worker)
    serve_requests(address, lambda: agent.poll() is not None and other.poll() is not None)

    found = stacks.read(ours.read_bytes())
    assert_nearly_all(found, lambda s: s.language.startswith("runpy._run_module_as_main"))
    tally_stacks = Counter()
    for stack in found:
        frames = [frame for frame in stack.frames if frame.kind == PYTHON]
        names = tuple(f"{f.name.rsplit('.', 1)[-1]} ({f.source_file})" for f in frames)
        tally_stacks[names] += stack.count

    # Only Django's own part: py-spy also counts a thread that waits for a CPU after a write.
    def in_django(folded):
        return {s: n for s, n in folded.items() if any(f.startswith("get_response ") for f in s)}

    spy_stacks = workloads.read_folded(theirs.read_text())
    stacks.assert_same_shares(in_django(tally_stacks), in_django(spy_stacks))
