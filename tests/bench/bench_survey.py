"""
The share of whole stacks on stock programs of many kinds, for `tally-agent record` and for perf.

Both record one run at once, and perf has its largest copy of the stack. A stack of Tally's is whole
if it ends at a root. One of perf's is whole if it reaches any of the three outermost frames of such
a stack, since perf often stops just short of the entry point. Servers have a network of their own.
"""

import functools
import os
import re
import struct
import subprocess
from collections import Counter

import load
from harness import AGENT, conda, stacks

OUTER_FRAMES = 3
FILES = {
    "nginx.conf": """daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
        http { access_log off; gzip on; gzip_types *; server { listen 80; root .; } }""",
    "haproxy.cfg": """defaults\n mode http\n timeout client 9s\nfrontend it\n bind :80
        http-request return status 200 content-type text/plain string hello\n""",
    "prometheus.yml": "",
    "page.html": """<script>for (const end = Date.now() + 3000; Date.now() < end; ) {
        document.documentElement.innerHTML = '<p>some <b>text</b></p>'.repeat(999);
        document.documentElement.offsetHeight; }</script>""",
    "query.sql": """with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
        select count(*) from (select i % 999, sum(i) from n group by 1 order by 2) as sums;""",
}
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
POSTGRES = f"PATH=$(echo /usr/lib/postgresql/*/bin):$PATH {AS_NOBODY}"
VIDEO = "timeout $((3 * T)) ffmpeg -nostdin -v 0 -f lavfi -i testsrc2=s=640x360"


def repeated(command):
    return f"timeout $T sh -c 'while :; do {command}; done'"


def served(server, client="wrk -t1 -c8 -d$T http://127.0.0.1/small.txt"):
    return f"{server} & sleep 1.5; {client}; kill $!; wait"


# The kind, the name of the executable, and a script that keeps it busy for $T seconds.
PROGRAMS = [
    ("database", "sqlite3", repeated("sqlite3 <query.sql")),
    (
        "database",
        "postgres",
        f"{POSTGRES} initdb -U u pg; "
        + served(
            f"{POSTGRES} postgres -D pg -k ''",
            repeated("psql -h localhost -U u postgres <query.sql"),
        ),
    ),
    (
        "database",
        "redis-check-rdb",
        served("redis-server --save ''", "timeout $T redis-benchmark -l -P 16"),
    ),
    ("database, C++", "db_bench", "db_bench --db=db --benchmarks=fillrandom --duration=$T"),
    (
        "cache",
        "memcached",
        served(
            "memcached -u nobody",
            "timeout $T bash -c 'exec 3<>/dev/tcp/127.0.0.1/11211; cat <&3 & yes get key >&3'",
        ),
    ),
    (
        "web server",
        "nginx",
        served(
            "nginx -p . -c nginx.conf",
            "wrk -t1 -d$T -H 'Accept-Encoding: gzip' http://127.0.0.1/small.txt",
        ),
    ),
    ("proxy", "haproxy", served("haproxy -db -f haproxy.cfg")),
    ("Go service", "caddy", served("caddy file-server")),
    (
        "Go service",
        "prometheus",
        served(
            "prometheus --config.file prometheus.yml --web.listen-address :80",
            "wrk -t1 -d$T http://127.0.0.1/metrics",
        ),
    ),
    (
        "Rust service",
        "meilisearch",
        served(
            "$MEILISEARCH --no-analytics --http-addr 127.0.0.1:80",
            "wrk -t1 -d$T http://127.0.0.1/stats",
        ),
    ),
    ("Rust", "rg", repeated('rg -c "\\w+e\\w+ \\w+t\\b" load.txt')),
    ("codec", "x264", f"{VIDEO} -f yuv4mpegpipe - | x264 --quiet --demuxer y4m -o /dev/null -"),
    ("codec", "ffmpeg", f"{VIDEO} -c:v mpeg4 -f null -"),
    ("codec", "zstd", repeated("zstd -15 <load.txt")),
    (
        "crypto",
        "openssl",
        "openssl speed -seconds 1 -bytes 8192 sha512 sha256 aes-128-cbc rsa2048 ecdhx25519",
    ),
    ("compiler, C++", "cc1plus", repeated("g++ -O2 -S load.cc")),
    (
        "browser",
        "chromium",
        "timeout 60 chromium --headless --no-sandbox --user-data-dir=profile --dump-dom page.html",
    ),
]


@functools.cache
def code_shift(path):
    """From an offset in the file, as perf gives, to an address, as Tally gives."""
    if not os.path.isfile(path):
        return 0
    with open(path, "rb") as file:
        head = file.read(4096)
    if not head.startswith(b"\x7fELF"):
        return 0
    [table], [count] = struct.unpack_from("<Q", head, 32), struct.unpack_from("<H", head, 56)
    segments = [struct.unpack_from("<IIQQ", head, table + 56 * index) for index in range(count)]
    return next(
        address - offset for kind, flags, offset, address in segments if kind == flags & 1 == 1
    )


def perf_roots(data, pids):
    """The outermost user frame of each sample of those processes, as (file name, address)."""
    script = ["perf", "script", "--no-inline", "--max-stack=1024", "-F", "pid,ip,dso", "-i", data]
    text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    for sample in text.strip().split("\n\n"):
        frames = [(int(at, 16), path) for at, path in re.findall(r"(\w+) \((.*)\)", sample)]
        frames = [(at, path) for at, path in frames if at < 2**63]
        if frames and sample.split()[0] in pids:
            at, path = frames[-1]
            yield os.path.basename(path), at + code_shift(path)


def measure(folder, exe, script, environment):
    data, recording = folder / "perf.data", folder / "run.tally"
    perf = ["perf", "record", "-qN", "-m", "32M", "-e", "cpu-clock", "-F", "199", "-o", data]
    network = ["unshare", "--net", "sh", "-c", f"ip link set lo up; {script}; true"]
    subprocess.run(
        [
            AGENT,
            "record",
            "-F",
            "199",
            "-o",
            recording,
            "--",
            *perf,
            "--call-graph=dwarf,65528",
            *network,
        ],
        check=True,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=300,
    )
    ours = [s for s in stacks.read(recording.read_bytes()) if s.labels.get("exe") == exe]
    endings = Counter()
    for stack in ours:
        endings[stack.ending] += stack.count * (stack.ending != "no_user_stack")
    outer = {
        (frame.file, frame.start + frame.offset)
        for stack in ours
        if stack.ending == "root"
        for frame in stack.user[:OUTER_FRAMES]
    }
    roots = list(perf_roots(data, {stack.labels["pid"] for stack in ours}))
    data.unlink()
    return endings, 100 * sum(root in outer for root in roots) / len(roots)


def run(bench):
    folder = bench.scratch
    folder.chmod(0o777)
    load.command(folder, rounds=0)
    for name, text in (FILES | {"small.txt": load.CXX * 20}).items():
        (folder / name).write_text(text)
    environment = {
        "T": str(round(4 * bench.scale)),
        "HOME": str(folder),
        "MEILISEARCH": str(conda.install("meilisearch", "meilisearch") / "bin" / "meilisearch"),
    }
    for kind, exe, script in PROGRAMS:
        endings, theirs = measure(folder, exe, script, environment)
        n_stacks, whole = endings.total(), endings.pop("root", 0)
        causes = [f"{100 * n / n_stacks:.1f}% {why}" for why, n in endings.most_common() if n]
        name = "redis-server" if exe == "redis-check-rdb" else exe  # Debian's is a link to that
        note = ", ".join([f"{n_stacks:,} stacks", *causes])
        bench.row(
            f"Whole stacks of {name}, {kind}",
            "%",
            100 * whole / n_stacks,
            theirs,
            "perf",
            note,
            at_least=99,
        )
