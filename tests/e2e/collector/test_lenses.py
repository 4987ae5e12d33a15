"""group, focus, ignore and sort, held against data that was changed so before it was sent."""

import csv
import itertools
import json
import random
import re
import time
from collections import Counter

import pytest
import tally_pb2 as pb
from harness.answers import json_stacks, minutes_ago, store, top_rows, windows
from harness.batches import PERIOD, Batch
from harness.commands import tally
from harness.workloads import read_folded

START = minutes_ago(40)
RANGE = {"from_": START, "to": START + 240}
FILES = {
    "main": "app",
    "serve": "app",
    "deflate": "libz.so.1",
    "longest_match": "libz.so.1",
    "memcpy": "libc.so.6",
    "qsort": "libc.so.6",
}
LENSES = [
    {"group": "file"},
    {"focus": "flat|^qs"},
    {"ignore": "cpy$|truncated"},
    {"focus": "^worker$|match", "ignore": "(?i)QSORT"},
    {"group": "file", "focus": "libz", "ignore": "memcpy"},
]


def frame(name):
    return ("", FILES[name], 16, 16, name)


def seen(lens, stem, stack):
    """The frames to send in place of `stack`, or None if the lens drops it."""
    by_file = lens.get("group") == "file"
    names = stem + stack + [FILES[name] for name in stack if by_file]

    def holds(pattern):
        return any(re.search(pattern, name) for name in names)

    if not holds(lens.get("focus", "")) or ("ignore" in lens and holds(lens["ignore"])):
        return None
    if by_file:
        return [file for file, _ in itertools.groupby(FILES[name] for name in stack)]
    return list(map(frame, stack))


def fleet(capture, lens):
    rng, batches = random.Random(1), []
    for host in ["a", "b", "c", "d"]:
        for batch in windows(host, START, 8, 30, capture=capture, run=host + capture):
            batch.add(seen(lens, ["app"], ["main", "deflate", "longest_match"]), 3)
            for _ in range(12):
                stack = ["main", *rng.choices(list(FILES), k=rng.randrange(5))]
                comm, cut, count = (
                    rng.choice(["app", "worker"]),
                    rng.random() < 0.2,
                    rng.randrange(1, 50),
                )
                if frames := seen(lens, [comm, *["[truncated]"] * cut], stack):
                    ending = pb.ENDING_COPY_END if cut else pb.ENDING_ROOT
                    batch.add(frames, count, ending=ending, comm=comm)
            batches.append(batch)
    return batches


def changes(answer):
    return [(row["name"], row["cost"], row["significant"]) for row in answer["changes"]]


@pytest.mark.parametrize("lens", LENSES, ids=lambda lens: "_".join(lens))
def test_every_route_and_command_answers_as_if_only_that_had_been_sent(collector, lens, tmp_path):
    whole, plain = fleet("whole", {}), fleet("plain", lens)
    store(collector, whole + plain)
    function = "libz.so.1" if "group" in lens else "serve"
    halves = {"base_from": START, "base_to": START + 120, "from_": START + 120}
    total = collector.json("/v1/profile", capture="whole", **RANGE)["total"]
    for route, figures, more in [
        ("profile", json_stacks, {}),
        ("profile", json_stacks, {"function": function, "view": "callers"}),
        ("function", lambda answer: (answer["callers"], answer["callees"]), {"function": function}),
        ("timeline", lambda answer: answer["series"], {"function": function, "by": "comm"}),
        ("timeline", lambda answer: answer["series"], {"function": function, "by": "host"}),
        ("diff", changes, halves),
    ]:
        ours = collector.json(f"/v1/{route}", capture="whole", **RANGE | more | lens)
        theirs = collector.json(f"/v1/{route}", capture="plain", **RANGE | more)
        unseen = collector.json(f"/v1/{route}", capture="whole", **RANGE | more)
        assert figures(ours) == figures(theirs) != figures(unseen), (route, more)
        assert (ours["total"], ours["whole"]) == (theirs["total"], unseen["whole"])
        assert {name: ours[name] for name in lens} == lens

    def recording(name, batches):
        (tmp_path / name).write_bytes(b"".join(batch.upload() for batch in batches))
        return tmp_path / name

    flags = [f"--{name}={value}" for name, value in lens.items()]
    report = json.loads(tally("report", recording("all", whole), "--format=json", *flags).stdout)
    answer = collector.json("/v1/profile", capture="whole", **RANGE | lens)
    assert (report["functions"], report["whole"]) == (answer["functions"], total)

    def diff(batches, *flags):
        files = recording("base", batches[:16]), recording("new", batches[16:])
        return changes(
            json.loads(tally("diff", *files, "--fail-above=900", "--json=-", *flags).stdout)
        )

    assert diff(whole, *flags) == diff(plain)


def test_a_pattern_leaves_the_whole_the_losses_and_the_doubt_in_sight(collector):
    batch = Batch(start=START, last=True).add("main;zip", 100).add("main;other", 700)
    store(collector, [batch.reading(lost=200, lost_weight=200 * PERIOD)])
    for lens, total in [({"focus": "zip"}, 100), ({"ignore": "other"}, 300), ({"focus": "no$"}, 0)]:
        for route in ("profile", "timeline"):
            answer = collector.json(f"/v1/{route}", **RANGE | lens)
            assert (answer["total"], answer["whole"]) == (total * PERIOD, 1000 * PERIOD)
            assert answer["audit"]["verdict"] != "sound"
        assert sum(filter(None, answer["lost"])) == 200 * PERIOD
    # Any of the lost samples may have been in the focus, and in another function.
    row = collector.json("/v1/profile", focus="zip", **RANGE)["functions"][0]
    assert row["self_share"] == 1 and row["self_interval"][0] < 100 / 300
    heading = collector.get("/v1/profile", focus="zip", format="top", **RANGE).text
    assert "10.00% of the whole" in heading and "matches zip" in heading


def test_a_level_is_averaged_and_then_chosen(collector):
    batches = windows("a", START, 2)
    for batch, size in zip(batches, [100, 300], strict=True):
        batch.add("main;cache", 1, size, "heap").add("main;other", 1, 800, "heap")
        batch.reading("heap", weight_unit=b"bytes", aggregation=pb.AGGREGATION_LEVEL)
    store(collector, batches)
    query = RANGE | {"event": "heap", "focus": "cache"}
    for route, more in [("profile", {}), ("timeline", {"by": ",".join(["host"] * 8)})]:
        answer = collector.json(f"/v1/{route}", **query | more)
        assert (answer["total"], answer["whole"]) == (200, 1000)


def test_a_file_is_named_without_its_folder_and_a_frame_with_none_says_so(collector):
    nameless = ("ab" * 20, "/usr/lib/libz.so.1", 64, 70, "")
    batch = Batch(start=START).add(["a", "b", nameless, frame("deflate")], 3)
    store(collector, [batch.add([], 2, ending=pb.ENDING_MISSING)])
    text = collector.get(
        "/v1/profile", group="file", format="folded", value="samples", **RANGE
    ).text
    assert read_folded(text) == Counter(
        {("app", "[no file]", "libz.so.1"): 3, ("app", "[no stack]"): 2}
    )


def test_the_text_of_perf_script_gives_its_files(tmp_path):
    (tmp_path / "script").write_text(
        "app 7 1.000000: 5 cpu-clock:\n"
        "\tffffffff81000010 read+0x1 ([kernel.kallsyms])\n"
        "\t7f10 [unknown] (/lib/libz.so.1)\n"
        "\t7f20 deflate+0x4 (/lib/libz.so.1)\n"
        "\t4010 main+0x9 (/srv/server)\n\n"
    )
    text = tally("report", tmp_path / "script", "--group=file", "--format=folded").stdout
    assert text == "app;server;libz.so.1;[kernel] 5\n"


def test_sort_chooses_the_rows_that_a_limit_keeps(collector, tmp_path):
    batch = Batch(start=START).add("main;a", 5).add("main;b", 4).add("main;b;c", 3)
    store(collector, [batch, Batch("other", START).add("b", 6)])
    (tmp_path / "run").write_bytes(batch.upload())
    for sort, names, host in [("self", ["a", "b"], "other"), ("total", ["main", "b"], "host")]:
        answer = collector.json("/v1/profile", sort=sort, limit=2, match="host=host", **RANGE)
        assert [row["name"] for row in answer["functions"]] == [*names, "[other]"]
        assert sum(row["self"] for row in answer["functions"]) == answer["total"]
        table = tally("report", tmp_path / "run", "--sort", sort, "--rows", 2).stdout
        assert list(top_rows(table)) == [*names, "[other]"]
        timeline = collector.json("/v1/timeline", sort=sort, function="b", by="host", **RANGE)
        assert timeline["series"][0]["labels"] == {"host": host}


def test_a_new_library_fails_the_gate_and_a_base_with_no_stack_left_cannot_pass(tmp_path):
    for name, extra in [("base", []), ("new", ["deflate"])]:
        runs = [Batch(run=f"{name}{run}", last=True) for run in range(4)]
        for run, batch in enumerate(runs):
            batch.add([frame("main")], 500).add(list(map(frame, ["main", *extra])), 200 + run)
        (tmp_path / name).write_bytes(b"".join(batch.upload() for batch in runs))
    files = tmp_path / "base", tmp_path / "new"
    assert "libz.so.1" in tally("diff", *files, "--group=file", status=4).stdout
    assert "leave no stack" in tally("diff", *files, "--focus=deflate", status=1).stderr
    assert "passed" in tally("diff", *files[::-1], "--focus=deflate").stderr


def test_mistakes_are_refused_with_a_remedy(collector):
    for name, value, remedy in [
        ("group", "dso", "function or file"),
        ("sort", "name", "self or total"),
        ("focus", "a)(b", "no opening ("),
        ("ignore", "*z", "write .*"),
        ("focus", "a" * 4097, "shorter"),
        ("focus", "(a{1000}){1000}", "too large"),
    ]:
        for route in ("profile", "timeline", "diff"):
            message = collector.get(f"/v1/{route}", **{name: value}).error(400)
            assert name in message and remedy in message
        for command in (["report", "a"], ["diff", "a", "b"]):
            assert remedy in tally(*command, f"--{name}={value}", status=2).stderr
    assert "leave one" in collector.get("/v1/profile", group="file", detail="lines").error(400)
    assert "leave one" in tally("report", "a", "--group=file", "--detail=lines", status=2).stderr


def test_random_parameters_get_an_answer_or_a_refusal(collector):
    store(collector, fleet("default", {})[:8])
    rng = random.Random(3)
    pieces = [*"()[]{}|*+?^$.\\az,-", "(?i)", "\\Q", "\\pL", "{9}", "é", "\n", '"', b"\xff", "file"]
    pieces = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]
    statuses = Counter()
    for _ in range(300):
        route = rng.choice(["profile", "timeline", "diff", "counters"])
        names = ["per"] if route == "counters" else ["focus", "ignore", "focus", "group", "sort"]
        value = b"".join(rng.choices(pieces, k=rng.randrange(5)))
        reply = collector.get(f"/v1/{route}", **RANGE, **{rng.choice(names): value})
        assert ("error" in reply.json()) == (reply.status == 400), (route, value)
        statuses[reply.status] += 1
    assert set(statuses) == {200, 400}


def test_a_slow_pattern_ends_at_the_deadline(start_collector):
    collector, batch = start_collector("--query-timeout", "200ms"), Batch(start=START)
    for index in range(3000):
        batch.add([f"{index}{'a' * 3000}"])
    store(collector, [batch])
    began = time.monotonic()
    for route in ("profile", "timeline"):
        reply = collector.get(f"/v1/{route}", focus="(a?){999}b", **RANGE)
        assert reply.status >= 500 and "timeout" in reply.text
    # Matching every name would take minutes.
    assert time.monotonic() - began < 30


def test_a_timeline_as_csv_has_the_figures_of_the_json_and_no_formula(collector):
    batches = [Batch("=cmd()", START), Batch('a,"b', START + 120).reading(lost=1, lost_weight=7)]
    store(collector, [batch.add("main;zip", 30).add("main", 10) for batch in batches])
    query = RANGE | {"by": "host", "step": "60s", "function": "zip"}
    reply = collector.get("/v1/timeline", format="csv", **query).ok()
    answer = collector.json("/v1/timeline", **query)
    rows = list(csv.DictReader(reply.text.splitlines()))
    assert reply.headers.get_content_type() == "text/csv" and reply.headers["Tally-Verdict"]
    assert {row["host"] for row in rows} == {"'=cmd()", 'a,"b'}
    for series in answer["series"]:
        own = [row for row in rows if row["host"].lstrip("'") == series["labels"]["host"]]
        assert None in series["values"]
        for column in ["value", "rate", "function_self", "function_total", "function_rate"]:
            assert [json.loads(row[column] or "null") for row in own] == series[column + "s"]
        for column in ["hosts", "lost", "dropped"]:
            assert [json.loads(row[column] or "null") for row in own] == answer[column]
    assert "json, csv" in collector.get("/v1/timeline", format="svg").error(400)
