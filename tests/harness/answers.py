"""Readers for the collector's formats, each of which checks that its answer adds up."""

import gzip
import re
import time
from collections import Counter
from xml.etree import ElementTree

import pprof_pb2

from harness.batches import Batch

SVG = "{http://www.w3.org/2000/svg}"
TIME_UNITS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "min": 60e9, "h": 3600e9, "d": 86400e9}


def minutes_ago(minutes):
    """A whole minute, in Unix seconds."""
    return (int(time.time()) // 60 - minutes) * 60


def windows(host, start, count, seconds=10, ended=True, **fields):
    """The consecutive batches of one run, still without readings."""
    return [
        Batch(
            host,
            start + i * seconds,
            seconds,
            window=i + 1,
            last=ended and i == count - 1,
            **fields,
        )
        for i in range(count)
    ]


def store(collector, batches):
    reply = collector.upload(*batches)
    assert reply["stored"] == len(batches), reply


def json_stacks(answer, side=""):
    """{frames: self}. `side` is "" or "base_"."""
    nodes, paths, stacks = answer["nodes"], [()], Counter()
    sums = list(nodes[side + "self"])
    for index, parent in list(enumerate(nodes["parent"]))[1:]:
        paths.append((*paths[parent], answer["names"][nodes["name"][index]]))
        stacks[paths[index]] += nodes[side + "self"][index]
        sums[parent] += nodes[side + "total"][index]
    assert sums == nodes[side + "total"]
    assert sums[0] == (answer["base"] if side else answer)["total"]
    return +stacks


def read_pprof(body):
    return pprof_pb2.Profile.FromString(gzip.decompress(body))


def pprof_stacks(profile, column):
    functions = {f.id: profile.strings[f.name].decode() for f in profile.functions}
    names = {p.id: [functions[line.function] for line in p.lines] for p in profile.locations}
    stacks = Counter()
    for sample in profile.samples:
        stack = [name for id in sample.locations for name in names[id]]
        stacks[tuple(reversed(stack))] += sample.values[column]
    return stacks


def top_cost(text):
    """A count as it is, and a time such as "1.52s" in nanoseconds, to the digits that it has."""
    digits, unit = re.fullmatch(r"([\d.]+)(\D*)", text).groups()
    return float(digits) * TIME_UNITS[unit] if unit else int(digits)


def top_rows(text):
    """{name: (self, total)}, where the total of [other] is None."""
    skip = 7 if "of whole" in text else 6
    rows = [line.split(None, skip) for line in text.splitlines() if not line.startswith("#")]
    return {r[-1]: (top_cost(r[0]), None if r[3] == "-" else top_cost(r[3])) for r in rows}


def svg_boxes(body):
    """[(title, total)], the root first. Parsing it shows that it is well formed."""
    root = ElementTree.fromstring(body)
    assert {element.tag for element in root.iter()} <= {
        SVG + tag for tag in ("svg", "g", "rect", "text", "title")
    }
    return [(g.find(SVG + "title").text, int(g.get("data-total"))) for g in root.iter(SVG + "g")]
