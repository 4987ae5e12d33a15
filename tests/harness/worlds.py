"""Known data for the dashboard's scenarios. Each function fills a collector from `start` on."""

import itertools
import random
import time

from harness import pushes, wait_for
from harness.batches import PERIOD, Batch, identifier, pb

MINUTE_NS = 60 * 10**9
IN_SLOTS = pb.FLAG_OPENED | pb.FLAG_SLOTS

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
    # Half of the hosts have the older top-down events.
    older = {"total-slots": 100, "slots-retired": 55}
    parts = {"retiring": 40, "bad-spec": 10, "fe-bound": 20, "be-bound": 30}
    for event, percent in (older if number % 2 else parts).items():
        batch.reading(f"topdown-{event}", group=3, count=percent * 10**9, flags=IN_SLOTS)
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


def incident(collector, start):
    """Twenty minutes. In minute 10 the service gets a new version, and in 15 someone is paged."""
    for minute in range(20):
        batch = Batch("web-1", start + 60 * minute, 60, window=minute + 1, last=minute == 19)
        version = "1.5" if minute >= 10 else "1.4"
        batch.add("main;serve", 3000, service_name="checkout", service_version=version)
        collector.upload(batch.reading("page-faults", count=600))
    collector.post("/v1/annotations", {"text": "<b>paged</b>", "time": start + 930}).ok()


# Hundredths of a core on each host.
CHECKOUT = {
    "main;serve;parse": 10,
    "main;serve;render": 20,
    "main;serve;compress": 16,
    "main;serve;old_name": 8,
    "main;log": 14,
    "main;collect": 12,
    "main;send": 11,
    "main;poll": 9,
}


def releases(collector, start):
    """
    Ten hosts for 40 minutes. At 20 `checkout` gets a version in which parse costs double, compress
    half, and old_name is renamed; and deep in `search`, rank grows with no release. Throughout,
    `cache` has a version 2 on two hosts, where everything costs 2.4 times as much.
    """
    release = {"main;serve;parse": 20, "main;serve;compress": 8}
    for number in range(10):
        batches = []
        for minute in range(40):
            late, canary = minute >= 20, number < 2
            checkout = CHECKOUT | release if late else dict(CHECKOUT)
            if late:
                checkout["main;serve;new_name"] = checkout.pop("main;serve;old_name")
            loads = [
                ("checkout", "<b>1.5" if late else "1.4", checkout, 1),
                ("search", "7", CHECKOUT | {"main;a;b;c;d;e;rank": 10 if late else 5}, 1),
                ("cache", "2" if canary else "1", CHECKOUT, 2.4 if canary else 1),
            ]
            fields = {"window": minute + 1, "last": minute == 39}
            batch = Batch(f"app-{number}", start + 60 * minute, 60, **fields)
            for name, version, stacks, factor in loads:
                for stack, load in stacks.items():
                    samples = round(60 * load * factor)
                    batch.add(stack, samples, comm=name, service_name=name, service_version=version)
            batches.append(batch)
        collector.upload(*batches)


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


def _long_names():
    scope = "std::__detail::_Hashtable<std::basic_string<char, std::char_traits<char>>"
    for key, value in itertools.product(("Order", "Invoice"), ("Price", "Stock")):
        yield f"{scope}, shop::{key}, std::allocator<std::pair<int, shop::{value}>>>::_M_insert"


def odd(collector, start):
    """A capture for each thing that is easily drawn wrong."""
    names = Batch(start=start, capture="names", last=True)
    for count, name in enumerate(_long_names(), 100):
        names.add(["main", name], count)
    lines = Batch(start=start, capture="lines", last=True)
    for line in (1041, 1187):
        lines.add([f"shop::Basket::recompute_every_discount src/basket/discounts.cc:{line}"], line)
    recursive = Batch(start=start, capture="recursive", last=True)
    for stack, count in {
        "walk;visit;walk;leaf": 500,
        "walk;visit;walk": 200,
        "walk;visit": 300,
    }.items():
        recursive.add(f"main;{stack}", count)
    python = Batch(start=start, capture="python", last=True).add("main;eval;py.save;deflate", 900)
    collector.upload(names, lines, recursive, python)

    began = int(time.time()) - 60
    young = (
        Batch(start=began + 2 * n, seconds=2, capture="young", window=n + 1) for n in range(30)
    )
    collector.upload(*(batch.add("work", 200) for batch in young))

    # Always one core busy, but for minute 6. Nine tenths of minute 3 are dropped.
    for minute in range(10):
        batch = Batch("a", start + 60 * minute, 60, "dropping", window=minute + 1, last=minute == 9)
        batch.add("work", 600 if minute in (3, 6) else 6000)
        if minute == 3:
            batch.reading(dropped=5400, dropped_weight=5400 * PERIOD)
        collector.upload(batch)

    # Twelve hosts that fault steadily and lose samples, and a quiet one with a spike in minute 7.
    for minute in range(20):
        fields = {"window": minute + 1, "last": minute == 19}
        batches = [Batch(f"busy-{n}", start + 60 * minute, 60, "many", **fields) for n in range(12)]
        for batch in batches:
            batch.add("work", 900).reading(lost=100, lost_weight=100 * PERIOD)
            batch.add("steady", 600, 60_000, "page-faults")
        spiky = Batch("spiky", start + 60 * minute, 60, "many", **fields).add("work", 900)
        spiky.add("remap", 600, 240_000 if minute == 7 else 600, "page-faults")
        collector.upload(spiky, *batches)


def _report(collector, capture, state, **more):
    steps = [{"id": capture["id"], "state": state} | more]
    body = {"agent": identifier("web-0").hex(), "host": "web-0", "captures": steps}
    collector.post("/v1/commands", body).ok()


def mixed(collector, start):
    """Twelve live hosts, of which eight are role=web, a silent and a stopped one; 52 captures."""

    def alive(host, **fields):
        return Batch(host, time.time() - 600, 600, **fields)

    def launch(name, **request):
        asked = {"name": name, "match": "host=web-0", "duration": "10m"} | request
        return collector.post("/v1/captures", asked).ok().json()

    web = {"role": "web"}
    collector.upload(
        *(alive(f"web-{n}", labels=web).add("serve", 500) for n in range(8)),
        alive("lossy-a").add("serve", 900).reading(lost=100, lost_weight=100 * PERIOD),
        alive("lossy-b").add("serve", 600).reading(lost=400, lost_weight=400 * PERIOD),
        alive("unprivileged").add("user_work", 500, event="cpu-clock:u"),
        alive("batch", capture="nightly").add("nightly_work", 500, event="page-faults"),
        Batch("mute", time.time() - 300, labels=web).add("serve", 500),
        Batch("gone", start - 7200, last=True).add("last_work", 500),
    )
    for number in range(50):
        collector.request("DELETE", f"/v1/captures/{launch(f'old-{number}')['id']}").ok()
    no_pmu, crashed = launch("no-pmu", events="cycles,cpu-clock"), launch("crashed")
    collector.upload(
        Batch("web-0", time.time(), capture="no-pmu", last=True)
        .reading("cycles", flags=0, problem=b"no PMU")
        .add("clocked", 500),
        Batch("web-0", time.time(), capture="crashed", last=True).add("before_crash", 500),
    )
    _report(collector, no_pmu, "done", event="cycles")
    _report(collector, crashed, "failed", reason="the agent restarted")


def rolled_up(collector, start):
    """More stacks than a rollup keeps. `rare` has a tenth of the samples, all in light ones."""
    batch = Batch("host-1", start).add("main;common", 270_000)
    for n in range(10_000):
        batch.add(f"main;a{n // 100};b{n % 100};rare", 1 + 4 * (n % 2))
    collector.upload(batch)
    query = {"from_": start, "to": start + 60}
    wait_for(lambda: collector.json("/v1/profile", **query)["tree_error"], "a rollup", every=0.5)


def pushed(collector, start):
    """Two pods' SDKs for ten minutes. One holds 3 MiB, and the other 1 MiB."""
    for pod, mib in [("shop-a", 3), ("shop-b", 1)]:
        times = [{"start": start + 15 * turn + mib, "seconds": 15} for turn in range(40)]
        heap = [pushes.Profile("inuse_space/bytes", **window) for window in times]
        locks = [pushes.Profile("delay/nanoseconds", **window) for window in times]
        labels = {"service_name": "shop", "pod": pod}
        pushes.push(
            collector,
            (labels, [profile.add(["main", f"cache_{mib}"], mib << 20) for profile in heap]),
            (labels, [profile.add(["main", "unlock"], 10**9) for profile in locks]),
        ).ok()


def locked(collector, start):
    collector.upload(Batch().add("main;secret_work", 500))


def services(collector, start):
    """On each of two hosts, `checkout` is held back by its quota, and `search` is merely busy."""
    second, sent = 10**9, []
    accounts = {
        # Seconds a second of CPU, throttling and CPU pressure; then MiB.
        "checkout": (0.25, 0.75, 0.1, 100),
        "search": (3, 0, 0, 1024),
        "": (0.1, 0, 0.9, 10),
    }
    for host in ("a", "b"):
        for window in range(24):
            batch = Batch(host, start + 10 * window, window=window + 1, last=window == 23)
            batch.add("main;pay", 250, service_name="checkout")
            for name, (*times, mib) in accounts.items():
                for event, rate in zip(["cpu", "throttled", "cpu-pressure"], times, strict=True):
                    batch.count(f"cgroup-{event}", round(rate * 10 * second), service_name=name)
                batch.count("cgroup-io-pressure", 0, service_name=name)
                batch.count("cgroup-memory", mib << 20, service_name=name)
            batch.reading("cgroup-memory", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)
            batch.count("cycles", 2000, service_name="checkout")
            sent.append(batch.count("instructions", 1000, service_name="checkout"))
    main, deflate = ("", "app", 16, 16, "main"), ("", "libz.so.1", 16, 16, "deflate")
    libraries = Batch("a", start, capture="libraries", last=True)
    for name, own, zipping in [("web", 200, 400), ("db", 200, 100), ("cache", 100, 0)]:
        libraries.add([main], own, comm=name, service_name=name)
        if zipping:
            libraries.add([main, deflate], zipping, comm=name, service_name=name)
    sent.append(libraries)
    waits = Batch("a", start, capture="waits", last=True)
    waits.add("main;idle_in_pool", 900, 90 * second, "wall-clock", thread_idle="true")
    waits.add("main;wait_for_lock", 100, 10 * second, "wall-clock", thread_idle="false")
    collector.upload(*sent, waits.reading("wall-clock", weight_unit=b"nanoseconds"))
