"""PHP's frames, from Debian's CLI and FPM, and from every other version that can be installed."""

import re
import signal
import subprocess
import time
from collections import Counter

import pytest
from harness import AGENT, ROOT, conda, stacks, wait_for, workloads
from harness.marks import needs_feature
from harness.stacks import PHP, assert_nearly_all, assert_split, in_order, through, total

pytestmark = needs_feature("bpf")

SCENES = workloads.SOURCES / "php" / "scenes.php"
MAIN = "{main:scenes.php}"
SPIN, HEAVY, LIGHT = r"Shop\spin", r"Shop\heavy", r"Shop\Größe::__construct"
MODES = {
    "plain": ["-dopcache.enable=0"],
    "opcache": ["-dopcache.enable_cli=1", "-dopcache.jit=off"],
    "jit": ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M"],
}


def version_of(php):
    return subprocess.check_output([php, "-r", "echo PHP_VERSION;"], text=True).rsplit(".", 1)[0]


def spinning(found, name):
    return [stack for stack in through(found, name) if stack.language.endswith(SPIN)]


def assert_stack(found, name, expected):
    """`expected` is the part between the file's own code and spin()."""
    assert_nearly_all(
        spinning(found, name),
        lambda s: s.language == f"{MAIN};{expected};{SPIN}" and "root" in s.ending,
    )
    assert total(spinning(found, name)) > 0.5 * total(through(found, name))


def check_split(found):
    assert_split(total(through(found, HEAVY)), total(through(found, LIGHT)))
    assert_stack(found, HEAVY, rf"Shop\split;{HEAVY}")
    for name, text in [(HEAVY, "of heavy"), (LIGHT, "of light")]:
        line = stacks.line_with(SCENES, text)
        stacks.assert_lines(found, name, SCENES, start_line=line - 2, line=line)
    assert_nearly_all(
        through(found, HEAVY),
        lambda s: s.ending == "root" and in_order(s, "_start", "zend_execute", HEAVY),
    )


def check_scenes(folder, php, mode, *flags):
    scenes = "split callback built_in generators fibers deep too_deep".split()
    fresh = "-dopcache.file_update_protection=0"
    found = stacks.record(folder, php, *flags, *MODES[mode], fresh, SCENES, 0.15, *scenes)
    assert {s.labels["runtime"] for s in through(found, SPIN)} == {f"php{version_of(php)}"}
    check_split(found)
    compiled = [s for s in found if any(frame.kind == stacks.JIT for frame in s.frames)]
    assert (total(compiled) > 0.5 * total(through(found, SPIN))) == (mode == "jit")
    if mode != "jit":
        # The opline that PHP has saved is that of the last call, on the line before.
        loop = stacks.line_with(SCENES, "of the loop")
        stacks.assert_lines(spinning(found, HEAVY), SPIN, SCENES, line=loop)

    closure = f"{{closure:scenes.php:{stacks.line_with(SCENES, 'of the closure')}}}"
    assert_stack(found, closure, rf"Shop\callback;array_map;{closure}")
    assert_nearly_all(
        through(found, closure), lambda s: in_order(s, "array_map", "zend_call_function", closure)
    )
    assert_nearly_all(
        through(found, "PHP_SHA1Update"), lambda s: s.language == rf"{MAIN};Shop\built_in;sha1"
    )
    assert_stack(found, r"Shop\produce", r"Shop\generators;Shop\produce")
    assert_stack(found, r"Shop\in_fiber", r"Shop\fibers;Fiber::start;Shop\in_fiber")
    assert_stack(found, r"Shop\deep", r"Shop\deep" + r";Shop\recurse" * 201)
    cut = [s for s in spinning(found, r"Shop\recurse") if r"Shop\deep" not in s.names]
    assert {s.ending for s in cut} == {"depth"}

    lacking, kept = stacks.gaps(folder / "stacks.tally")
    assert lacking <= 0.02 * kept


@pytest.mark.parametrize("mode", MODES)
def test_debians_cli(tmp_path, mode):
    check_scenes(tmp_path, "php", mode)


@pytest.mark.parametrize("opcache", [0, 1])
def test_the_workers_of_fpm(spawn, tmp_path, opcache):
    address, settings, recording = (tmp_path / name for name in ("socket", "conf", "fpm.tally"))
    pool = f"[shop]\nlisten = {address}\npm = static\npm.max_children = 1\n"
    settings.write_text(f"error_log = {tmp_path}/log\n{pool}")
    flags = [f"-dopcache.enable={opcache}", "-dopcache.file_update_protection=0"]
    fpm = [f"/usr/sbin/php-fpm{version_of('php')}", "-RF", "-y", settings, *flags]
    agent = spawn(AGENT, "record", "-c", "500000", "-o", recording, "--", *fpm)
    wait_for(address.exists, "FPM's socket")

    def request(words):
        names = {"SCRIPT_FILENAME": SCENES, "REQUEST_METHOD": "GET", "QUERY_STRING": words}
        command = ["/usr/bin/cgi-fcgi", "-bind", "-connect", address]
        subprocess.run(command, env=names, stdin=subprocess.DEVNULL, check=True)

    for words in ["0.3+split", *["0.02+red", "0.02+tan"] * 5]:
        request(words)
    agent.send_signal(signal.SIGTERM)
    agent.wait(60)
    found = stacks.read(recording.read_bytes())
    check_split(found)
    for colour in ("red", "tan"):
        assert_stack(found, rf"Shop\{colour}", rf"Shop\{colour};Shop\made;made_{colour}")


@pytest.mark.long
@pytest.mark.parametrize("version", ["8.1", "8.5"])
def test_another_version(tmp_path, version):
    prefix = conda.install(f"php{version}", f"php={version}.*")
    flags = ["-dzend_extension=opcache"] if version == "8.1" else []
    for mode in MODES:
        check_scenes(tmp_path, prefix / "bin" / "php", mode, *flags)

    generated = subprocess.check_output([ROOT / ".scripts/php-layouts", prefix / "include/php"])
    row = re.search(rb"\t\{ \.minor.*\},\n(?=\t\{ 0)", generated, re.S)[0]
    assert row in (ROOT / "agent/runtimes/php/layouts.c").read_bytes()


@pytest.mark.long
@pytest.mark.alone
def test_twig_agrees_with_phps_own_backtraces(spawn, tmp_path):
    ours, theirs = tmp_path / "twig.tally", tmp_path / "twig.folded"
    php = stacks.start_waiting(spawn, ["php", SCENES.with_name("twig.php"), theirs])
    agent = spawn(AGENT, "record", "-F", 499, "-o", ours, "-p", php.pid, "--duration", "8s")
    while agent.poll() is None:
        php.send_signal(signal.SIGUSR1)
        time.sleep(0.005)
    php.terminate()
    php.wait(60)

    found, tally_stacks = stacks.read(ours.read_bytes()), Counter()
    assert_nearly_all(found, lambda s: s.language.startswith("{main:twig.php}"))
    for stack in (stack for stack in found if "note_stack" not in stack.names):
        names = [f.name for f in stack.frames if f.kind == PHP and f.name.startswith("Twig\\")]
        tally_stacks[tuple(name for name in names if "{closure" not in name)] += stack.count
    # PHP runs a handler only at the next call or loop, which favours small functions. So the
    # innermost are not compared, and the others get some slack.
    folded = workloads.read_folded(theirs.read_text())
    stacks.assert_same_shares(tally_stacks, folded, top_total=25, top_self=0, slack=0.04)
