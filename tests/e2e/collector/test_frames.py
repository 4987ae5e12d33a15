"""`frames=`, held against data from which the same frames were left out before it was sent."""

import random

import pytest
import tally_pb2 as pb
from harness.answers import json_stacks, minutes_ago, store, windows
from harness.commands import tally

START = minutes_ago(40)
NAMES = ["py.view", "py.render", "py.query", "eval", "call", "malloc", "[native frames missing]"]


def shown(stack, frames):
    language = [at for at, name in enumerate(stack) if name.startswith("py.")]
    if frames == "native":
        return [name for at, name in enumerate(stack) if at not in language]
    first_native = language[-1] if language and frames == "language" else 0
    return [name for at, name in enumerate(stack) if at in language or at >= first_native]


def fleet(capture, frames):
    rng, batches = random.Random(1), []
    for host in ["a", "b", "c", "d"]:
        for batch in windows(host, START, 24, capture=capture, run=host + capture):
            for _ in range(12):
                stack = ["start", *rng.choices(NAMES, k=rng.randrange(6))]
                ending = rng.choice([pb.ENDING_ROOT, pb.ENDING_LANGUAGE_ROOT, pb.ENDING_COPY_END])
                batch.add(shown(stack, frames), rng.randrange(1, 50), ending=ending)
            batches.append(batch)
    return batches


@pytest.mark.parametrize("frames", ["language", "native"])
def test_every_route_answers_as_if_only_those_frames_had_been_sent(collector, frames, tmp_path):
    store(collector, fleet("mixed", "all") + fleet("plain", frames))
    halves = {"base_from": START, "base_to": START + 120, "from_": START + 120}
    for route, fields, more in [
        ("profile", ["names", "nodes", "functions"], {}),
        ("profile", ["names", "nodes"], {"detail": "lines"}),
        ("profile", ["names", "nodes"], {"function": "eval", "view": "callers"}),
        ("function", ["callers", "callees"], {"function": "eval"}),
        ("timeline", ["series"], {"function": "eval", "step": "60s"}),
        ("diff", ["names", "nodes", "changes"], halves),
    ]:
        query = {"from_": START, "to": START + 240} | more
        ours = collector.json(f"/v1/{route}", capture="mixed", frames=frames, **query)
        theirs = collector.json(f"/v1/{route}", capture="plain", **query)
        whole = collector.json(f"/v1/{route}", capture="mixed", **query)
        assert [ours[f] for f in fields] == [theirs[f] for f in fields], (route, more)
        assert [ours[f] for f in fields] != [whole[f] for f in fields], (route, more)

    def report(batches, *flags):
        (tmp_path / "run.tally").write_bytes(b"".join(batch.upload() for batch in batches))
        return tally("report", tmp_path / "run.tally", "--format", "folded", *flags).stdout

    assert report(fleet("mixed", "all"), "--frames", frames) == report(fleet("plain", frames))


def test_auto_is_language_only_where_there_are_such_frames(collector):
    store(collector, fleet("mixed", "all") + fleet("native", "native"))
    for capture, chosen in [("mixed", "language"), ("native", "all")]:
        auto = collector.json("/v1/profile", from_=START, capture=capture, frames="auto")
        asked = collector.json("/v1/profile", from_=START, capture=capture, frames=chosen)
        assert auto["frames"] == chosen and json_stacks(auto) == json_stacks(asked)


def test_another_choice_is_refused(collector):
    for route in ("profile", "timeline"):
        reply = collector.request("GET", f"/v1/{route}?frames=python")
        assert reply.status == 400 and "language" in reply.text
    assert "language" in tally("report", "--frames", "python", "none.tally", status=2).stderr
