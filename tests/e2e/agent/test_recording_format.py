"""
A recording of each format version opens whole. The fixtures are never rewritten.

Version 1 is two real recordings of the `steps` workload, joined: a group of two breakpoints with
:S, and nine windows of cpu-clock with kernel stacks and losses.
"""

from harness import ROOT, workloads
from harness.commands import audited, codes, tally

FOLDER = ROOT / "tests" / "fixtures" / "recording-v1"
RECORDING = FOLDER / "run.tally"
RANGE = {"from_": "2026-01-01T00:00:00Z", "to": "2026-01-02T00:00:00Z"}
FIRST, SECOND = "mem:0x20000000/8:w:u", "mem:0x20000100/8:w:u"
RUN = ("steps", "_start", "__libc_start_main", "__libc_start_call_main", "main", "run")
STACKS = {
    FIRST: {(*RUN, "light"): 1000, (*RUN, "heavy"): 500},
    SECOND: {(*RUN, "light"): 1000, (*RUN, "heavy"): 2500},
    "cpu-clock": workloads.read_folded((FOLDER / "cpu-clock.folded").read_text()),
}
# Count, samples kept and samples lost.
FACTS = {FIRST: (1500, 150, 0), SECOND: (3500, 150, 0), "cpu-clock": (98_498_066, 80, 16)}


def facts(audit):
    return {
        event["event"]: (event["count"], event["samples"]["kept"], event["samples"]["lost"])
        for event in audit["events"]
    }


def test_report_reads_version_1():
    for event, stacks in STACKS.items():
        folded = tally("report", RECORDING, "-e", event, "--format", "folded").stdout
        assert workloads.read_folded(folded) == stacks
    result = audited("report", RECORDING)
    # The two measured different things, so they are not taken for repeats.
    assert [facts(run) for run in result["runs"]] == [FACTS]
    assert (result["capture"], codes(result)) == ("fixture", {"samples_lost"})


def test_a_collector_takes_version_1(start_collector):
    collector = start_collector("--retention", "36500d")
    collector.post("/v1/batches", RECORDING.read_bytes()).ok()
    for event, stacks in STACKS.items():
        query = {"capture": "fixture", "event": event, "match": "host=web-1,zone=a", **RANGE}
        folded = collector.get("/v1/profile", format="folded", **query).ok().text
        assert workloads.read_folded(folded) == stacks
        assert facts(collector.json("/v1/audit", **query))[event] == FACTS[event]
