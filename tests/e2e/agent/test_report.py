"""`report` at a laptop: selections, lines and other tools' files, as a collector gives them."""

import gzip
import json
import shutil
import subprocess

import pytest
from harness import workloads
from harness.commands import tally

FOLDED = "main;parse 30\nmain;parse;read 12\n"


def folded(path, *flags, **options):
    return workloads.read_folded(tally("report", path, "--format=folded", *flags, **options).stdout)


@pytest.fixture
def recording(tmp_path):
    """Of two programs, the first of which ran stripped."""
    app = workloads.build("inlined.c", "-Wl,--build-id")
    subprocess.run(["strip", "-g", app, "-o", tmp_path / "inlined"], check=True)
    script = f"{tmp_path}/inlined 30000000; {workloads.build('split.c')} 0.05"
    flags = ["-e", "cpu-clock:u", "-c", 500000, "--label", "team=a", "-o", tmp_path / "run.tally"]
    tally("record", *flags, "--", "sh", "-c", script)
    return tmp_path / "run.tally"


def at_collector(collector, recording, **params):
    capture = json.loads(tally("report", recording, "--json=-").stdout)["capture"]
    tally("report", recording, "--collector", collector.url)
    return collector.get("/v1/profile", capture=capture, event="cpu-clock:u", **params).ok()


@pytest.mark.parametrize("match", ["comm=split", "comm!=split,team=a", "exe=~s.*,cpu=~[0-9]+"])
def test_match_selects_what_a_collector_would(recording, collector, match):
    theirs = at_collector(collector, recording, match=match, format="folded").text
    assert folded(recording, "--match", match) == workloads.read_folded(theirs)
    assert {} != folded(recording, "--match", match) != folded(recording)
    ours = json.loads(tally("report", recording, "--match", match, "--format=json").stdout)
    theirs = at_collector(collector, recording, match=match).json()
    assert ours["functions"] == theirs["functions"]


def test_a_match_that_selects_nothing_says_so(recording):
    assert "nearest is comm" in tally("report", recording, "--match=com=x", status=2).stderr
    for match in ["team=b", "comm=x"]:
        assert "nothing in" in tally("report", recording, "--match", match, status=1).stderr


def test_lines_are_those_of_a_collector(recording, collector, tmp_path):
    flags = ["--match=comm=inlined", "--detail=lines"]
    bare = tally("report", recording, "--format=folded", *flags, cwd=tmp_path)
    assert "inlined.c" not in bare.stdout and "--symbols" in bare.stderr

    (tmp_path / "debug").mkdir()
    app = workloads.build("inlined.c", "-Wl,--build-id")
    shutil.copy(app, tmp_path / "debug" / "inlined.debug")
    collector.request("PUT", "/v1/symbols", app.read_bytes()).ok()
    query = {"match": "comm=inlined", "detail": "lines", "format": "folded"}
    theirs = workloads.read_folded(at_collector(collector, recording, **query).text)

    def in_program(stacks):
        """The C library has lines only here, where its debug file is."""
        return {s[4:]: n for s, n in stacks.items() if "inlined.c" in s[-1]}

    ours = in_program(folded(recording, *flags, cwd=tmp_path))
    assert ours == in_program(theirs) == in_program(folded(recording, *flags, "--symbols", app))
    assert max(ours, key=ours.get)[-1] == f"stir {workloads.SOURCES}/inlined.c:10 [inlined]"


def test_each_format_of_import(recording, tmp_path, collector):
    (tmp_path / "stacks").write_bytes(gzip.compress(FOLDED.encode()))
    assert folded(tmp_path / "stacks") == folded("-", input=FOLDED) == workloads.read_folded(FOLDED)
    tally("report", recording, "--format=pprof", "-o", tmp_path / "pprof")
    assert sum(folded(tmp_path / "pprof").values()) == sum(folded(recording).values())
    assert (
        "speedscope" in tally("report", "-", input='{"$schema":"speedscope.app"}', status=1).stderr
    )

    for _ in range(2):
        tally("report", tmp_path / "stacks", "--collector", collector.url, "--capture", "sent")
    assert collector.get("/v1/profile", capture="sent", format="folded").text == FOLDED
