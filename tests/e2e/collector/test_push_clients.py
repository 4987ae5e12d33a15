"""Real programs' profiles, pushed: Pyroscope's SDK for Node, and those that Go itself writes."""

import gzip
import re
import subprocess

import pytest
from harness import ROOT, wait_for
from harness.answers import minutes_ago
from harness.chains import build_go
from harness.marks import needs_command
from harness.pushes import answer, ingest, push, stacks

CLIENTS = ROOT / "tests" / "clients"


def total_in(found, function):
    return sum(weight for stack, weight in found.items() if any(function in f for f in stack))


@needs_command("node")
@pytest.mark.parametrize("sdk", ["@pyroscope/nodejs", "pyroscope-nodejs-old"])
def test_pyroscopes_sdk_for_node(collector, spawn, sdk):
    assert (CLIENTS / "node_modules" / sdk).exists(), "run make test once, which installs it"
    token = (collector.data / "ingest-token").read_text().strip()
    program = spawn("node", CLIENTS / "pushing.js", sdk, collector.url, token)
    match = 'service_name=shop,deploy_zone="eu west"'

    def arrived():
        snapshots = answer(collector, "inuse_space", "/v1/timeline", step=1, from_="-5m")
        return sum(map(bool, snapshots["hosts"])) >= 2 and total_in(
            stacks(collector, "cpu-clock", match=f"{match},route=/checkout"), "checkout"
        )

    wait_for(arrived, "two rounds of profiles", every=0.2)
    program.kill()
    # It holds 80 arrays of 12,500 doubles, however many snapshots there were.
    held = total_in(stacks(collector, "inuse_space", match=match), "fillCatalogue")
    assert 0.7 < held / 8e6 < 1.4
    assert total_in(stacks(collector, "wall-clock", match=match), "checkout")
    assert answer(collector, "inuse_objects")["aggregation"] == "level"
    assert "refused" not in collector.log


def go_says(path, column, unit):
    """Each function's own value, by go tool pprof."""
    flags = [f"-sample_index={column}", f"-unit={unit}", "-nodefraction=0", "-nodecount=9999"]
    command = ["go", "tool", "pprof", "-top", "-symbolize=none", *flags, path]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = re.findall(r"^ *([1-9]\d*)\w* +\S+% +\S+% +\S+ +\S+% +(\S+)", text, re.M)
    return {name: int(value) for value, name in rows}


@needs_command("go")
def test_gos_own_profiles_have_the_values_that_go_tool_pprof_finds(collector, tmp_path):
    program = build_go(tmp_path / "program", source="../heap_and_locks.go")
    subprocess.run([program, tmp_path], check=True)
    shown = {"contentions": "mutex_count", "delay": "mutex_duration"}
    config = {column: {"display-name": name} for column, name in shown.items()}
    for file, name in [("heap", "memory"), ("mutex", "mutex"), ("goroutine", "goroutine")]:
        profile = gzip.decompress((tmp_path / file).read_bytes())
        ingest(collector, "by-sdk", profile, minutes_ago(1), config=config).ok()
        labels = {"__name__": name, "__delta__": "false", "service_name": "by-alloy"}
        push(collector, (labels, [profile])).ok()

    for file, column, unit, event in [
        ("heap", "alloc_objects", "", "alloc_objects"),
        ("heap", "alloc_space", "B", "alloc_space"),
        ("heap", "inuse_objects", "", "inuse_objects"),
        ("heap", "inuse_space", "B", "inuse_space"),
        ("mutex", "contentions", "", "mutex_contentions"),
        ("mutex", "delay", "ns", "mutex_delay"),
        ("goroutine", "goroutine", "", "goroutine"),
    ]:
        truth = go_says(tmp_path / file, column, unit or "minimum")
        for service in ["by-sdk", "by-alloy"]:
            own = {}
            for stack, value in stacks(collector, event, match=f"service_name={service}").items():
                own[stack[-1]] = own.get(stack[-1], 0) + value
            assert own == truth and truth, (event, service)
