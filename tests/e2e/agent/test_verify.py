"""`doctor --verify` on this kernel, and on PMUs that are simulated to be wrong."""

import json
import os
import platform
import re
import subprocess

import pytest
from harness import AGENT
from harness.commands import tally
from harness.marks import needs_feature
from harness.pmus import GRACEMONT, ICE_LAKE, Pmu, simulate

pytestmark = needs_feature("own_tasks")


def test_the_report_has_each_case_and_names_no_host_or_process(tmp_path, spawn):
    """A simulation with no PMU, so that the test is the same on a host that has one."""
    holder = spawn(AGENT, "stat", "cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdin.write(b"\n")
    holder.stdin.flush()
    holder.stdout.readline()
    line = [*simulate(tmp_path), AGENT, "doctor", "--verify"]
    done = subprocess.run(line, capture_output=True, text=True)
    report = done.stdout
    assert done.returncode == ("Some checks failed." in report), done.stderr
    assert re.findall(r"^case (\d),", report, re.M) == list("12345")
    assert platform.release() in report and re.search(r"ok +cpu +\w", report)
    for name in ["counting", "sampling", "grouping", "stacks"]:
        assert re.search(rf"ok +{name} .*\n +expected +\S.*\n +measured +\d", report), report
    assert re.search(r"skipped +hardware counting +there is no PMU", report)
    assert re.search(r"processes +\d+ ha(s|ve) events open", report) and "(pid" not in report
    assert os.uname().nodename not in re.split(r"[\s,:]+", report)


@pytest.mark.long
@pytest.mark.skipif(os.sched_getaffinity(0) < {0, 1}, reason="it takes CPUs 0 and 1")
def test_wrong_counts_fail_on_each_kind_of_core(tmp_path):
    """The simulation's counts go by time, and it gives no samples."""
    slow = {code: 1 for code in (0x3C, 0xC0, 0xC4)}
    large = Pmu(ICE_LAKE, "cpu_core", cpus=[0], raw=slow)
    small = Pmu(GRACEMONT, "cpu_atom", 10, cpus=list(range(1, os.cpu_count())), raw=slow)
    prefix = simulate(tmp_path, large, small)
    result = json.loads(tally("doctor", "--verify", "--json", "-", status=1, prefix=prefix).stdout)
    checks = {check["name"]: check for check in result["checks"]}
    for kind, share in [("cpu_core", "40.0% retiring"), ("cpu_atom", "25.0% retiring")]:
        for name in ["hardware counting", "branches", "hardware sampling", "precise sampling"]:
            assert checks[f"{name} on {kind}"]["status"] == "failed"
        assert share in checks[f"top-down on {kind}"]["measured"]
        assert "which this host lacks" in checks[f"branch trace store on {kind}"]["detail"]
