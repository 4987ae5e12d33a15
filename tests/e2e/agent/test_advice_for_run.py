"""A running agent gets a finding, is started again as the advice says, and no longer gets it."""

import itertools
import signal
import time

import pytest
from harness import wait_for, workloads
from harness.machine import need

UNLIMITED = ["--cpu-budget", 100]


@pytest.fixture
def measure(collector, start_agent):
    """Runs an agent until `meanwhile` returns, and gives each finding's code and advice."""
    need("kernel_mode")
    hosts = (f"host-{number}" for number in itertools.count())

    def run(*flags, meanwhile=lambda agent: time.sleep(0.3)):
        host = next(hosts)
        agent = start_agent(collector.url, "--host", host, "--flush", "200ms", *flags)
        wait_for(lambda: collector.json("/v1/audit", match=f"host={host}")["events"], "a window")
        meanwhile(agent)
        agent.stop()
        audit = collector.json("/v1/audit", match=f"host={host}")
        return [(found["code"], found["advice"]) for found in audit["findings"]]

    return run


@pytest.fixture
def busy(spawn):
    return ["-p", spawn(workloads.build("split.c"), 600).pid]


def advised(findings, code, words):
    """A timer that a busy hypervisor delays is `samples_lost` too, with other advice."""
    return any(found == code and words in advice for found, advice in findings)


def pause_for(seconds):
    def pause(agent):
        agent.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        agent.process.send_signal(signal.SIGCONT)

    return pause


def test_smaller_samples_outlast_a_stall(measure, busy):
    def advises_fp(*flags):
        findings = measure(*busy, *UNLIMITED, "-F", 5000, *flags, meanwhile=pause_for(1))
        return advised(findings, "samples_lost", "let it run, or make its samples smaller")

    assert advises_fp()
    assert not advises_fp("--call-graph", "fp")


def test_a_larger_budget_ends_thinning(measure, busy):
    def until_thinned(agent):
        wait_for(lambda: 'outcome="dropped"} 0\n' not in agent.get("/metrics").text, "thinning")

    flags = [*busy, "-F", 500, "--call-graph", "fp"]
    began = time.monotonic()
    thinned = measure(*flags, "--cpu-budget", "0.001%", meanwhile=until_thinned)
    seconds = time.monotonic() - began
    assert advised(thinned, "samples_lost", "cpu-budget")
    whole = measure(*flags, *UNLIMITED, meanwhile=lambda _: time.sleep(seconds))
    assert not advised(whole, "samples_lost", "cpu-budget")


def test_the_whole_host_has_the_brief_children_of_a_process(measure, spawn):
    need("whole_host")
    shell = spawn("sh", "-c", "while :; do /bin/true; done")
    flags = [*UNLIMITED, "-F", 200, "--call-graph", "none"]
    assert advised(measure(*flags, "-p", shell.pid), "short_lived_tasks", "whole host")
    assert "short_lived_tasks" not in dict(measure(*flags))
