"""Clients of Pyroscope's querier service, and readers of its answers."""

import base64
import json
import subprocess
from collections import Counter

import pytest

from harness import ROOT

CLIENTS = ROOT / "tests" / "clients"
SERVICE = "/querier.v1.QuerierService/"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"


class ConnectError(Exception):
    """Its text is "CODE: MESSAGE"."""


def plain_call(collector, method, request):
    """JSON with none of Connect's headers, as Profiles Drilldown sends it."""
    headers = {"content-type": "application/json"}
    reply = collector.request("POST", SERVICE + method, request, headers=headers)
    if reply.status != 200:
        raise ConnectError("{code}: {message}".format(**reply.json()))
    return reply.json()


class Clients:
    """connect-go, which is Grafana's library, inside buf; and connect-node."""

    def __init__(self, folder):
        if not (CLIENTS / "node_modules" / "@connectrpc").exists():
            pytest.skip("needs Connect's clients, which make test installs")
        self.schema = folder / "querier.binpb"
        subprocess.run(["protoc", "-I", CLIENTS, "-o", self.schema, "querier.proto"], check=True)
        command = ["node", CLIENTS / "querier.mjs", self.schema]
        self.node = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def close(self):
        self.node.kill()
        self.node.wait()

    def call(self, kind, url, token, method, request):
        """`kind` is "go", "proto" or "json". The token goes as Grafana's basic auth sends it."""
        credentials = "Basic " + base64.b64encode(f"grafana:{token}".encode()).decode()
        if kind == "go":
            answer = self._call_go(url + SERVICE + method, credentials, request)
        else:
            call = {"url": url, "binary": kind == "proto", "method": method, "request": request}
            call["headers"] = {"Authorization": credentials}
            print(json.dumps(call), file=self.node.stdin, flush=True)
            answer = json.loads(self.node.stdout.readline())
        if "code" in answer:
            raise ConnectError("{code}: {message}".format(**answer))
        return answer["response"]

    def _call_go(self, url, credentials, request):
        (buf,) = CLIENTS.glob("node_modules/@bufbuild/buf-*/bin/buf")
        words = ["--schema", self.schema, "-H", f"Authorization: {credentials}"]
        command = [buf, "curl", *words, "-d", json.dumps(request), url]
        env = {"HOME": str(self.schema.parent)}
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
        assert "{" in done.stdout + done.stderr, done.stderr
        return json.loads(done.stderr) if done.returncode else {"response": json.loads(done.stdout)}


def graph_stacks(graph, side=None):
    """
    {frames: self} of a flame graph, or of a diff's side 0 or 1. Like Grafana, it finds each box's
    parent by position alone. It checks that each total is the box's self and its children's.
    """
    width, first = (4, 0) if side is None else (7, 3 * side)
    stacks, parents = Counter(), None
    for level in graph["levels"]:
        values = [int(value) for value in (level["values"] if "values" in level else level)]
        boxes, end = [], 0
        for at in range(0, len(values), width):
            gap, total, own = values[at + first : at + first + 3]
            start, end = end + gap, end + gap + total
            name = graph["names"][values[at + width - 1]]
            assert gap >= 0 and (total or side is not None or parents is None)
            if parents is None:
                assert (start, own, name.split(" (")[0]) == (0, 0, "total")
                boxes.append({"start": 0, "end": end, "path": (), "left": total})
            elif total:
                (parent,) = [p for p in parents if p["start"] <= start and end <= p["end"]]
                parent["left"] -= total
                path = (*parent["path"], name)
                boxes.append({"start": start, "end": end, "path": path, "left": total - own})
                stacks[path] += own
        assert not any(parent["left"] for parent in parents or [])
        parents = boxes
    assert not any(parent["left"] for parent in parents)
    return +stacks


def labels_of(message):
    return {pair["name"]: pair["value"] for pair in message.get("labels", [])}


def points_of(series):
    """{Unix seconds: value}"""
    return {int(p["timestamp"]) / 1000: p.get("value", 0) for p in series.get("points", [])}


def profile_stacks(profile):
    """{frames: first value} of a pprof in JSON, as Drilldown's function details read it."""
    names = {f["id"]: profile["stringTable"][int(f["name"])] for f in profile.get("function", [])}
    places = {
        place["id"]: [names[line["functionId"]] for line in place["line"]]
        for place in profile.get("location", [])
    }
    stacks = Counter()
    for sample in profile.get("sample", []):
        frames = [name for place in sample["locationId"] for name in places[place]]
        stacks[tuple(reversed(frames))] += int(sample["value"][0])
    return stacks
