"""A collector's audit names the processes whose samples lack their language's frames."""

from harness import batches
from harness.batches import Batch


def upload(collector, host, gaps):
    """Each process has 100 samples, of which `gaps[comm]` lack their frames."""
    batch = Batch(host)
    for comm in gaps:
        batch.add("main;work", 100, comm=comm, runtime="python3.7")
    message = batch.message()
    reading = message.readings[0]
    for label_set, count in zip(reading.sample_label_set, gaps.values(), strict=True):
        reading.gap_label_set.append(label_set)
        reading.gap_cause.append(batches.pb.RUNTIME_GAP_VERSION)
        reading.gap_count.append(count)
    collector.post("/v1/batches", batches.encode(message)).ok()


def messages(collector, route="/v1/profile", **params):
    answer = collector.json(route, **params)
    findings = answer.get("audit", answer)["findings"]
    return [finding["message"] for finding in findings if finding["code"] == "runtime_unsupported"]


def test_the_selected_processes_are_named_with_the_worst_first(collector):
    upload(collector, "a", {"gunicorn": 40, "celery": 60, "nginx": 0})
    upload(collector, "b", {"gunicorn": 50})
    for route in ["/v1/profile", "/v1/audit"]:
        (message,) = messages(collector, route)
        assert "frames in gunicorn (python3.7), celery (python3.7):" in message
    (message,) = messages(collector, match="host=a")
    assert "frames in celery (python3.7), gunicorn (python3.7):" in message
    (message,) = messages(collector, match="comm=celery")
    assert "frames in celery (python3.7):" in message
    assert messages(collector, match="comm=nginx") == []


def test_a_large_fleets_processes_come_from_its_worst_sources(collector):
    for number in range(20):
        upload(collector, f"host-{number}", {f"app{number}": 10 + number})
    (message,) = messages(collector)
    assert "frames in app19 (python3.7), app18 (python3.7)" in message
