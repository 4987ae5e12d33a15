"""An input that is small as sent, and huge once spelled out, is refused or served under a cap."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import SANITIZED, expanding
from harness.batches import Batch

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer changes what memory is used")

MIB = 1 << 20
QUERY_MIB = 8
QUERIES = [
    "profile?max_nodes=1000000&limit=100000",
    "profile?format=svg&max_nodes=1000000",
    "profile?format=folded",
    "profile?format=pprof",
    "profile?format=top&limit=100000",
    "profile?view=inverted",
    "profile?detail=lines",
    "function?function=f",
    "diff?limit=100000",
    "diff?limit=100000&format=top",
    "timeline?function=f&by=comm&limit=100000",
    "labels?label=comm&limit=100000",
    "counters?event=cycles&by=comm&limit=100000&step=10s",
    "counters?event=cycles&by=comm&limit=100000&step=10s&format=csv",
]


def at_sizes(*rows):
    """Each row as it is, and at ten times its size as a long test."""
    return [
        pytest.param(make, count * factor, *rest, marks=marks, id=f"{make.__name__}-{factor}")
        for make, count, *rest in rows
        for factor, marks in [(1, []), (10, [pytest.mark.long])]
    ]


def peak_mib(collector):
    status = Path(f"/proc/{collector.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@contextmanager
def within(collector, mib, cpu_s, what=""):
    """Holds the collector's added memory and its CPU time, which a loaded machine leaves alone."""
    proc = Path(f"/proc/{collector.process.pid}")

    def used():
        ticks = sum(map(int, (proc / "stat").read_text().split()[13:15]))
        return peak_mib(collector), ticks / os.sysconf("SC_CLK_TCK")

    (proc / "clear_refs").write_text("5")
    before = used()
    yield
    added_mib, added_s = (now - then for now, then in zip(used(), before, strict=True))
    print(f"{what}: {added_mib:.0f} MiB, {added_s:.2f} s")
    assert added_mib < mib and added_s < cpu_s, what


@pytest.mark.parametrize(
    "make, count",
    at_sizes(
        (expanding.shared_name, 300),
        (expanding.unprintable_names, 400),
        (expanding.mangled_names, 20_000),
        (expanding.endless_names, 10),
        (expanding.deep_stacks, 15_000),
        (expanding.quoted_stacks, 10),
        (expanding.many_processes, 2000),
        (expanding.long_labels, 400),
        (expanding.counted_labels, 100),
    ),
)
def test_no_answer_outgrows_the_memory_of_a_query(start_collector, make, count):
    collector = start_collector("--query-memory", f"{QUERY_MIB}M")
    idle_mib = peak_mib(collector)
    assert collector.post("/v1/batches", make(count)).ok().json()["stored"] == 1
    batch_mib = peak_mib(collector) - idle_mib
    collector.upload(Batch("calm", capture="other").add("main", 3))
    collector.stop()
    collector.start()  # without the memory that the upload has freed
    for query in QUERIES:
        # Lines come from raw batches, which are unpacked one at a time as they were for ingest.
        with within(collector, 6 * QUERY_MIB + ("lines" in query) * batch_mib, 20, query):
            reply = collector.request("GET", f"/v1/{query}")
        assert reply.status == 200 or "--query-memory" in reply.error(422), query
    assert collector.json("/v1/profile", capture="other")["samples"] == 3


@pytest.mark.parametrize(
    "make, count, query",
    [
        (expanding.repeated_samples, 900_000, "detail=lines"),
        (expanding.mangled_names, 200_000, "format=top"),
        (expanding.deep_stacks, 400_000, "format=pprof"),
        (expanding.deep_stacks, 400_000, "function=leaf1&view=callers"),
    ],
)
@pytest.mark.long
def test_no_answer_outlasts_the_deadline(start_collector, make, count, query):
    collector = start_collector("--query-timeout", "1s")
    assert collector.post("/v1/batches", make(count)).ok().json()["stored"] == 1
    with within(collector, 1024, 2):
        assert collector.request("GET", f"/v1/profile?{query}").status in (200, 504)


@pytest.mark.parametrize("count", [130_000, pytest.param(1_300_000, marks=pytest.mark.long)])
def test_functions_that_share_a_long_name_are_refused_quickly(collector, count):
    upload = expanding.shared_name(count)
    with within(collector, 16 + 240 * count / MIB, 10):
        assert "own copy" in collector.post("/v1/batches", upload).error(413)
    assert not collector.json("/v1/hosts")["hosts"]


@pytest.mark.parametrize("count", [1_100_000, pytest.param(6_000_000, marks=pytest.mark.long)])
def test_a_batch_of_endless_rows_is_rejected(collector, count):
    upload = expanding.repeated_samples(count)
    with within(collector, 512, 10):
        (receipt,) = collector.post("/v1/batches", upload).ok().json()["batches"]
    assert receipt["outcome"] == "rejected" and "rows of samples" in receipt["reason"]


@pytest.mark.slow
def test_tiny_uploads_that_unpack_to_much_take_turns(collector):
    """Each takes 100 MiB to store, and there is a worker for each."""
    uploads = [expanding.repeated_samples(600_000) for _ in range(12)]
    with within(collector, 800, 60), ThreadPoolExecutor(len(uploads)) as pool:
        replies = list(pool.map(lambda upload: collector.post("/v1/batches", upload), uploads))
    assert {200} <= {reply.status for reply in replies} <= {200, 429}


@pytest.mark.parametrize(
    "make, count, words",
    [
        (expanding.folded_blanks, 10_000, "once decompressed"),
        (expanding.pprof_long_names, 100_000, "spelled out"),
        *(
            pytest.param(*row, marks=pytest.mark.long)
            for row in [
                (expanding.folded_lines, 60_000, "batches"),
                (expanding.pprof_distinct, 100_000, "batches"),
                (expanding.pprof_inlined, 6_000_000, "spelled out"),
                (expanding.pprof_labels, 600_000, "spelled out"),
            ]
        ),
    ],
)
def test_an_import_that_expands_too_far_is_refused(collector, make, count, words):
    file, kind = make(count), make.__name__.split("_")[0]
    with within(collector, 400, 60, make.__name__):
        assert words in collector.post("/v1/import", file, format=kind).error(413)
    assert not collector.json("/v1/hosts")["hosts"]
