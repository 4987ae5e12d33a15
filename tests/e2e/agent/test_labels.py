"""The labels of samples, as docs/labels.md describes them."""

import os
import re
import shlex
import subprocess
from collections import Counter

import pytest
from harness import batches, stacks, wait_for, workloads
from harness.commands import tally
from harness.machine import need
from harness.marks import needs_command
from harness.network import Proxy


@pytest.fixture(scope="module")
def pools():
    return workloads.build("pools.c", name="a-long-name-for-pools")


def by(recorded, *labels):
    counts = Counter()
    for stack in recorded:
        counts[tuple(stack.labels.get(label) for label in labels)] += stack.count
    return counts


def uploaded(proxy):
    return stacks.read(b"".join(request.body for request in proxy.uploads))


def build_id(program):
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    return re.search(r"Build ID: (\w+)", notes)[1]


def test_a_service_is_split_by_thread_pool(tmp_path, pools):
    threads = ["http-1", "http-2", "http-13", "gc"]
    recorded = stacks.through(stacks.record(tmp_path, pools, 100, *threads), "under_first_name")
    pooled = by(recorded, "thread")
    assert set(pooled) == {("http",), ("gc",)}
    assert pooled["http",] / pooled["gc",] == pytest.approx(3, rel=0.2)
    assert set(by(recorded, "comm", "exe", "build_id")) == {
        (pools.name[:15], pools.name, build_id(pools))
    }
    assert len(by(recorded, "pid")) == 1 and len(by(recorded, "tid")) == 4


def test_a_renamed_thread_has_each_name_at_its_time(tmp_path, pools):
    recorded = stacks.record(tmp_path, pools, 30, "parse,render")
    assert set(by(stacks.through(recorded, "under_first_name"), "thread")) == {("parse",)}
    assert set(by(stacks.through(recorded, "under_later_name"), "thread")) == {("render",)}


def test_short_programs_each_have_their_own_build_and_service(tmp_path):
    """Two builds of one name, started through a shell and `env`, whose environments differ."""
    builds = {
        f"v{n}": workloads.build("pools.c", f"-Wl,--build-id=0x0{n}0{n}0{n}0{n}") for n in (1, 2)
    }
    runs = [f"env OTEL_SERVICE_NAME={name} {path} 25 {name}x" for name, path in builds.items()]
    script = f"export OTEL_SERVICE_NAME=shell SECRET=hunter2; {'; '.join(runs * 8)}"
    recorded = stacks.record(tmp_path, "sh", "-c", script)
    seen = by(stacks.through(recorded, "under_first_name"), "thread", "build_id", "service_name")
    right = {("v1x", "01010101", "v1"), ("v2x", "02020202", "v2")}
    assert right <= set(seen) <= right | {(thread, build, None) for thread, build, _ in right}
    assert sum(seen[labels] for labels in right) > 0.8 * seen.total()
    assert not {service for exe, service in by(recorded, "exe", "service_name") if exe == "env"} - {
        "shell",
        None,
    }
    sent = batches.decode((tmp_path / "stacks.tally").read_bytes())
    assert not any(b"hunter2" in batch.SerializeToString() for batch in sent)


def test_a_process_that_is_older_than_the_recording(tmp_path, pools, spawn):
    environment = {"OTEL_RESOURCE_ATTRIBUTES": "a=b, service.name = check%20out"}
    process = spawn(pools, 20_000, "old-7", env=environment)
    wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 2, "its thread")
    recorded = stacks.record(tmp_path, "sleep", "0.3", flags=["-p", process.pid])
    recorded = stacks.through(recorded, "under_first_name")
    assert set(by(recorded, "thread", "exe", "build_id", "service_name", "pid")) == {
        ("old", pools.name, build_id(pools), "check out", str(process.pid))
    }


def test_an_empty_environment_gives_the_default_service_name(tmp_path, pools):
    recorded = stacks.record(tmp_path, "env", "-i", pools, 200, "work")
    ((unit, service),) = by(stacks.through(recorded, "under_first_name"), "unit", "service_name")
    assert service == (unit.removesuffix(".service") if unit else pools.name[:15])


def test_a_users_label_wins(tmp_path, pools):
    flags = ["--label", "service_name=mine", "--label", "thread=all"]
    recorded = stacks.record(tmp_path, "env", "OTEL_SERVICE_NAME=its", pools, 30, "a", flags=flags)
    assert set(by(recorded, "service_name", "thread")) == {(None, None)}
    (batch,) = batches.decode((tmp_path / "stacks.tally").read_bytes())
    assert {(label.name, label.value) for label in batch.labels} == {
        (b"service_name", b"mine"),
        (b"thread", b"all"),
    }


@needs_command("perf")
def test_perf_data_has_what_its_records_tell(tmp_path, pools, collector):
    data = tmp_path / "perf.data"
    script = f"OTEL_SERVICE_NAME=x {shlex.quote(str(pools))} 50 parse-1,render-1; true"
    perf = ["perf", "record", "-N", "-e", "cpu-clock:u", "-c", "500000", "-o", data]
    subprocess.run([*perf, "sh", "-c", script], check=True, capture_output=True)
    with Proxy(collector) as proxy:
        tally("report", data, "--collector", proxy.url)
    recorded = uploaded(proxy)
    for function, thread in ("under_first_name", "parse"), ("under_later_name", "render"):
        seen = by(stacks.through(recorded, function), "thread", "exe", "build_id", "service_name")
        assert set(seen) == {(thread, pools.name, build_id(pools), None)}


def test_an_always_on_capture_includes_by_the_new_labels(collector, start_agent, spawn, pools):
    need("whole_host")
    service = f"shop{os.getpid()}"
    include = f"service_name={service},thread=http,exe={pools.name},build_id={build_id(pools)}"
    spawn(pools, 20_000, "http-1", "gc", env={"OTEL_SERVICE_NAME": service})
    with Proxy(collector) as proxy:
        agent = start_agent(proxy.url, "--include", include, "--flush", "1s")
        recorded = wait_for(lambda: proxy.uploads and uploaded(proxy), "samples")
        agent.stop()
    assert set(by(recorded, "service_name", "thread", "pid", "tid")) == {
        (service, "http", None, None)
    }
    assert not {b"pid", b"tid"} & set(proxy.uploads[0].batches[0].label_names)
    assert sum(batch.readings[0].filtered for up in proxy.uploads for batch in up.batches)


def test_a_filter_that_matches_nothing_gets_a_note(collector, start_agent, spawn, pools):
    need("whole_host")
    spawn(pools, 20_000, "http-1", "gc")
    for host, include in [("mistaken", "cgroup=/../app.service"), ("right", "thread=http")]:
        start_agent(collector.url, "--host", host, "--include", include, "-F199", "--flush=1s")

    def notes():
        reply = collector.get("/v1/audit")
        findings = reply.json()["findings"] if reply.status == 200 else []
        return [(f["severity"], f["hosts"]) for f in findings if f["code"] == "filter_unmatched"]

    wait_for(lambda: len(collector.json("/v1/hosts")["hosts"]) == 2, "both agents")
    wait_for(lambda: notes() == [("note", ["mistaken"])], "the note", every=0.3)


@pytest.mark.parametrize(
    ("include", "said"),
    [("servicename=a", "the nearest is service_name"), ("pid=1", "captures on demand")],
)
def test_an_include_on_a_label_that_samples_lack_is_refused(tmp_path, include, said):
    assert said in tally("run", "--state", tmp_path, "--include", include, status=2).stderr
