"""A real recording of a group, in which the member has only its leader's stacks."""

import json
import sys

from harness.commands import tally

SLEEPER = "import time\nfor _ in range(300): sum(range(30_000)); time.sleep(0.0001)"


def test_the_member_claims_no_interval_in_report_or_in_a_collector(collector, tmp_path):
    recording = tmp_path / "group.tally"
    group = "{cpu-clock,page-faults}:S"
    tally("record", "-e", group, "-o", recording, "--", sys.executable, "-c", SLEEPER)
    collector.post("/v1/batches", recording.read_bytes()).ok()
    (capture,) = collector.json("/v1/labels")["available"]

    for event, of_leader in [("cpu-clock", False), ("page-faults", True)]:
        reported = json.loads(tally("report", recording, "-e", event, "--format", "json").stdout)
        served = collector.json("/v1/profile", event=event, capture=capture["capture"])
        for answer in [reported, served]:
            codes = {finding["code"] for finding in answer["audit"]["findings"]}
            assert ("leader_stacks" in codes) == of_leader
            assert (answer["functions"][0]["self_interval"] is None) == of_leader
