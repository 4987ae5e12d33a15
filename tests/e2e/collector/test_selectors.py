"""Selectors mean what they do in Prometheus, whose regular expressions are Go's."""

import os
import random
import subprocess
import time

import pytest
from harness import ROOT
from harness.batches import Batch
from harness.marks import needs_command

PATTERNS = int(os.environ.get("TALLY_TEST_PATTERNS", 1500))
LETTERS = [*"aaabbAKks1_- \n.]{", "ü", "Ü", "σ", "ς", "\u212a", "\u017f", "日", "😀"]
PIECES = [
    *LETTERS[:-1],
    *"...||**++??^$()[",
    *r"\d \D \w \W \s \S \b \B \A \z \. \- \n \x61 \x{fc} \141 \1 \e \ \Qa.\E \Q".split(),
    *r"\pL \PL \p{Lu} \p{Greek} \p{^Han} \p{Nope} .* .+".split(),
    *"{2} {0} {1,} {0,2} {1,3}? {,2} {3,1} {01} {1001}".split(),
    *"(?i) (?m) (?-s) (?U) (?-) (?x) (?=a)".split(),
]
MEMBERS = [*LETTERS, *r"a-z A-Z z-a à-ÿ \d \W \pL \] \x{65e5} [:alpha:] [:^digit:] [:no:]".split()]


def draw_pattern(rng, depth=0):
    def piece():
        kind = rng.random()
        if kind < 0.15 and depth < 3:
            opening = rng.choice(["(", "(?:", "(?i:", f"(?P<n{rng.getrandbits(30)}>"])
            return opening + draw_pattern(rng, depth + 1) + rng.choice([")", ")*", ")+", "){2}"])
        if kind < 0.3:
            members = "".join(rng.choices(MEMBERS, k=rng.randint(1, 3)))
            return rng.choice(["[", "[^"]) + members + rng.choice(["]", "]*"])
        return rng.choice(PIECES)

    return "".join(piece() for _ in range(rng.randint(0, 4)))


def chosen(collector, match, label="host"):
    """The values of `label` that the selector leaves, or "error"."""
    reply = collector.get("/v1/labels", label=label, match=match)
    return "error" if reply.status == 400 else sorted(reply.ok().json()["values"])


@needs_command("go")
def test_patterns_answer_as_go_does(collector):
    rng = random.Random(1)
    values = [b"", b"\xff", b"a\xc3", *(letter.encode() for letter in sorted(set(LETTERS)))]
    values += ["".join(rng.choices(LETTERS, k=rng.randint(2, 4))).encode() for _ in range(60)]
    batch = Batch()
    for index, value in enumerate(values):
        batch.add("main", value=value, index=str(index))
    collector.upload(batch)
    patterns = [draw_pattern(rng) for _ in range(PATTERNS)]
    lines = [",".join(value.hex() for value in values), *(p.encode().hex() for p in patterns)]
    answers = subprocess.check_output(
        ["go", "run", ROOT / "tests" / "workloads" / "patterns.go"],
        input="\n".join(lines) + "\n",
        env=os.environ | {"GOCACHE": str(ROOT / "build" / "go-cache")},
        text=True,
    ).splitlines()
    assert sum(answer not in ("", "error") for answer in answers) > PATTERNS / 4
    for pattern, answer in zip(patterns, answers, strict=True):
        expected = answer if answer == "error" else sorted(answer.split())
        assert chosen(collector, f"value=~`{pattern}`", "index") == expected, pattern


def test_a_pattern_that_would_backtrack_has_its_answer(collector):
    names = ["a" * 60 + "b", "a" * 255 + "b"]
    collector.upload(*(Batch(name).add("main") for name in [*names, "a" * 60]))
    assert chosen(collector, '{host=~"(a|aa)+c.*|a+b.*"}') == sorted(names)
    assert chosen(collector, '{host!~"(a|aa)+c.*|a+b.*"}') == ["a" * 60]


def test_text_is_characters_with_the_escapes_of_prometheus(collector):
    collector.upload(Batch("zürich").add("main"), Batch("zuerich").add("main"))
    for value in [r"z\u00fcrich", r"z\U000000FCrich", r"z\303\274rich", r"z\xc3\xbcrich"]:
        assert chosen(collector, f'host="{value}"') == ["zürich"]
        assert chosen(collector, f"host=~'{value}'") == ["zürich"]
    for pattern in ["z.rich", "(?i)ZÜRICH", "z[ü]rich", r"\pL{6}"]:
        assert chosen(collector, f"host=~{pattern}") == ["zürich"]


@pytest.mark.parametrize(
    "match, words",
    [
        ("host=~(?!db).*", "host!~"),
        (r"host=~(a)\1", "back-reference"),
        ("host=~*", ".* for any text"),
        ("host=~(a{1000}){1000}", "too large"),
        (",".join(["host=~a{1000}"] * 11), "too large together"),
    ],
)
def test_what_cannot_be_matched_in_linear_time_is_refused(collector, match, words):
    assert words in collector.get("/v1/profile", match=match).error(400)


def test_the_slowest_pattern_ends_at_the_deadline(start_collector):
    """In full it would take many minutes, and giving up must not read as "no match"."""
    collector = start_collector("--query-timeout", "200ms")
    batch = Batch()
    for number in range(4000):
        batch.add("main", comm=f"{number:4000}")
    collector.upload(batch)
    start = time.monotonic()
    for route in ["profile", "timeline", "labels", "audit"]:
        reply = collector.get(f"/v1/{route}", match="comm=~((.*){999}){3}")
        assert "deadline" in reply.error(504)
    assert time.monotonic() - start < 60
