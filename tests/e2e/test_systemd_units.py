"""The systemd units allow what the programs do, also under a systemd as old as RHEL 8's."""

import functools
import os
import re
import signal
import subprocess

import pytest
from harness import AGENT, BUILD, COLLECTOR, ROOT, wait_for
from harness.marks import needs_root

PARTS = {"agent": AGENT, "collector": COLLECTOR}


def unit_of(part):
    return (ROOT / part / "dist" / f"tally-{part}.service").read_text()


@functools.cache
def groups():
    """systemd's own lists of system calls."""
    listed = subprocess.run(["systemd-analyze", "syscall-filter"], capture_output=True, text=True)
    found = re.findall(r"^(@\S+)\n((?: +.*\n)+)", listed.stdout, re.M)
    return {name: re.findall(r"^ +([^#\s]\S*)", body, re.M) for name, body in found}


def expand(words):
    return {call for w in words for call in (expand(groups()[w]) if w[0] == "@" else [w])}


def allowed(part):
    calls = set()
    for denies, words in re.findall("^SystemCallFilter=(~?)(.*)", unit_of(part), re.M):
        calls = calls - expand(words.split()) if denies else calls | expand(words.split())
    return calls


@pytest.mark.parametrize("part", PARTS)
def test_the_filter_allows_every_system_call_in_the_source(part):
    imports = subprocess.check_output(["nm", "-Du", PARTS[part]], text=True)
    source = "".join(path.read_text() for f in [part, "proto"] for path in (ROOT / f).rglob("*.c"))
    called = {*re.findall(r" U (\w+)", imports), *re.findall(r"syscall\(\s*SYS_(\w+)", source)}
    # These two functions of glibc share their names with calls of other architectures.
    called &= expand(["@known"]) - {"getpagesize", "syscall"}
    assert "socket" in called and ("bpf" in called) == (part == "agent")
    assert called - allowed(part) == set()


@needs_root
def test_the_filter_allows_every_system_call_of_the_static_agents_libraries(
    collector, spawn, tmp_path
):
    static = BUILD / "static" / "tally-agent"
    subprocess.run(
        ["make", "-s", f"BUILD={BUILD.relative_to(ROOT)}", static.relative_to(ROOT)],
        cwd=ROOT,
        check=True,
    )
    token = tmp_path / "token"
    token.write_text(collector.token)
    words = ["run", "--collector", collector.url, "--collector-token-file", token]
    words += ["--state", tmp_path / "state", "--flush", "1s", "--listen", "localhost:0"]
    strace = spawn("strace", "-f", "-o", tmp_path / "calls", static, *words)
    wait_for(lambda: collector.json("/v1/hosts")["hosts"], "the first batch")
    os.kill(int((tmp_path / "calls").read_text().split(None, 1)[0]), signal.SIGTERM)
    assert strace.wait(60) == 0
    called = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "calls").read_text(), re.M))
    assert "perf_event_open" in called
    assert called - allowed("agent") == set()


def test_a_systemd_that_lacks_the_newer_capabilities_grants_the_others(tmp_path):
    """This systemd is given names that it does not know, which it treats as an old one does."""
    text = re.sub("CAP_(PERFMON|BPF|CHECKPOINT_RESTORE)", r"CAP_LATER_\1", unit_of("agent"))
    unit = tmp_path / "tally-agent.service"
    unit.write_text(text.replace("/usr/bin/tally-agent", str(AGENT)))
    dump = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", unit],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
    ).stdout
    older = {"cap_sys_admin", "cap_sys_ptrace", "cap_dac_read_search", "cap_syslog"}
    for key in ["AmbientCapabilities", "CapabilityBoundingSet"]:
        assert set(re.search(f"{key}: (.*)", dump)[1].split()) == older


@pytest.mark.parametrize("part", PARTS)
def test_a_name_that_does_not_resolve_gives_a_status_that_is_restarted(part, tmp_path):
    token = tmp_path / "token"
    token.write_text("a-token-for-this-test")
    words = {"agent": ["run", "--state"], "collector": ["--data"]}[part]
    words += [tmp_path / "data", "--token-file", token, "--listen", "absent.invalid:0"]
    command = ["unshare", "--map-root-user", "--net", PARTS[part], *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "cannot listen on 'absent.invalid" in done.stderr
    final = re.search("RestartPreventExitStatus=(.*)", unit_of(part))[1].split()
    assert str(done.returncode) not in ["0", *final]
