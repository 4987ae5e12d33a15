"""Finding the one host among many that needs a look."""

import time

from harness.batches import PERIOD, Batch


def test_each_host_has_a_verdict_whatever_it_samples(collector):
    lossy = Batch("lossy").add("f", 600).reading(lost=200, lost_weight=200 * PERIOD)
    user = Batch("user").add("f", 500, event="cpu-clock:u")
    earlier = Batch("earlier", time.time() - 7200, last=True).add("f", event="page-faults")
    collector.upload(lossy, user, earlier, Batch("counts").reading("page-faults", count=5))
    hosts = collector.json("/v1/hosts", event="*", to="-55s")["hosts"]
    assert {h["host"]: (h["verdict"], h["sampled_event"], h["lost_share"]) for h in hosts} == {
        "lossy": ("degraded", "cpu-clock", 0.25),
        "user": ("sound", "cpu-clock:u", 0),
        "earlier": (None, "page-faults", None),
        "counts": ("sound", None, None),
    }


def test_ranking_by_peak_keeps_a_brief_spike_of_each_event(collector):
    start = int(time.time()) // 600 * 600 - 1800
    batches = []
    for minute in range(20):
        rates = {f"busy-{n}": (1000 + n, 1000 + n) for n in range(8)}
        rates["faults"] = (3000 if minute == 7 else 10, 10)
        rates["switches"] = (10, 2000 if minute == 9 else 10)
        for host, (faults, switches) in rates.items():
            batch = Batch(host, start + 60 * minute, 60, window=minute + 1)
            batch.reading("page-faults", count=60 * faults)
            batches.append(batch.reading("context-switches", count=60 * switches))
    collector.upload(*batches)

    def listed(**more):
        series = collector.json("/v1/counters", event="*", by="host", limit=3, **more)["series"]
        return {each["labels"]["host"] for each in series}, sum(each["total"] for each in series)

    by_total, by_peak = listed(), listed(rank="peak")
    assert by_total[0] == {"busy-7", "busy-6", "busy-5", "[other]"}
    assert by_peak == ({"faults", "switches", "busy-7", "[other]"}, by_total[1])
    assert "total, peak" in collector.get("/v1/counters", rank="spike").error(400)
