"""Ruby's frames, from Debian's interpreter and from every other version that can be installed."""

import re
import subprocess
from collections import Counter

import pytest
from harness import AGENT, conda, stacks, wait_for, workloads
from harness.marks import needs_feature
from harness.stacks import RUBY, assert_nearly_all, assert_split, in_order, through, total

pytestmark = needs_feature("bpf")

SCENES = workloads.SOURCES / "ruby" / "scenes.rb"
ALL_SCENES = "split blocks threads fibers forks deep too_deep long_method reuse".split()
MAIN = "<main> (scenes.rb);Object#main"
SPIN = "Work#spin"


def ask(ruby, code, *flags):
    return subprocess.run([ruby, *flags, "-e", f"print({code})"], capture_output=True, text=True)


def has_yjit(ruby):
    return bool(ask(ruby, "defined?(RubyVM::YJIT)", "--yjit").stdout)


def spinning(found, name):
    return [stack for stack in through(found, name) if stack.language.endswith(SPIN)]


def assert_stack(found, name, expected):
    assert total(spinning(found, name)) > 0.8 * total(through(found, name))
    assert_nearly_all(
        spinning(found, name), lambda s: s.language == f"{expected};{SPIN}" and "root" in s.ending
    )


def check_split(found):
    assert_split(total(through(found, "Scenes.heavy")), total(through(found, "Größe#initialize")))
    assert_stack(found, "Scenes.heavy", f"{MAIN};Scenes#split;Scenes.heavy")
    for name, text in [("Scenes.heavy", "of heavy"), ("Größe#initialize", "of light")]:
        line = stacks.line_with(SCENES, text)
        stacks.assert_lines(found, name, SCENES, start_line=line - 1, line=line)
    assert_nearly_all(
        through(found, "Scenes.heavy"),
        lambda s: s.ending == "root" and in_order(s, "_start", "ruby_run_node", "Scenes.heavy"),
    )


def check_scenes(folder, ruby, seconds=0.15):
    found = stacks.record(folder, ruby, "--disable-gems", SCENES, seconds, *ALL_SCENES)
    version = ask(ruby, "RUBY_VERSION[0, 3]").stdout
    assert {s.labels["runtime"] for s in through(found, SPIN)} == {f"ruby{version}"}
    check_split(found)
    # The interpreter's own time is the method's.
    heavy = through(found, "Scenes.heavy")
    assert total([s for s in heavy if s.names[-1] == SPIN]) > 0.5 * total(heavy)

    inner = "block (2 levels) in Scenes#blocks"
    outer = "Scenes#blocks;Enumerable#each_with_index;Array#each;block in Scenes#blocks"
    assert_stack(found, inner, f"{MAIN};{outer};Hash#each_pair;{inner}")
    assert_nearly_all(
        through(found, inner), lambda s: in_order(s, "Hash#each_pair", "rb_hash_foreach", inner)
    )
    assert_stack(found, "Scenes#in_thread", "block in Scenes#threads;Scenes#in_thread")
    assert_nearly_all(
        through(found, "deflate"),
        lambda s: s.language == "block in Scenes#threads;Scenes#without_the_lock;Zlib.deflate",
    )
    assert_stack(found, "Scenes#in_fiber", "block in Scenes#fibers;Scenes#in_fiber")
    forked = "Scenes#forks;Kernel#fork;block in Scenes#forks;Scenes#in_child;String#each_line"
    assert_stack(found, "Scenes#in_child", f"{MAIN};{forked};block in Scenes#in_child")

    level = "Scenes#descend;Hash#each_value;block in Scenes#descend;"
    assert_stack(found, "Scenes#descend", f"{MAIN};Scenes#deep;{level * 100}Scenes#descend")
    assert {s.ending for s in spinning(found, "Scenes#recurse")} == {"depth"}

    callers = {
        (caller.line, int(callee.name.rsplit("_", 1)[1]))
        for stack in spinning(found, "Scenes#long")
        for caller, callee in [[f for f in stack.frames if f.kind == RUBY][-3:-1]]
    }
    assert callers == {(line, line) for line in range(2, 400, 57)}

    for colour in ("red", "tan"):
        made = {n for s in through(found, f"Scenes#call_{colour}") for n in s.names if "made" in n}
        assert len(made) > 20 and all(name.startswith(f"made_{colour}_") for name in made)

    lacking, kept = stacks.gaps(folder / "stacks.tally")
    assert lacking <= 0.02 * kept


def check_yjit(folder, ruby):
    flags = ["--disable-gems", "--yjit", "--yjit-call-threshold=2"]
    found = stacks.record(folder, ruby, *flags, SCENES, 0.4, "split")
    check_split(found)
    compiled = [s for s in found if any(frame.kind == stacks.JIT for frame in s.frames)]
    assert total(compiled) > 0.8 * total(through(found, SPIN))


def test_debians_stripped_build(tmp_path):
    check_scenes(tmp_path, "ruby")


def test_yjit(tmp_path):
    if not has_yjit("ruby"):
        pytest.skip("this Ruby was built without YJIT")
    check_yjit(tmp_path, "ruby")


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.1", "3.2", "3.3", "3.4", "4.0"])
def test_another_version(tmp_path, version):
    ruby = conda.install(f"ruby{version}", f"ruby={version}.*") / "bin" / "ruby"
    check_scenes(tmp_path, ruby)
    assert has_yjit(ruby) == (version != "3.2")
    if has_yjit(ruby):
        check_yjit(tmp_path, ruby)


@pytest.mark.long
@pytest.mark.alone
def test_rdoc_agrees_with_rbspy(spawn, tmp_path):
    spy = conda.install("rbspy", "rbspy") / "bin" / "rbspy"
    ours, theirs = tmp_path / "rdoc.tally", tmp_path / "rdoc.folded"
    library = ask("ruby", "RbConfig::CONFIG['rubylibdir']").stdout
    rdoc = spawn("rdoc", "--quiet", "--op", tmp_path / "doc", library, stderr=subprocess.DEVNULL)
    wait_for((tmp_path / "doc").exists, "RDoc to start")
    agent = spawn(AGENT, "record", "-F", 499, "-o", ours, "-p", rdoc.pid, "--duration", "8s")
    flags = ["--silent", "--rate", 200, "--duration", 8, "--format", "collapsed", "--file", theirs]
    other = spawn(spy, "record", *flags, "--raw-file", tmp_path / "raw.gz", "--pid", rdoc.pid)
    assert agent.wait(60) == other.wait(60) == 0

    found, tally_stacks, spy_stacks = stacks.read(ours.read_bytes()), Counter(), Counter()
    assert_nearly_all(found, lambda s: s.language.startswith("<main> (rdoc"))
    # rbspy has no classes, and no names for this build's C functions. It follows the link to
    # the script, so the first frame is left out.
    for stack in found:
        frames = [f for f in stack.frames if f.kind == RUBY and f.source_file][1:]
        bare = [re.sub(r"[\w:]+[#.](?!rb\))| \([\w.-]+\)$", "", f.name) for f in frames]
        tally_stacks[tuple(zip(bare, (f.file for f in frames), strict=True))] += stack.count
    for names, count in workloads.read_folded(theirs.read_text()).items():
        places = [re.fullmatch(r"(.*) - (?:.*/)?(.*?)(:\d+)?", name) for name in names[1:]]
        spy_stacks[tuple((p[1], p[2]) for p in places if "[c function]" not in p[1])] += count
    stacks.assert_same_shares(tally_stacks, spy_stacks)
