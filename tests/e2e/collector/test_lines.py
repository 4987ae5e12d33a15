"""What a pprof holds besides stacks, how far back it has lines, and a function's cost by line."""

import os
import subprocess

import pytest
from harness import ROOT, pprofs
from harness.answers import minutes_ago, pprof_stacks, read_pprof, store, windows
from harness.batches import PERIOD, Batch
from harness.commands import tally
from harness.marks import needs_command
from harness.workloads import SOURCES, read_folded

# isort: split
import pprof_pb2

SOURCE = str(SOURCES / "inlined.c")
DAY = 86400


@pytest.fixture
def frames(collector):
    """Those of inlined.c, whose debug info the collector has."""
    program, *found = pprofs.inlined_frames()
    collector.request("PUT", "/v1/symbols", program.read_bytes()).ok()
    return found


def pprof(collector, **params):
    return read_pprof(collector.get("/v1/profile", format="pprof", **params).ok().body)


def weights_by_labels(profile):
    found = {}
    for (_, labels), weight in pprofs.samples(profile).items():
        text = " ".join(sorted(map("=".join, labels)))
        found[text] = found.get(text, 0) + weight // PERIOD
    return found


def test_samples_keep_their_labels(collector):
    a = (
        Batch("a", labels={"zone": "x"})
        .add("main", 1, unit="u", cpu=3)
        .add("main", 2, unit=b"\xff\n")
    )
    store(collector, [a, Batch("b").add("main", 4).reading(lost=8, lost_weight=8 * PERIOD)])
    assert weights_by_labels(pprof(collector)) == {
        "comm=app host=a unit=u zone=x": 1,
        r"comm=app host=a unit=\xff\x0a zone=x": 2,
        "comm=app host=b": 4,
        "": 8,
    }
    for detail in ["lines", "functions"]:
        by_two = weights_by_labels(pprof(collector, detail=detail, by="zone,cpu,zone"))
        assert by_two == {"cpu=3 zone=x": 1, "cpu=0 zone=x": 2, "cpu=0": 4, "": 8}
        assert weights_by_labels(pprof(collector, detail=detail, by="none")) == {"": 15}
    assert weights_by_labels(pprof(collector, detail="functions")) == {"comm=app": 7, "": 8}
    assert weights_by_labels(pprof(collector, function="main", by="host")) == {
        "host=a": 3,
        "host=b": 4,
    }
    assert "zone" in pprofs.comments(pprof(collector, by="zoen"))
    assert "format=pprof" in collector.get("/v1/profile", by="host").error(400)


def test_the_duration_is_that_of_the_data(collector, tmp_path):
    start = minutes_ago(30)
    batches = windows("a", start, 3) + windows("b", start + 20, 2) + windows("c", start + 600, 1)
    store(collector, [batch.add("main") for batch in batches])
    (tmp_path / "all.tally").write_bytes(b"".join(batch.upload() for batch in batches))
    reported = tally("report", tmp_path / "all.tally", "--format=pprof", text=False).stdout
    for profile in [pprof(collector, from_="-2h"), read_pprof(reported)]:
        assert (profile.start_unix_ns, profile.duration_ns) == (start * 10**9, 50 * 10**9)
    assert pprof(collector, from_="-5m").duration_ns == 0


@pytest.mark.parametrize(
    "params",
    [{}, {"focus": "^churn$"}, {"focus": "stir"}, {"ignore": "stir"}, {"function": "churn"},
     {"function": "mix"}, {"view": "inverted"}, {"view": "callers", "function": "churn"},
     {"group": "file"}],
    ids=str,
)  # fmt: skip
def test_lines_do_not_change_which_stacks_are_selected(collector, frames, params):
    main, loop, stir = frames
    store(collector, [Batch().add([main, stir], 5).add([main, loop], 3).add([main], 1)])
    plain = collector.get("/v1/profile", format="folded", **params).ok().text
    found = {}
    for stack, weight in pprof_stacks(pprof(collector, **params), 1).items():
        own = tuple(name for name in stack if name not in ("drive", "mix", "stir"))
        found[own] = found.get(own, 0) + weight
    assert found == read_folded(plain)


def test_a_range_has_all_its_lines_or_none(collector, frames):
    main, _, stir = frames
    old = Batch("old", minutes_ago(0) - 2 * DAY)
    store(collector, [batch.add([main, stir], 5) for batch in (old, Batch("new"))])

    def ask(**params):
        reply = collector.get("/v1/profile", format="pprof", from_="-3d", **params).ok()
        profile = read_pprof(reply.body)
        lines = {line for p in pprofs.locations(profile).values() if p.mapping for line in p.lines}
        return reply.headers["Tally-Detail"], {line[2:] for line in lines}, profile

    detail, lines, profile = ask()
    assert (detail, lines) == ("functions", {(0, 0)})
    assert "no frame has a line: raw batches" in pprofs.comments(profile)
    assert pprof_stacks(profile, 0) == {("app", "main", "churn"): 10}
    assert [profile.strings[m.build_id].decode() for m in profile.mappings] == [main[0]]
    detail, lines, _ = ask(match="host=new")
    assert detail == "lines" and lines > {(39, 37), (27, 25), (22, 19), (10, 8)}
    for route, params in [("profile", {"format": "pprof"}), ("lines", {"function": "churn"})]:
        reply = collector.get(f"/v1/{route}", from_="-3d", detail="lines", **params)
        assert "kept only from" in reply.error(410)

    answer = collector.json("/v1/lines", from_="-3d", function="churn")
    (gap,) = answer["without_lines"]
    assert not answer["lines"] and (gap["reason"], gap["total"]) == ("expired", 10 * PERIOD)
    assert "kept only from" in gap["message"] and "--raw-retention" in gap["advice"]


def test_a_large_selection_has_lines_only_if_it_insists(collector, frames):
    batch = Batch(seconds=3600, start=minutes_ago(70)).add(
        frames[:2], 11 * 10**6, weight=11 * 10**11
    )
    store(collector, [batch])
    assert "over 10,000,000 samples" in pprofs.comments(pprof(collector, from_="-2h"))
    assert pprof(collector, from_="-2h", detail="lines").mappings[0].has_lines
    query = {"from_": "-2h", "function": "churn"}
    assert collector.json("/v1/lines", **query)["without_lines"][0]["reason"] == "too_large"
    assert collector.json("/v1/lines", detail="lines", **query)["lines"]


def test_lines_that_take_too_much_memory_give_way_to_functions(start_collector):
    collector = start_collector("--query-memory", "16M")
    for window in range(4):
        batch = Batch(window=window + 1)
        for address in range(20_000 * window, 20_000 * (window + 1)):
            batch.add([("ab", "app", 0, address, "main")], weight=1000)
        store(collector, [batch])
    collector.get("/v1/profile", format="pprof", detail="lines").error(422)
    profile = pprof(collector)
    assert "no frame has a line" in pprofs.comments(profile)
    assert pprof_stacks(profile, 0) == {("app", "main"): 80_000}


def test_a_functions_lines_add_up_to_its_cost(collector, frames):
    main, loop, stir = frames
    other_build = ("ab12", "inlined", 64, 70, "churn")
    batch = Batch().add([main, stir], 8).add([main, loop], 4).add([main, loop, "callee"], 2)
    store(collector, [batch.add([main, loop, loop], 1).add([main, other_build], 5)])
    answer = collector.json("/v1/lines", function="churn", value="samples")
    table = collector.json("/v1/function", function="churn", value="samples")["function"]
    assert answer["function"] == {"name": "churn", "kind": "user", "self": 18, "total": 20}
    assert (table["self"], table["total"]) == (18, 20)
    rows = [(r["source_file"], r["line"], r["self"], r["total"]) for r in answer["lines"]]
    assert rows == [(SOURCE, 22, 8, 8), (SOURCE, 21, 5, 7)]
    assert answer["lines"][0]["total_share"] == 0.4 and answer["build_ids"] == [main[0]]
    assert [row["inlined"] for row in answer["lines"]] == [
        [{"name": "stir", "source_file": SOURCE, "line": 10, "self": 8}],
        [],
    ]
    (gap,) = answer["without_lines"]
    assert (gap["reason"], gap["build_id"], gap["self"]) == ("no_symbols", "ab12", 5)

    assert collector.json("/v1/lines", function="churn", limit=1)["other_lines"] == 1
    ignoring = collector.json("/v1/lines", function="churn", value="samples", ignore="callee")
    assert ignoring["function"]["total"] == 18
    assert collector.json("/v1/lines", function="absent")["function"] is None
    assert "function=" in collector.get("/v1/lines").error(400)


def test_each_lack_of_lines_has_its_reason(collector, tmp_path):
    program, main, _, _ = pprofs.inlined_frames()
    subprocess.run(["objcopy", "--strip-debug", program, tmp_path / "named"], check=True)
    collector.request("PUT", "/v1/symbols", (tmp_path / "named").read_bytes()).ok()
    store(collector, [Batch().add([main, "generated"]).reading(lost=1, lost_weight=PERIOD)])
    collector.post("/v1/import", b"folded 1\n", capture="it").ok()

    def reason(function, **params):
        (gap,) = collector.json("/v1/lines", function=function, **params)["without_lines"]
        return gap["reason"]

    assert [reason(name) for name in ["main", "generated", "[lost]"]] == [
        "no_debug_info",
        "not_given",
        "not_code",
    ]
    assert reason("folded", capture="it") == "not_imported"


def there_and_back(collector, path, maker, **params):
    if maker == "report":
        return read_pprof(tally("report", path, "--format=pprof", text=False).stdout)
    collector.post("/v1/import", path.read_bytes(), capture=path.stem, **params).ok()
    return pprof(collector, capture=path.stem)


@pytest.mark.parametrize("maker", ["report", "collector"])
def test_an_import_comes_back_the_same(collector, tmp_path, maker):
    given = pprof_pb2.Profile(strings=[b""], duration_ns=7 * 10**9)

    def text(string):
        given.strings.append(string.encode())
        return len(given.strings) - 1

    given.columns.add(name=text("cpu"), unit=text("nanoseconds"))
    for id, (path, build_id, start) in enumerate(
        [
            ("/srv/app", "ab12", 0x400000),
            ("/lib/libz.so.1", "cd34", 0x7F00_0000_0000),
            ("/lib/libz.so.1", "cd34", 0x7E00_0000_0000),
            ("[vdso]", "Go/build-ID", 0x7FFF_0000_0000),
        ],
        1,
    ):
        file, build_id = text(path), text(build_id)
        given.mappings.add(
            id=id, start=start, limit=start + 0x9000, offset=4096, file=file, build_id=build_id
        )
        for name in [f"outer{id % 2}", "std::inner<int>"]:
            number = len(given.functions) + 1
            source = text(f"/src/{id}.cc")
            given.functions.add(id=number, name=text(name), source_file=source, start_line=number)
        lines = [{"function": 2 * id, "line": 40}, {"function": 2 * id - 1, "line": 20 + id}]
        given.locations.add(id=id, mapping=id, address=start + 64, lines=lines)
        given.locations.add(id=id + 10, mapping=id, address=start + 96, lines=lines[1:])
    given.locations.add(id=99, mapping=2, address=0x7F00_0000_0123)
    for value, stack in enumerate([[2, 1], [3, 1], [4, 12, 11], [2, 1], [99, 1]], 1):
        labels = [{"name": text("route"), "text": text(f"/caf\xe9/{value}")}]
        given.samples.add(locations=stack, values=[value], labels=labels * (value > 1))
    (tmp_path / "given.pb").write_bytes(given.SerializeToString())

    back = there_and_back(collector, tmp_path / "given.pb", maker)
    # An address with no name gets one that says where it is.
    given.functions.add(id=99, name=text("libz.so.1+0x1123"))
    given.locations[-1].lines.add(function=99)
    assert pprofs.samples(back) == pprofs.samples(given)
    assert back.duration_ns == given.duration_ns
    assert back.strings[back.mappings[0].file] == b"/srv/app"


@needs_command("go")
def test_a_profile_by_go_comes_back_the_same(collector, tmp_path):
    env = os.environ | {"GOCACHE": str(ROOT / "build" / "go-cache")}
    paths = [tmp_path / "cpu.pb", tmp_path / "heap.pb"]
    subprocess.run(["go", "run", SOURCES / "busy.go", *paths], env=env, check=True)
    given = pprofs.samples(read_pprof(paths[0].read_bytes()))
    assert given and pprofs.samples(there_and_back(collector, paths[0], "collector")) == given


def test_its_own_pprof_comes_back_with_the_process_once(collector, frames, tmp_path):
    store(collector, [Batch().add(frames[::2], 5, unit="u")])
    reply = collector.get("/v1/profile", format="pprof", by="comm,unit").ok()
    (tmp_path / "own.pb").write_bytes(reply.body)
    back = there_and_back(collector, tmp_path / "own.pb", "collector")
    assert pprofs.samples(back) == pprofs.samples(read_pprof(reply.body))
