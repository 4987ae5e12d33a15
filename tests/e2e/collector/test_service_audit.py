"""An audit holds a service's samples against the kernel's account of that service."""

import pytest
from harness import batches
from harness.batches import PERIOD, Batch
from harness.commands import codes

SECOND = 10**9


def upload(collector, sampled_s, switches=0):
    """The kernel charged `a.service` 8 s and `b.service` 1 s, and the second is sampled rightly."""
    state = batches.pb.HostState(cpus=4, context_switches=switches)
    batch = Batch(state=state).reading().reading("cgroup-cpu", period_max=PERIOD)
    for unit, charged, sampled in [("a.service", 8, sampled_s), ("b.service", 1, 1)]:
        labels = {"unit": unit, "cgroup": f"/{unit}"}
        batch.count("cgroup-cpu", charged * SECOND, **labels)
        if sampled:
            batch.add("main;work", round(sampled * SECOND / PERIOD), comm=unit[0], **labels)
    message = batch.message()
    message.readings[1].counter_sampled_ns.extend([round(sampled_s * SECOND), SECOND])
    collector.post("/v1/batches", batches.encode(message)).ok()


def disagreement(collector, match):
    audit = collector.json("/v1/profile", match=match)["audit"]
    assert [event["event"] for event in audit["events"]] == ["cpu-clock"]
    return [f["severity"] for f in audit["findings"] if f["code"] == "accounts_disagree"]


@pytest.mark.parametrize(
    ("sampled_s", "switches", "expected"),
    [(0, 0, ["warning"]), (14, 0, ["warning"]), (7.5, 0, []), (4, 10**6, ["note"])],
    ids=["missed", "too_many", "by_chance", "wakes_often"],
)
def test_a_gap_is_judged_for_the_selected_service_alone(collector, sampled_s, switches, expected):
    upload(collector, sampled_s, switches)
    assert disagreement(collector, "unit=a.service") == expected
    assert disagreement(collector, "unit=b.service") == []
    assert "accounts_disagree" not in codes(collector.json("/v1/audit", match="comm=b"))
