"""Intervals hold a known truth, for seeded fleets whose samples are thinned or lost unevenly."""

import random
from collections import Counter

import pytest
from harness.answers import minutes_ago
from harness.batches import PERIOD, Batch, encode

START = minutes_ago(50)
HOSTS, FLEETS, TICKS = 6, 40, 5000
STACKS = [(comm, f"{comm}{i}") for comm in ("web", "db") for i in range(4)]


def sampled(choose, kind, host, start):
    """One host's batch, and the ticks that each stack truly had. Host 0 is the troubled one."""
    mix = [choose.random() ** 3 + 0.01 for _ in STACKS]
    truth = Counter(
        {stack: TICKS * part / sum(mix) for stack, part in zip(STACKS, mix, strict=True)}
    )
    taken = choose.choices(STACKS, mix, k=TICKS)
    scale = 50 if kind == "thinned" and host == 0 else 1
    # A full ring loses the samples of whatever filled it.
    victim = truth.most_common(1)[0][0] if kind == "lossy" and host == 0 else None
    kept = Counter(s for s in taken if choose.random() < (0.7 if s == victim else 1 / scale))
    batch = Batch(f"h{host}", start, run=f"{host}-{start}", last=True)
    for (comm, name), count in kept.items():
        batch.add(f"main;{name}", count, count * scale * PERIOD, comm=comm)
    missing = len(taken) - kept.total()
    if victim:
        batch.reading(lost=missing, lost_weight=missing * PERIOD)
    if scale > 1:
        weight = missing * PERIOD
        batch.reading(dropped=missing, shed=missing, dropped_weight=weight, thinned_weight=weight)
        batch.reading(count=len(taken) * PERIOD)
    message = batch.message()
    (reading,) = message.readings
    if scale > 1:
        reading.estimated_label_set.extend(reading.sample_label_set)
        reading.estimated_weight.extend(n * (scale - 1) * PERIOD for n in reading.sample_count)
    return message, truth


@pytest.mark.parametrize("kind", ["even", "thinned", "lossy"])
def test_intervals_hold_the_truth(collector, kind):
    choose = random.Random(kind)
    held, widths = [], []
    for fleet in range(FLEETS):
        start = START + 60 * fleet
        messages, truths = zip(
            *(sampled(choose, kind, h, start) for h in range(HOSTS)), strict=True
        )
        collector.post("/v1/batches", encode(*messages)).ok()
        for match, hosts, comms in [
            ("host=~.*", HOSTS, {"web", "db"}),
            ("comm=web", HOSTS, {"web"}),
            ("host=~h[01],comm=db", 2, {"db"}),
        ]:
            truth = {
                name: v for (c, name), v in sum(truths[:hosts], Counter()).items() if c in comms
            }
            answer = collector.json("/v1/profile", from_=start, to=start + 10, match=match)
            for row in answer["functions"]:
                if row["name"] in truth:
                    low, high = row["self_interval"]
                    held.append(low <= truth[row["name"]] / sum(truth.values()) <= high)
                    widths.append(high - low)
    print(f"{kind}: {sum(held)} of {len(held)} held, mean width {sum(widths) / len(widths):.4f}")
    assert len(held) > 600 and sum(held) >= 0.93 * len(held)
    assert sum(widths) / len(widths) < {"even": 0.02, "thinned": 0.15, "lossy": 0.12}[kind]


def test_a_profile_says_how_much_of_it_is_estimated(collector):
    message, _ = sampled(random.Random(1), "thinned", 0, START)
    collector.post("/v1/batches", encode(message)).ok()
    for narrowed in [{}, {"match": "comm=web"}, {"function": "web0"}]:
        answer = collector.json("/v1/profile", **narrowed)
        assert (answer["estimated"], answer["dropped"]) == (answer["total"] // 50 * 49, 0)
        assert answer["estimated"]
