"""Known data for the dashboard's scenarios. Each function fills a collector from `start` on."""

import itertools
import random
import time

from harness.batches import PERIOD, Batch, pb

MINUTE_NS = 60 * 10**9

# Percent of a calm minute's samples.
SHOP = {
    "api;main;serve;parse": 10,
    "api;main;serve;parse;memcpy": 12,
    "api;main;serve;parse;regex_compile": 5,
    "api;main;serve;render": 10,
    "api;main;serve;render;escape_html": 12,
    "api;main;serve;render;memcpy": 8,
    "api;main;serve;send;tcp_sendmsg": 23,
    "postgres;main;scan": 15,
    "postgres;main;scan;memcpy": 5,
}
HOSTILE = [
    b"<b id=x>bold</b>",
    b'"it\'s",a\\b',
    b"semi;colon",
    b"two\nlines",
    b"\x1b[31mred",
    b"=1+1",
    b"bad\xff",
    "\u202etxt.exe".encode(),
]


def _shop_minute(start, number, minute):
    state = pb.HostState(
        cpus=8,
        busy_ns=8 * MINUTE_NS * number // 10,
        agent_cpu_ns=MINUTE_NS // 1000,
        agent_rss_bytes=20 << 20,
    )
    batch = Batch(
        f"web-{number}",
        start + 60 * minute,
        seconds=60,
        window=minute + 1,
        last=minute == 39,
        labels={"zone": "a" if number <= 3 else "b"},
        state=state,
    )
    for line, percent in SHOP.items():
        comm, stack = line.split(";", 1)
        slower = minute >= 20 and stack.endswith("regex_compile")
        # Noise that cancels over each pair of minutes.
        noise = random.Random(f"{number} {minute // 2} {line}").randrange(9) * (-1) ** minute
        batch.add(stack, 20 * percent + 91 * slower + noise, comm=comm)
    if number == 5:
        batch.reading(lost=500, lost_weight=500 * PERIOD)

    spike = number == 2 and minute in (34, 35)
    if spike:
        batch.add("main;serve;rehash", 3000, comm="api")
    batch.reading("page-faults", count=60 * (90_000 if spike else 400 + number))
    turns = 2 if minute in (7, 8) else 1
    hardware = {"cycles": 120 * 10**9, "instructions": 180 * 10**9, "cache-misses": 9 * 10**8}
    for event, count in hardware.items():
        ran = {"count": count // turns, "estimate": count, "running_ns": MINUTE_NS // turns}
        batch.reading(event, group=2, **ran)
    return batch.reading("branch-misses", flags=0, enabled_ns=0, running_ns=0, problem=b"no PMU")


def shop(collector, start):
    """
    Six hosts for 40 minutes. Minute 4 never arrives, and minutes 7 and 8 are multiplexed. From 20
    on regex_compile is slower. In 34 and 35 web-2 rehashes, and web-5 always loses a fifth.
    Two more captures each sample a group.
    """
    for number in range(1, 7):
        collector.upload(*(_shop_minute(start, number, m) for m in range(40) if m != 4))
    grouped = Batch("web-1", start, capture="grouped", last=True)
    for event, stalled, busy in (("cycles", 600, 400), ("instructions", 150, 1200)):
        grouped.reading(event, group=0)
        grouped.add("main;stalled", 100, stalled * 10**6, event)
        grouped.add("main;busy", 100, busy * 10**6, event)
    timed = Batch("web-1", start, capture="timed", last=True)
    for event, weight in (("cpu-clock", 2 * 10**9), ("page-faults", 600)):
        timed.reading(event, group=0)
        timed.add("main;touch", 200, weight, event)
    collector.upload(grouped, timed)


def hostile(collector, start):
    """Each name is a host, a label's value, a process and a function, for two minutes."""
    for name, minute in itertools.product(HOSTILE, range(2)):
        batch = Batch(name, start + 60 * minute, 60, window=minute + 1, labels={"note": name})
        batch.add(["main", name], 1000 + 10 * minute * len(name), comm=name)
        if name == HOSTILE[0]:
            batch.reading(lost=900, lost_weight=900 * PERIOD)
        collector.upload(batch.reading(HOSTILE[0], count=60))
    # A fleet capture draws only hosts with a recent window.
    collector.upload(*(Batch(name, time.time() - 300, 300, "recent").reading() for name in HOSTILE))
    collector.post("/v1/captures", {"match": 'host!="<b id=x>"', "duration": "10m"}).ok()


def large(collector, start):
    """10,000 hosts; a capture of 111,111 nodes; and one whose total is 2**65."""
    for first in range(0, 10_000, 500):
        hosts = range(first, first + 500)
        collector.upload(*(Batch(f"node-{n}").add("main;work", 1 + n % 90) for n in hosts))
    stacks = itertools.product(*([f"{level}{n}" for n in range(10)] for level in "abcde"))
    folded = "".join(f"job;{';'.join(stack)} 1\n" for stack in stacks)
    collector.post("/v1/import", folded, format="folded", host="wide-host", capture="wide").ok()
    for number in range(8):
        batch = Batch(f"node-{number}", capture="vast")
        collector.upload(batch.add("most", 3, 3 << 60).add("rest", 1, 1 << 60))


def locked(collector, start):
    collector.upload(Batch().add("main;secret_work", 500))
