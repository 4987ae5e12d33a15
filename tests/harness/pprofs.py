"""What a pprof says of places and labels, in a form that does not depend on its ids."""

import os
import re
import subprocess
from collections import Counter, namedtuple

from harness import ROOT, workloads

Mapping = namedtuple("Mapping", "file build_id start limit offset")
Line = namedtuple("Line", "name file line start_line")
Location = namedtuple("Location", "mapping address lines")


def locations(profile):
    """By id. Each one's lines are innermost first."""
    text = [string.decode() for string in profile.strings]
    functions = {f.id: f for f in profile.functions}
    mappings = {
        m.id: Mapping(text[m.file], text[m.build_id], m.start, m.limit, m.offset)
        for m in profile.mappings
    }

    def line(known):
        function = functions[known.function]
        return Line(
            text[function.name], text[function.source_file], known.line, function.start_line
        )

    return {
        place.id: Location(
            mappings.get(place.mapping), place.address, tuple(map(line, place.lines))
        )
        for place in profile.locations
    }


def labels(profile, sample):
    text = profile.strings
    return {text[k.name].decode(): text[k.text].decode() for k in sample.labels if k.text}


def samples(profile, column=-1):
    """{(locations from the leaf, labels): value}"""
    places, found = locations(profile), Counter()
    for sample in profile.samples:
        stack = tuple(places[id] for id in sample.locations)
        found[stack, frozenset(labels(profile, sample).items())] += sample.values[column]
    return +found


def comments(profile):
    return "\n".join(profile.strings[index].decode() for index in profile.comments)


def addr2line(program, addresses):
    """{address: [(name, file, line), ...]}, innermost first."""
    command = ["addr2line", "-a", "-f", "-i", "-e", program, *map(hex, addresses)]
    answers = re.split(r"^0x", subprocess.check_output(command, text=True), flags=re.M)[1:]
    frame = re.compile(r"(.*)\n(.*):(\d+|\?).*\n")
    return {
        int(address, 16): [(n, f, int(line.strip("?") or 0)) for n, f, line in frame.findall(rest)]
        for address, rest in (answer.split("\n", 1) for answer in answers)
    }


def inlined_frames():
    """
    tests/workloads/inlined.c built, and frames of it for a Batch: main's call, churn's own loop,
    and the code of stir inside churn.
    """
    program = workloads.build("inlined.c", "-Wl,--build-id")
    headers = subprocess.check_output(["readelf", "-nsW", program], text=True)
    build_id = re.search(r"Build ID: (\w+)", headers)[1]

    def frame(name, line):
        start, size = re.search(rf": (\w+) +(\d+) FUNC .* {name}$", headers, re.M).groups()
        start = int(start, 16)
        places = addr2line(program, range(start, start + int(size)))
        address = next(a for a, frames in places.items() if frames[0][2] == line)
        return build_id, program.name, start, address, name

    return program, frame("main", 27), frame("churn", 21), frame("churn", 10)


def hottest_listed(source, function, folder):
    """The text of the line on which `go tool pprof -list` puts the most. It must not complain."""
    env = os.environ | {"PPROF_TMPDIR": str(folder), "GOCACHE": str(ROOT / "build" / "go-cache")}
    command = ["go", "tool", "pprof", "-sample_index=samples", f"-list=^{function}$", source]
    done = subprocess.run(command, env=env, check=True, capture_output=True, text=True)
    assert not re.sub(r"(Fetching|Saved) profile.*\n", "", done.stderr)
    rows = re.findall(r"^ +(?:\d+|\.) +(\d+) +\d+:(.*)$", done.stdout, re.M)
    return max(rows, key=lambda row: int(row[0]))[1].strip()
