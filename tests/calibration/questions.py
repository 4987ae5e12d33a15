"""Asks the collector about random selections and ranges, and pairs answers with truths."""

import math
import random
from dataclasses import dataclass

from calibration.recording import COPIES, FUNCTIONS, KINDS
from harness.servers import Collector

SEVERAL_HOSTS = "several hosts"
# A thread's own clock overstates what a wake-up costs. So where more than this share of the time
# is outside job(), the truth is known only within job(), and the question is narrowed to it.
MOST_OVERHEAD = 0.03


@dataclass
class Share:
    truth: float
    shown: float
    low: float
    high: float

    @property
    def held(self):
        return self.low <= self.truth <= self.high

    @property
    def half_width(self):
        return (self.high - self.low) / 2

    @property
    def is_gross_miss(self):
        return abs(self.shown - self.truth) > 2 * self.half_width


@dataclass
class Answer:
    kind: str
    condition: str
    query: dict
    seconds_in: int  # from the start of the workloads to that of the range
    warnings: list
    notes: list
    sound: bool
    samples: int
    total: int
    true_total: int
    shares: list


def ranges(choose, recording, step):
    """Cuts the run into pieces of random lengths, so that no two answers share a sample."""
    start, last = math.ceil(recording.start / step) * step, recording.start + recording.seconds
    longest = min(recording.seconds / 3, 30)
    while start + step <= last:
        seconds = 2 * (longest / 2) ** choose.random()
        end = min(start + math.ceil(seconds / step) * step, last // step * step)
        yield start, end
        start = end


def ask(collector, recording, choose, hosts, kind, span):
    """Returns None if the selection did no work."""
    comms = [w.comm for w in recording.workloads if w.kind == kind and w.comm in hosts[0].comms]
    comms = choose.sample(comms, min(choose.randint(1, COPIES), len(comms)))
    parts, whole = recording.truth(comms, *span)
    if not sum(parts):
        return None
    match = "host=~" + "|".join(host.name for host in hosts)
    if comms != hosts[0].comms:
        match += ",comm=~" + "|".join(comms)
    query = {"match": match, "from": span[0], "to": span[1]}
    if sum(parts) < (1 - MOST_OVERHEAD) * whole or choose.random() < 0.25:
        query["function"], whole = "job", sum(parts)

    reply = collector.json("/v1/profile", **query)
    truths = {name: part / whole for name, part in zip(FUNCTIONS, parts, strict=True)}
    findings = reply["audit"]["findings"]
    return Answer(
        kind,
        hosts[0].condition if len(hosts) == 1 else SEVERAL_HOSTS,
        query,
        span[0] - recording.start,
        warnings=[found["code"] for found in findings if found["severity"] == "warning"],
        notes=[found["code"] for found in findings if found["severity"] != "warning"],
        sound=reply["audit"]["verdict"] == "sound",
        samples=reply["samples"],
        total=reply["total"],
        true_total=whole * len(hosts),
        shares=[
            Share(truths[row["name"]], row["total_share"], *row["total_interval"])
            for row in reply["functions"]
            if row["name"] in truths
        ],
    )


def questions(recording, choose):
    """Yields hosts, a kind and a range: first of each host alone, then of a few together."""
    for host in recording.hosts:
        for kind in KINDS:
            for span in ranges(choose, recording, host.window_seconds):
                yield [host], kind, span
    alike = [host for host in recording.hosts if len(host.comms) > 1 and host.window_seconds == 1]
    for kind in KINDS:
        for span in ranges(choose, recording, 1):
            yield choose.sample(alike, choose.randint(2, 3)), kind, span


def ask_all(recording, seed):
    choose, collector = random.Random(seed), Collector(recording.folder / "collector")
    try:
        collector.start()
        answers = [ask(collector, recording, choose, *q) for q in questions(recording, choose)]
        collector.stop()
    finally:
        collector.kill()
    return [answer for answer in answers if answer]
