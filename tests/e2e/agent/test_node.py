"""JavaScript's frames, from the machine's Node and from every other that can be installed."""

import json
import os
import re
import subprocess
from collections import Counter

import pytest
from harness import ROOT, conda, stacks, workloads
from harness.stacks import JS, assert_nearly_all, assert_split, in_order, through, total

SCENES = workloads.SOURCES / "node" / "scenes.js"
SPIN = "scenes.spin"
# Flags that keep the code in one tier, and the rounds that it makes in some 100 microseconds.
TIERS = {
    "interpreted": (["--no-opt", "--no-sparkplug", "--max-lazy"], 3000),
    "baseline": (["--no-opt", "--always-sparkplug"], 5000),
    "optimised": ([], 100_000),
}


def major_of(node):
    return int(subprocess.check_output([node, "--version"], text=True)[1:].split(".")[0])


def record(folder, node, flags, seconds, *scenes, rounds=100_000):
    command = [node, *flags, SCENES, seconds, *scenes]
    return stacks.record(folder, *command, prefix=["env", f"ROUNDS={rounds}"])


def named(found):
    """A function that is young and has never been seen may lack its name, which is counted."""
    return [s for s in found if all(f.name for f in s.frames if f.kind == JS)]


def assert_stack(found, name, expected):
    """The language stack of each sample in spin() ends so, and reaches the thread's entry."""
    spinning = [stack for stack in through(found, name) if SPIN in stack.names]
    assert total(spinning) > 0.5 * total(through(found, name))
    whole = ";".join(f"scenes.{name}" for name in [*expected.split(), "spin"])
    assert_nearly_all(spinning, lambda s: s.language.endswith(whole) and s.ending == "root")


def check_tier(folder, node, tier):
    flags, rounds = TIERS[tier]
    if tier != "optimised" and major_of(node) >= 22:
        flags = [*flags, "--no-maglev"]
    found = record(folder, node, flags, 0.6, "warm", "split", rounds=rounds)
    assert {s.labels["runtime"] for s in through(found, SPIN)} == {f"node{major_of(node)}"}
    found = through(found, "scenes.split")
    assert_split(total(through(found, "scenes.heavy")), total(through(found, "scenes.Größe")))
    assert_stack(found, "scenes.heavy", "main split repeat both heavy")
    assert_stack(found, "scenes.Größe", "main split repeat both Größe")
    assert_nearly_all(through(found, SPIN), lambda s: in_order(s, "_start", "scenes.main"))
    line = stacks.line_with(SCENES, "of heavy")
    stacks.assert_lines(found, "scenes.heavy", SCENES, start_line=line - 1)
    if tier == "optimised":
        loop = stacks.line_with(SCENES, "of the loop")
        in_loop = [s for s in found if any((f.name, f.line) == (SPIN, loop) for f in s.frames)]
        assert total(in_loop) > 0.9 * total(through(found, SPIN))


def check_lines_of_the_interpreter(folder, node):
    flags = [*TIERS["interpreted"][0], "--no-enable-lazy-source-positions"]
    flags += ["--no-maglev"] if major_of(node) >= 22 else []
    found = record(folder, node, flags, 0.2, "warm", "split", rounds=3000)
    for name, text in [("scenes.heavy", "of heavy"), ("scenes.Größe", "of light")]:
        calling = [stack for stack in found if SPIN in stack.names]
        stacks.assert_lines(calling, name, SCENES, line=stacks.line_with(SCENES, text))


def check_scenes(folder, node):
    scenes = "warm builtins workers closures tooDeep".split()
    found = record(folder, node, [], 0.4, *scenes)
    arrow = f"<anonymous:{stacks.line_with(SCENES, 'of the arrow')}>"
    assert_stack(named(found), "scenes.compare", f"builtins repeat {arrow} compare")
    assert_nearly_all(
        through(found, "scenes.compare"),
        lambda s: s.user[s.names.index("scenes.compare") - 1].kind != JS,
    )
    assert_stack(named(found), "scenes.inWorker", "<module> inWorker repeat")
    for colour in ("Red", "Tan"):
        path = f"closures repeat request {colour.lower()} in{colour}"
        assert_stack(named(found), f"scenes.in{colour}", path)
    moved = through(found, "scenes.closures")
    assert total(named(moved)) > 0.7 * total(moved)
    bottom = [s for s in through(found, "scenes.descend") if SPIN in s.names]
    assert_nearly_all(bottom, lambda s: s.ending in ("copy_end", "depth"))
    lacking, _ = stacks.gaps(folder / "stacks.tally")
    assert lacking >= total(found) - total(named(found))


def check_reuse(folder, node):
    found = record(folder, node, ["--expose-gc", "--compact-on-every-full-gc"], 0.6, "reuse")
    for colour in ("Red", "Tan"):
        making = [s for s in through(found, f"scenes.call{colour}") if "made_" in s.language]
        assert len({s.language.rsplit(";", 1)[1] for s in making}) >= 3
        assert_nearly_all(making, lambda s, colour=colour: f"made_{colour.lower()}" in s.language)


@pytest.mark.parametrize("tier", TIERS)
def test_a_tier(tmp_path, tier):
    check_tier(tmp_path, "node", tier)


def test_builtins_workers_and_closures_that_move(tmp_path):
    check_scenes(tmp_path, "node")


@pytest.mark.long
@pytest.mark.parametrize("version", ["machine", "18", "20", "22", "24", "25", "26"])
def test_a_version_in_full(tmp_path, version):
    node = "node"
    if version != "machine":
        node = conda.install(f"node{version}", f"nodejs={version}.*") / "bin" / "node"
    for tier in TIERS:
        check_tier(tmp_path, node, tier)
    check_lines_of_the_interpreter(tmp_path, node)
    check_scenes(tmp_path, node)
    check_reuse(tmp_path, node)


def read_cpu_profile(path, file):
    """The stacks of that file's functions, each given by its first line."""
    profile = json.loads(path.read_text())
    above, folded = {profile["nodes"][0]["id"]: ()}, Counter()
    for node in profile["nodes"]:
        frame = node["callFrame"]
        own = (frame["lineNumber"] + 1,) if frame["url"].endswith(file) else ()
        above[node["id"]] += own
        above |= dict.fromkeys(node.get("children", []), above[node["id"]])
    folded.update(above[sample] for sample in profile["samples"] if above[sample])
    return folded


@pytest.mark.long
@pytest.mark.alone
def test_tsc_agrees_with_nodes_own_profiler(tmp_path):
    web, theirs = ROOT / "collector/web", tmp_path / "tsc.cpuprofile"
    flags = ["--cpu-prof", f"--cpu-prof-name={os.path.relpath(theirs)}"]
    command = ["node", *flags, web / "node_modules/typescript/lib/_tsc.js", "-p", web, "--noEmit"]
    found = stacks.record(tmp_path, *command, flags=["-e", "cpu-clock", "-F", 499])
    own = [s for s in found if any(f.file == "_tsc.js" for f in s.frames)]
    print(f"{total(named(own))} of {total(own)} have every name")
    assert total([s for s in named(own) if s.ending == "root"]) > 0.9 * total(own)

    ours = Counter()
    # Node's profiler gives the collector's time to no function, and is written at the exit.
    for stack in own:
        if not re.search(r"CollectGarbage|_tsc\.exit", ";".join(stack.names)):
            ours[tuple(f.start_line for f in stack.frames if f.file == "_tsc.js")] += stack.count
    stacks.assert_same_shares(ours, read_cpu_profile(theirs, "_tsc.js"), slack=0.03)
