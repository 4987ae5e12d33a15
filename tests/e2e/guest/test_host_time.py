"""The whole host's samples against the kernel's own account, on a machine that is really idle."""

import json

import pytest
from harness import guest as emulated
from harness.commands import codes

pytestmark = pytest.mark.long

# A loop is two instructions of a nanosecond each, so this works for 0.4 ms in every 1.1 ms.
PACED = "paced 1000 1100000 200000"

SCRIPT = f"""
record() {{ name=$1; shift; tally-agent record -a --call-graph none --json $name -o /tmp/r "$@"; }}
taskset -p 1 $$

record in_step -c 1100000 -- {PACED}
record out_of_step -c 1013000 -- {PACED}
record idle -- sleep 60
"""


@pytest.fixture(scope="module")
def audits(guest):
    result = guest(SCRIPT, files=[emulated.build("paced.c")])
    print(result.text("log"))
    return lambda name: json.loads(result.text(name))["runs"][0]


@pytest.mark.parametrize("name", ["idle", "out_of_step"])
def test_a_healthy_host_agrees_with_the_kernel(audits, name):
    assert codes(audits(name), None) <= {"few_samples", "symbols_missing"}


def test_samples_in_step_with_the_work_disagree_with_the_kernel(audits):
    """They all hit the work or all miss it, and either way the ledger adds up."""
    assert codes(audits("in_step")) == {"accounts_disagree"}
