"""Records a command with the agent, and reads the stacks as they are on the wire."""

import math
import subprocess
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from harness import AGENT, batches

USER, KERNEL, JIT, PYTHON, RUBY, PHP, JAVA, JS = range(1, 9)
GAP = "[native frames missing]"
ENDINGS = (
    "root no_user_stack not_wanted missing copy_end depth no_rule no_file bad_frame file_timeout "
    "file_limit index_limit other_stack woke language_root"
).split()


@dataclass(frozen=True)
class Frame:
    kind: int
    file: str
    build_id: str
    start: int
    offset: int
    name: str
    source_file: str = ""
    start_line: int = 0
    line: int = 0


@dataclass
class Stack:
    frames: tuple  # outermost first
    ending: str
    count: int
    labels: dict

    @property
    def user(self):
        return [frame for frame in self.frames if frame.kind != KERNEL]

    @property
    def names(self):
        """Of the user frames. One that has none is given as [FILE]."""
        return [frame.name or f"[{frame.file}]" for frame in self.user]

    @property
    def language(self):
        """The names of the frames that a runtime gave, as in "main;spin"."""
        return ";".join(frame.name for frame in self.frames if frame.kind >= PYTHON)


def _text(data):
    return data.decode(errors="surrogateescape")


def _locations(batch, strings):
    functions, start, previous = [], 0, None
    for index, step, name in zip(
        batch.function_file, batch.function_start, batch.function_name, strict=True
    ):
        start, previous, file = (
            step + (start if index == previous else 0),
            index,
            batch.files[index],
        )
        functions.append(((file.kind, _text(file.name), _text(file.build_id), start), name))
    sources = [strings[index] for index in batch.function_source_file] or [""] * len(functions)
    starts = batch.function_start_line or [0] * len(functions)
    lines = batch.location_line or [0] * len(batch.location_offset)
    return [
        Frame(*functions[at][0], offset, strings[functions[at][1]], sources[at], starts[at], line)
        for at, offset, line in zip(
            accumulate(batch.location_function), batch.location_offset, lines, strict=True
        )
    ]


def read(upload):
    """Every stack of a recording's first event."""
    stacks = []
    for batch in batches.decode(upload):
        strings = [_text(text) for text in batch.strings] or [""]
        locations, nodes, reading = _locations(batch, strings), [()], batch.readings[0]
        for back, location in zip(batch.node_parent, batch.node_location, strict=True):
            nodes.append((*(nodes[-back] if back else ()), locations[location]))
        for row, node in enumerate(accumulate(reading.sample_node)):
            labels = batches.sample_labels(batch, reading, row)
            ending = ENDINGS[reading.sample_ending[row]]
            stacks.append(Stack(nodes[node], ending, reading.sample_count[row], labels))
    return stacks


def record(folder, *command, flags=(), prefix=(), agent=AGENT):
    """Samples the command's CPU time 2,000 times a second, unless `flags` give an event."""
    path = folder / "stacks.tally"
    rate = [] if "-e" in flags else ["-c", "500000"]
    words = [*prefix, agent, "record", "-o", path, *rate, *flags, "--", *command]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return read(path.read_bytes())


def start_waiting(spawn, command):
    """Starts a workload that says "waiting", and goes on when its input is closed."""
    process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"waiting\n"
    return process


def record_running(spawn, recording, process, pid, agent=(AGENT,)):
    """Attaches to `pid`, lets the waiting workload go on, and records until it exits."""
    words = ["record", "-c", "500000", "-o", recording, "-p", pid]
    recorder = spawn(*agent, *words, stderr=subprocess.PIPE, text=True)
    assert any("measuring" in line for line in recorder.stderr)
    process.stdin.close()
    assert recorder.wait(60) == 0
    return read(recording.read_bytes())


def total(stacks):
    return sum(stack.count for stack in stacks)


def through(stacks, name):
    """Those that have a frame of that name, of which there must be some."""
    found = [stack for stack in stacks if any(frame.name == name for frame in stack.frames)]
    assert found, f"no stack has {name}: {tally(stacks).most_common(5)}"
    return found


def tally(stacks):
    """Samples by their ending and their user frames, as in "root _start;main"."""
    counts = Counter()
    for stack in stacks:
        counts[f"{stack.ending} {';'.join(stack.names)}"] += stack.count
    return counts


def assert_nearly_all(found, is_right):
    """At least 98% of the samples, give or take two standard errors."""
    wrong = [stack for stack in found if not is_right(stack)]
    allowed = 0.02 * total(found)
    assert total(wrong) <= allowed + 2 * math.sqrt(allowed), tally(wrong).most_common(3)


def assert_split(heavy, light):
    """The two counts of samples are as 75 to 25."""
    assert heavy + light >= 200
    assert abs(heavy / (heavy + light) - 0.75) < 0.03 + 4 * math.sqrt(0.19 / (heavy + light))


def in_order(stack, *names):
    rest = iter(stack.names)
    return all(name in rest for name in names)


def gaps(recording):
    """The samples that the agent says lack their frames, and those that it kept."""
    readings = [batch.readings[0] for batch in batches.decode(recording.read_bytes())]
    return sum(sum(r.gap_count) for r in readings), sum(r.kept for r in readings)


def assert_lines(found, name, source, **lines):
    """Nearly all samples through the function have it in that file, with those fields."""

    def is_right(frame):
        place = (frame.name, frame.file, frame.source_file)
        fields = {field: getattr(frame, field) for field in lines}
        return place == (name, source.name, str(source)) and fields == lines

    assert_nearly_all(through(found, name), lambda stack: any(map(is_right, stack.frames)))


def line_with(source, text):
    return next(n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)


def assert_same_shares(ours, theirs, top_total=60, top_self=15, slack=0.015):
    """Two profilers' counts of stacks give their top functions the same shares, within chance."""

    def shares(folded, part):
        counts = Counter()
        for names, count in folded.items():
            counts.update(dict.fromkeys(names[part], count))
        return {name: count / sum(folded.values()) for name, count in counts.most_common()}

    spread = math.sqrt(1 / sum(ours.values()) + 1 / sum(theirs.values()))
    assert spread < 0.15
    apart = []
    for part, top in [(slice(None), top_total), (slice(-1, None), top_self)]:
        mine, its = shares(ours, part), shares(theirs, part)
        for name in dict.fromkeys([*mine][:top] + [*its][:top]):
            a, b = mine.get(name, 0), its.get(name, 0)
            print(f"{a:6.1%} {b:6.1%} {name}")
            if abs(a - b) >= slack + 5 * spread * math.sqrt((a + b) / 2 * (1 - (a + b) / 2)):
                apart.append((name, a, b))
    assert not apart
