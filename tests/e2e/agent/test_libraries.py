"""What each library costs a real nginx, as Tally and perf measure it at the same time."""

import http.client
import json
import math
import random
import re
import ssl
import subprocess
from collections import Counter

import pytest
from harness import AGENT
from harness.answers import minutes_ago
from harness.certificates import make_certificate
from harness.commands import tally
from harness.marks import needs_command, needs_root
from harness.nginx import free_address, start_nginx

FILES = ["libz", "libcrypto", "libc", "[kernel]"]
SECONDS = 15
# Four comparisons at this many standard errors fail by chance once in 30,000 runs.
ERRORS = 4.5


def family(file):
    return "[kernel]" if file.startswith("[kernel") else file.split(".so")[0]


def serve_text(spawn, folder):
    rng, address = random.Random(1), free_address()
    words = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(500)]
    (folder / "page.html").write_text(" ".join(rng.choices(words, k=3000)))
    make_certificate(folder / "cert", folder / "key")
    block = (
        f"gzip on; server {{ listen {address} ssl; root {folder};"
        f"ssl_certificate {folder}/cert; ssl_certificate_key {folder}/key; }}"
    )
    return start_nginx(spawn, folder, block), address


def fetch(address, context):
    connection = http.client.HTTPSConnection(address, context=context, timeout=60)
    connection.request("GET", "/page.html", headers={"Accept-Encoding": "gzip"})
    reply = connection.getresponse()
    assert reply.headers["Content-Encoding"] == "gzip" and reply.read()
    connection.close()


def perf_samples(path):
    words = ["perf", "report", "-i", path, "--stdio", "--sort", "dso", "-F", "sample,dso"]
    rows = re.findall(r"^ +(\d+) +(\S+)", subprocess.check_output(words, text=True), re.M)
    return sum((Counter({family(file): int(count)}) for count, file in rows), Counter())


def tally_samples(answer):
    rows = (Counter({family(row["name"]): row["self"]}) for row in answer["functions"])
    return sum(rows, Counter())


@needs_root
@needs_command("perf")
@pytest.mark.long
def test_the_shares_of_libraries_are_those_of_perf(spawn, collector, tmp_path):
    nginx, address = serve_text(spawn, tmp_path)
    context = ssl.create_default_context(cafile=tmp_path / "cert")
    both = ["-e", "cpu-clock", "-p", nginx.pid]
    wait = ["--", "sleep", SECONDS]
    # The frequencies differ, so that neither's samples fall into the other's interrupts.
    recorders = [
        spawn(AGENT, "record", *both, "-F", 997, "-o", tmp_path / "run.tally", *wait),
        spawn(
            "unshare",
            "--mount",
            "perf",
            "record",
            "-N",
            *both,
            "-F",
            1201,
            "-o",
            tmp_path / "perf.data",
            *wait,
        ),
    ]
    while any(recorder.poll() is None for recorder in recorders):
        fetch(address, context)
    assert [recorder.returncode for recorder in recorders] == [0, 0]

    def report(name):
        flags = ["--group=file", "--value=samples", "--format=json"]
        return tally_samples(json.loads(tally("report", tmp_path / name, *flags).stdout))

    ours, theirs = report("run.tally"), perf_samples(tmp_path / "perf.data")
    n, m = ours.total(), theirs.total()
    for file in FILES:
        pooled = (ours[file] + theirs[file]) / (n + m)
        error = math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m))
        print(f"{file}: {ours[file] / n:.2%} of {n}, perf {theirs[file] / m:.2%} of {m}")
        assert ours[file] and abs(ours[file] / n - theirs[file] / m) < ERRORS * error, file

    # Of the very same samples there is no sampling error.
    replayed = report("perf.data")
    assert [replayed[file] for file in FILES] == [theirs[file] for file in FILES]
    collector.post("/v1/batches", (tmp_path / "run.tally").read_bytes()).ok()
    (capture,) = {entry["capture"] for entry in collector.json("/v1/labels")["available"]}
    query = {"capture": capture, "from_": minutes_ago(10), "group": "file", "value": "samples"}
    assert tally_samples(collector.json("/v1/profile", **query)) == ours
