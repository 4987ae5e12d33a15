"""Profiles, functions and timelines, held against a plain model of what was stored."""

import csv
import gzip
import io
import random
import re
from collections import Counter
from dataclasses import dataclass

import pytest
import tally_pb2 as pb
from harness.answers import (
    json_stacks,
    minutes_ago,
    pprof_stacks,
    read_pprof,
    store,
    svg_boxes,
    top_rows,
    windows,
)
from harness.batches import PERIOD, Batch
from harness.workloads import read_folded

START = minutes_ago(30)
RANGE = {"from_": START, "to": START + 300}
MARKERS = {
    pb.ENDING_ROOT: (),
    pb.ENDING_MISSING: ("[no stack]",),
    pb.ENDING_DEPTH: ("[truncated]",),
}
FUNCTIONS = ["main", "parse", "walk", "read", "zip"]


@dataclass
class Row:
    time: int
    labels: dict
    frames: tuple
    samples: int
    weight: int


def random_fleet(rng):
    """Batches, and the same samples and losses as rows."""
    batches, rows = [], []
    for number in range(4):
        own = {"host": f"web-{number}", "zone": "ab"[number % 2]}
        for index, batch in enumerate(
            windows(own["host"], START, 30, labels={"zone": own["zone"]})
        ):
            time = START + 10 * index
            for _ in range(rng.randint(1, 6)):
                frames = rng.choices(FUNCTIONS, k=rng.randint(1, 5))
                comm, cpu, ending = (
                    rng.choice(["xz", "py"]),
                    rng.randrange(2),
                    rng.choice(list(MARKERS)),
                )
                count, weight = rng.randint(1, 9), rng.randint(10, 10**9)
                batch.add(frames, count, weight, comm=comm, cpu=cpu, ending=ending)
                labels = own | {"comm": comm, "cpu": str(cpu)}
                rows.append(Row(time, labels, (comm, *MARKERS[ending], *frames), count, weight))
            if rng.random() < 0.2:
                batch.reading(lost=3, lost_weight=3 * PERIOD)
                rows.append(Row(time, own, ("[lost]",), 3, 3 * PERIOD))
            batches.append(batch)
    return batches, rows


def random_terms(rng):
    choices = {"host": ["web-1", "web-[02]"], "zone": ["a"], "comm": ["xz", "p."], "cpu": ["1"]}
    names = rng.sample(sorted(choices), rng.randint(0, 2))
    return [(name, rng.choice(["=~", "!~"]), rng.choice(choices[name])) for name in names]


def matches(row, terms):
    return all(
        bool(re.fullmatch(value, row.labels.get(name, ""))) == (op == "=~")
        for name, op, value in terms
    )


def check_formats(collector, query, expected):
    total = sum(expected.values())
    answer = collector.json("/v1/profile", **query)
    assert json_stacks(answer) == expected
    assert read_folded(collector.get("/v1/profile", format="folded", **query).text) == expected
    pprof = read_pprof(collector.get("/v1/profile", format="pprof", **query).body)
    assert pprof_stacks(pprof, query["value"] == "weight") == expected
    boxes = svg_boxes(collector.get("/v1/profile", format="svg", max_nodes=20, **query).body)
    assert (boxes[0][1] if boxes else 0) == total
    top = top_rows(collector.get("/v1/profile", format="top", limit=3, **query).text)
    rounding = 0.005 if answer["unit"] == "nanoseconds" else 0
    assert sum(own for own, _ in top.values()) == pytest.approx(total, rel=rounding)
    for row in answer["functions"]:
        assert row["self"] == sum(v for s, v in expected.items() if s[-1] == row["name"])
        assert row["total"] == sum(v for s, v in expected.items() if row["name"] in s)
    for variation in ({"max_nodes": 7}, {"view": "inverted"}, {"detail": "lines"}):
        varied = json_stacks(collector.json("/v1/profile", **query, **variation))
        assert sum(varied.values()) == total
    return answer


def check_function(collector, query, rows, function):
    def weigh(rows):
        return sum(getattr(row, query["value"]) for row in rows)

    holding = [row for row in rows if function in row.frames]
    own = weigh(row for row in holding if row.frames[-1] == function)
    answer = collector.json("/v1/function", function=function, **query)
    assert sum(caller["total"] for caller in answer["callers"]) == weigh(holding)
    assert sum(callee["total"] for callee in answer["callees"]) == weigh(holding) - own
    for label in ("host", "comm"):
        timeline = collector.json("/v1/timeline", function=function, by=label, step="1m", **query)
        assert timeline["total"] == weigh(rows) == sum(s["total"] for s in timeline["series"])
        assert sum(series["function_self"] for series in timeline["series"]) == own
        for series in timeline["series"]:
            wanted = series["labels"][label]
            mine = [row for row in holding if row.labels.get(label, "[lost]") == wanted]
            assert [value or 0 for value in series["function_totals"]] == [
                weigh(row for row in mine if time <= row.time < time + 60)
                for time in timeline["times"]
            ]


def test_totals_agree_across_formats_filters_and_splits(collector):
    rng = random.Random(1)
    batches, rows = random_fleet(rng)
    store(collector, batches)
    for _ in range(25):
        low, middle, high = (START + n for n in sorted(rng.sample(range(-20, 320), 3)))
        terms, value = random_terms(rng), rng.choice(["weight", "samples"])
        query = {"from_": low, "to": high, "match": ",".join(map("".join, terms)), "value": value}
        in_range = [row for row in rows if low <= row.time < high]
        selected = [row for row in in_range if matches(row, terms)]
        expected = Counter()
        for row in selected:
            expected[row.frames] += getattr(row, value)

        answer = check_formats(collector, query, expected)
        assert answer["whole"] == sum(getattr(row, value) for row in in_range)
        assert answer["audit"]["scope"]["filtered"] == any(t[0] in ("comm", "cpu") for t in terms)
        halves = [query | {"to": middle}, query | {"from_": middle}]
        parts = [json_stacks(collector.json("/v1/profile", **half)) for half in halves]
        assert parts[0] + parts[1] == expected
        check_function(collector, query, selected, rng.choice([*FUNCTIONS, "[lost]", "[no stack]"]))


def test_answers_do_not_depend_on_the_order_of_arrival(start_collector):
    batches, _ = random_fleet(random.Random(2))
    one, other = start_collector(), start_collector()
    store(one, batches)
    store(other, batches[::-1])
    for path, params in [
        *(("/v1/profile", {"format": f}) for f in ("json", "top", "folded", "pprof", "svg")),
        ("/v1/profile", {"max_nodes": 30, "view": "inverted"}),
        ("/v1/timeline", {"by": "comm,host", "limit": 3, "function": "zip"}),
        ("/v1/counters", {"by": "host", "limit": 2}),
        ("/v1/diff", {"match": "zone=a", "base_match": "zone=b"}),
    ]:
        assert one.get(path, **RANGE, **params).ok().body == other.get(path, **RANGE, **params).body


def test_samples_without_callers_have_a_row_and_a_filter_gives_both_shares(collector):
    batch = Batch(start=START, last=True).add("main;idle", 650, cpu=1)
    for name, with_callers, without in [
        ("do_lookup_x", 51, 201),
        ("strcmp", 37, 186),
        ("check_match", 44, 131),
    ]:
        batch.add(f"main;{name}", with_callers).add(name, without, ending=pb.ENDING_MISSING)
    store(collector, [batch])

    answer = collector.json(
        "/v1/function", function="do_lookup_x", match="cpu=0", value="samples", **RANGE
    )
    assert [(c["name"], c["total"]) for c in answer["callers"]] == [
        ("[no stack]", 201),
        ("main", 51),
    ]
    row = answer["function"]
    assert row["self_share"] == pytest.approx(252 / 650)
    assert row["self_share_of_whole"] == pytest.approx(252 / 1300)
    assert row["self_interval"] == pytest.approx([0.351, 0.426], abs=0.001)
    assert answer["audit"]["verdict"] == "degraded"
    assert answer["audit"]["events"][0]["samples"]["kept"] == 1300
    assert "not of the matching samples alone" in answer["audit"]["scope"]["message"]

    folded = collector.get("/v1/profile", format="folded", **RANGE)
    assert folded.headers["Tally-Verdict"] == "degraded"
    assert "stacks_missing" in folded.headers["Tally-Findings"]
    top = collector.get("/v1/profile", format="top", match="cpu=0", **RANGE).text
    assert "50.00% of the whole" in top and "stacks_missing" in top and "19.38%" in top
    assert b"stacks_missing" in collector.get("/v1/profile", format="svg", **RANGE).body


def test_totals_pass_64_bits(collector):
    weight = 2**63 + 12345
    hosts = [Batch(f"h{n}", START, last=True).add(f"main;f{n % 3}", 5, weight) for n in range(9)]
    store(collector, hosts)
    expected = {("app", "main", f"f{n}"): 3 * weight for n in range(3)}

    assert json_stacks(collector.json("/v1/profile", **RANGE)) == expected
    assert read_folded(collector.get("/v1/profile", format="folded", **RANGE).text) == expected
    top = top_rows(collector.get("/v1/profile", format="top", **RANGE).text)
    assert top["main"][1] == pytest.approx(9 * weight)
    assert svg_boxes(collector.get("/v1/profile", format="svg", **RANGE).body)[0][1] == 9 * weight
    assert collector.json("/v1/timeline", **RANGE)["series"][0]["values"][0] == 9 * weight
    assert collector.json("/v1/counters", **RANGE)["series"][0]["total"] == 9 * weight
    assert collector.json("/v1/audit", **RANGE)["events"][0]["ledger"]["sampled"] == 9 * weight
    pprof = read_pprof(collector.get("/v1/profile", format="pprof", **RANGE).body)
    assert pprof.strings[pprof.columns[1].unit] == b"microseconds"
    assert sum(pprof_stacks(pprof, 1).values()) == 9 * weight // 1000
    assert any(str(9 * weight).encode() in pprof.strings[line] for line in pprof.comments)


def test_frames_merge_by_the_name_that_is_shown(collector):
    old, new = (
        ("aa", "app", 0x100, 0x104, "_ZN2ns4workEi"),
        ("bb", "app", 0x900, 0x908, "_ZN2ns4workEl"),
    )
    nameless = [("cc", "libz.so", 0x40, address, "") for address in (0x44, 0x48)]
    batch = Batch(start=START, last=True).add([old, nameless[0]], 1).add([new, nameless[1]], 2)
    store(collector, [batch.add("app", 4)])
    answer = collector.json("/v1/profile", value="samples", **RANGE)
    assert json_stacks(answer) == {("app", "ns::work", "libz.so+0x40"): 3, ("app", "app"): 4}
    assert answer["functions"][0] | {"name": "app", "total": 4} == answer["functions"][0]


HOSTILE = {
    b"<script>alert(1)</script>&amp;": "<script>alert(1)</script>&amp;",
    b'"],"x":[\'\\': '"],"x":[\'\\',
    b"a;b 7": "a;b 7",
    b"two\nlines 9\r": r"two\x0alines 9\x0d",
    b"\x1b[2J\x07": r"\x1b[2J\x07",
    b"=cmd|'/c calc'!A0": "=cmd|'/c calc'!A0",
    b"bad\xff\xc3": r"bad\xff\xc3",
    "\u202e\uffff".encode(): r"\xe2\x80\xae\xef\xbf\xbf",
}


def test_hostile_names_stay_text(collector):
    store(
        collector,
        [
            Batch(raw, START, last=True, labels={"tag": raw})
            .add([raw], 20, comm=raw, ending=pb.ENDING_MISSING)
            .reading(raw, count=1)
            for raw in HOSTILE
        ],
    )
    query = RANGE | {"value": "samples", "match": 'comm!="<b>\x1b"'}
    stacks = {(shown, "[no stack]", shown): 20 for shown in HOSTILE.values()}
    assert json_stacks(collector.json("/v1/profile", **query)) == stacks
    pprof = read_pprof(collector.get("/v1/profile", format="pprof", **query).body)
    assert pprof_stacks(pprof, 0) == stacks
    assert read_folded(collector.get("/v1/profile", format="folded", **query).text) == {
        tuple(frame.replace(";", ":") for frame in stack): 20 for stack in stacks
    }
    assert set(top_rows(collector.get("/v1/profile", format="top", **query).text)) == {
        "[no stack]",
        *HOSTILE.values(),
    }
    for path in ("/v1/profile", "/v1/diff"):
        titles = [title for title, _ in svg_boxes(collector.get(path, format="svg", **query).body)]
        for format in ("top", "folded", "svg"):
            assert not re.search(
                "[\0-\t\v-\x1f\u202e]", collector.get(path, format=format, **query).text
            )
        assert all(any(title.startswith(shown) for title in titles) for shown in HOSTILE.values())
    for shown in HOSTILE.values():
        assert collector.json("/v1/function", function=shown, **query)["function"]["self"] == 20
        assert (
            collector.json("/v1/timeline", function=shown, **query)["series"][0]["function_self"]
            == 20
        )
    assert len(collector.json("/v1/hosts", **RANGE)["hosts"]) == len(HOSTILE)
    assert len(collector.json("/v1/labels", label="comm", **RANGE)["values"]) == len(HOSTILE)

    text = collector.get(
        "/v1/counters", format="csv", event="*", by="host,tag", step=0, **RANGE
    ).text
    rows = list(csv.reader(io.StringIO(text)))[1:]
    cells = {"'" * shown.startswith("=") + shown for shown in HOSTILE.values()}
    assert len(rows) == 2 * len(HOSTILE) and {len(row) for row in rows} == {9}
    assert {row[2] for row in rows} == {row[3] for row in rows} == cells
    assert {row[1] for row in rows} == cells | {"cpu-clock"}


def test_captures_are_summed_only_when_listed_and_an_empty_answer_names_them(collector):
    store(
        collector,
        [
            Batch(start=START, last=True).add("main", 3),
            Batch(start=START, last=True, capture="faults")
            .add("main", 4)
            .add("main", 5, event="page-faults"),
        ],
    )
    for capture, total in [("", 3), ("faults", 4), ("faults,default,faults", 7)]:
        answer = collector.json("/v1/profile", capture=capture, value="samples", **RANGE)
        assert answer["total"] == total and "available" not in answer
    for path in ("profile", "timeline", "counters", "audit", "diff", "ratios"):
        available = collector.json(f"/v1/{path}", event="cycles", **RANGE)["available"]
        assert {row["capture"]: row["events"] for row in available} == {
            "default": ["cpu-clock"],
            "faults": ["cpu-clock", "page-faults"],
        }
    assert "capture=faults" in collector.get("/v1/profile", event="cycles", format="top").text


def test_a_gap_in_a_timeline_is_null_and_an_idle_host_is_zero(collector):
    busy = [batch.add("main", 2) for batch in windows("busy", START, 3)]
    idle = [b.reading(flags=pb.FLAG_OPENED | pb.FLAG_SAMPLED) for b in windows("idle", START, 3)]
    store(collector, [busy[0], busy[2], *idle])
    query = {"from_": START, "to": START + 40, "value": "samples"}
    answer = collector.json("/v1/timeline", by="host", **query)
    assert answer["step_ns"] == 10**10 and answer["hosts"] == [2, 1, 2, 0]
    assert [(s["labels"]["host"], s["values"]) for s in answer["series"]] == [
        ("busy", [2, None, 2, None]),
        ("idle", [0, 0, 0, None]),
    ]
    limited = collector.json("/v1/timeline", by="host", limit=1, **query)["series"]
    assert limited[1]["labels"] == {"host": "[other]"}


def test_a_timeline_from_facts_equals_one_from_stacks(collector):
    """A term on the samples' labels makes it read stacks, even if the term keeps them all."""
    batches = []
    for n, seconds in enumerate([10, 10, 25]):
        for window in range(4):
            batch = Batch(f"h{n}", START + window * seconds, seconds, labels={"zone": "ab"[n % 2]})
            batch.add("main;a", 1 + window, 700).add("main;b", 2, 90 * n + 1, comm="other")
            batch.add("main;a", 3, 11 + n, "instructions")
            batch.reading("instructions", group=0, flags=pb.FLAG_OPENED | pb.FLAG_GROUP_READ)
            batches.append(batch)
    store(collector, batches)
    query = {"from_": START, "to": START + 100, "step": "20s"}
    for more in [{}, {"by": "zone"}, {"by": "host", "value": "samples"}, {"event": "instructions"}]:
        facts = collector.json("/v1/timeline", **query, **more)
        stacks = collector.json("/v1/timeline", match="comm!=absent", **query, **more)
        assert facts["total"] == stacks["total"] > 0
        for ours, theirs in zip(facts["series"], stacks["series"], strict=True):
            assert ours.pop("rates") == pytest.approx(theirs.pop("rates"))
            assert ours == theirs
    assert collector.json("/v1/timeline", value="samples", **query)["total"] == 3 * (10 + 8)


def test_group_sampled_events_give_each_function_its_ratios(collector):
    batch = Batch(start=START, last=True)
    for stack, cycles, instructions in [("main;fast", 1000, 3000), ("main;slow", 4000, 2000)]:
        batch.add(stack, 10, cycles, "cycles").add(stack, 10, instructions, "instructions")
    batch.reading("instructions", group=0, flags=pb.FLAG_OPENED | pb.FLAG_GROUP_READ)
    store(collector, [batch.add("main", 1, event="page-faults")])

    answer = collector.json("/v1/ratios", event="cycles", **RANGE)
    assert (
        answer["events"]
        == [e["event"] for e in answer["audit"]["events"]]
        == ["cycles", "instructions"]
    )
    assert [(row["name"], row["total_ratios"][1]) for row in answer["functions"]] == [
        ("slow", 0.5),
        ("fast", 3.0),
        ("main", 1.0),
    ]
    nothing = collector.json("/v1/ratios", event="cycles", match="comm=other", **RANGE)
    assert (nothing["total"], nothing["whole"]) == (0, 5000)
    rest = collector.json("/v1/ratios", event="cycles", limit=1, **RANGE)["functions"][1]
    assert (rest["name"], rest["self"]) == ("[other]", [1000, 3000])


def test_labels_and_their_values(collector):
    store(collector, random_fleet(random.Random(3))[0])
    assert {"comm", "host", "zone"} <= set(collector.json("/v1/labels")["labels"])
    assert collector.json("/v1/labels", label="comm")["values"] == ["py", "xz"]
    assert collector.json("/v1/labels", label="host", match="zone=b")["values"] == [
        "web-1",
        "web-3",
    ]
    assert collector.json("/v1/labels", label="host", contains="B-2")["values"] == ["web-2"]
    assert collector.json("/v1/labels", label="host", limit=1)["truncated"]


def test_a_large_answer_is_gzipped_for_those_who_ask(collector):
    batch = Batch("h", START, last=True)
    for number in range(3000):
        batch.add(f"main;work{number}")
    store(collector, [batch])

    def get(path, codings):
        path += f"&from={START}&to={START + 60}"
        return collector.request("GET", path, headers={"Accept-Encoding": codings}).ok()

    for path in ("/v1/profile?format=folded", "/v1/profile?format=json", "/v1/ratios?limit=9999"):
        plain = get(path, "identity")
        for codings in ("gzip", "br, GZip;q=0.5, zstd"):
            packed = get(path, codings)
            assert packed.headers["Content-Encoding"] == "gzip"
            assert gzip.decompress(packed.body) == plain.body
        assert get(path, "gzip;q=0.0, br").body == plain.body
    small = get("/v1/audit?event=*", "gzip")
    assert small.headers["Tally-Verdict"] == small.json()["verdict"]


def test_mistakes_are_named(collector):
    for path, params, part in [
        ("profile", {"format": "flame"}, "json, top, folded, pprof, otlp or svg"),
        ("profile", {"value": "time"}, "weight or samples"),
        ("profile", {"view": "callers"}, "function="),
        ("profile", {"max_nodes": "0"}, "from 1 to"),
        ("profile", {"from": "yesterday"}, "from: "),
        ("profile", {"from": "now", "to": "-1h"}, "before"),
        ("profile", {"capture": "a b"}, "capture"),
        ("profile", {"event": "*"}, "one event"),
        ("profile", {"seconds": "x"}, "seconds must be"),
        ("profile", {"form": "top"}, "form"),
        ("function", {}, "function="),
        ("diff", {"base_to": "soon"}, "in the base"),
        ("timeline", {"step": "1s"}, "longer step"),
        ("timeline", {"by": "a-b"}, "label"),
        ("counters", {"by": "cpu"}, "/v1/timeline"),
    ]:
        assert part in collector.get(f"/v1/{path}", **params).error(400)


@pytest.mark.parametrize(
    ("flag", "value", "status"), [("--query-memory", "1K", 422), ("--query-timeout", "1ns", 504)]
)
def test_every_query_has_a_deadline_and_a_memory_limit(start_collector, flag, value, status):
    collector = start_collector(flag, value)
    store(collector, [Batch(f"h{n}", START).add("main") for n in range(5)])
    for path in ("profile", "timeline", "ratios", "diff", "counters", "audit", "hosts", "labels"):
        assert flag in collector.get(f"/v1/{path}").error(status)
