"""
The service's capabilities on Debian's own kernel, whose perf_event_paranoid starts at 3. At that
level it refuses perf_event_open to all but CAP_SYS_ADMIN.
"""

import re

import pytest
from harness import ROOT
from harness import guest as emulated

pytestmark = pytest.mark.slow

HEADER = emulated.SYSROOT / "usr/include/linux/capability.h"
UNIT = (ROOT / "agent/dist/tally-agent.service").read_text()

SCRIPT = """
ip link set lo up
cp /proc/sys/kernel/perf_event_paranoid level
# serve NAME MASK: keeps the agent's log and, if it starts, its status.
serve() {{
    grant $2 tally-agent run --state /tmp/$1 2>$1.log &
    while kill -0 $! && ! grep -q listening $1.log; do sleep 0.1; done
    if cat /proc/$!/task/*/status >$1.status; then kill $!; fi
    wait
}}
serve shipped {shipped}
serve without {without}
echo 2 >/proc/sys/kernel/perf_event_paranoid
serve upstream {shipped}
ulimit -l unlimited
serve unlimited {shipped}
"""


def mask(*names):
    return sum(1 << int(re.search(rf"define {n}\s+(\d+)", HEADER.read_text())[1]) for n in names)


def shipped():
    return mask(*" ".join(re.findall("^AmbientCapabilities=(.*)", UNIT, re.M)).split())


def held(result, name):
    status = result.text(f"{name}.status")
    return {int(bits, 16) for bits in re.findall(r"Cap(?:Prm|Eff|Amb):\s+(\w+)", status)}


@pytest.fixture(scope="module")
def result(guest):
    script = SCRIPT.format(shipped=shipped(), without=shipped() & ~mask("CAP_SYS_ADMIN"))
    return guest(script, files=[emulated.build("grant.c")], count_instructions=False)


def test_the_units_capabilities_work_on_a_stock_debian(result):
    assert result.text("level") == "3\n"
    assert "listening on" in result.text("shipped.log")
    assert held(result, "shipped") == {shipped()}


def test_the_remedy_there_is_not_cap_perfmon(result):
    log = result.text("without.log")
    assert "perf_event_paranoid is 3" in log and "listening on" not in log
    assert "grant CAP_SYS_ADMIN" in log and "grant CAP_PERFMON" not in log


def test_cap_sys_admin_is_given_up_where_it_is_not_needed(result):
    assert "listening on" in result.text("upstream.log")
    assert held(result, "upstream") == {shipped() & ~mask("CAP_SYS_ADMIN")}


def test_locked_memory_is_asked_for_only_while_it_has_a_limit(result):
    assert "ulimit -l" in result.text("upstream.log")
    log = result.text("unlimited.log")
    assert "listening on" in log and "ulimit -l" not in log
