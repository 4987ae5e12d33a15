"""Batches written by Google's protobuf library, so that the codec is tested against another."""

import hashlib
import io
import itertools
import time

import tally_pb2 as pb
import zstandard

PERIOD = 10_000_000
USUAL_LABELS = ("comm", "cgroup", "unit", "container", "pod")
_sequences = itertools.count(1)


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def identifier(text):
    return hashlib.sha256(_bytes(text)).digest()[:16]


class Batch:
    """
    Batch(host="a").add("main;work", 30, comm="app").upload()

    `start` and `seconds` are in seconds, and other keywords are fields of the message. The agent
    and the run are named after the host unless given. A reading's count is what its samples weigh,
    unless reading() sets it. The batch declares the sample labels in `label_names`, and any others
    that its samples and counts have.
    """

    def __init__(self, host="host", start=None, seconds=10, capture="default", **fields):
        labels = fields.pop("labels", {})
        self.label_names = list(fields.pop("label_names", USUAL_LABELS))
        agent = fields.pop("agent", host)
        start = time.time() - 60 if start is None else start
        defaults = {
            "version": 2,
            "agent_id": identifier(agent),
            "run_id": identifier(b"run" + _bytes(fields.pop("run", agent))),
            "sequence": next(_sequences),
            "window": 1,
            "start_unix_ns": round(start * 1000) * 1_000_000,
            "duration_ns": round(seconds * 1e9),
        }
        self.head = pb.Batch(host=_bytes(host), capture=_bytes(capture), **(defaults | fields))
        for name, value in labels.items():
            self.head.labels.add(name=_bytes(name), value=_bytes(value))
        self.readings, self.counts = {}, {}

    def reading(self, event="cpu-clock", **facts):
        """Sets fields of the event's Reading."""
        self.readings.setdefault(event, ({}, []))[0].update(facts)
        return self

    def add(self, stack, count=1, weight=None, event="cpu-clock", **sample):
        """
        `stack` is outermost first: "a;b", or a list of names and of tuples (build ID, file,
        function start, address, name). A name that starts with "py." is a Python function. Other
        keywords: ending, cpu and the sample's labels.
        """
        frames = [f for f in stack.split(";") if f] if isinstance(stack, str) else stack
        weight = count * PERIOD if weight is None else weight
        self.reading(event).readings[event][1].append((frames, count, weight, sample))
        return self._declare(sample.keys() - {"ending", "cpu"})

    def count(self, event, count, running=1.0, **labels):
        """What one label set counted, with a counter for the share `running` of the time."""
        self.reading(event).counts.setdefault(event, []).append((count, running, labels))
        return self._declare(labels)

    def _declare(self, names):
        self.label_names += sorted(set(names) - set(self.label_names))
        return self

    def message(self):
        message = pb.Batch()
        message.CopyFrom(self.head)
        tables = _Tables(message, self.label_names)
        for group, (event, (facts, samples)) in enumerate(self.readings.items()):
            reading = message.readings.add(event=_bytes(event), group=group)
            reading.flags = pb.FLAG_OPENED | (pb.FLAG_SAMPLED if samples else 0)
            reading.enabled_ns = reading.running_ns = message.duration_ns
            reading.instances = 1
            tables.add_samples(reading, samples)
            tables.add_counts(reading, self.counts.get(event, []))
            for name, value in facts.items():
                setattr(reading, name, value)
            if "count" not in facts:
                reading.count = reading.kept_weight + reading.lost_weight + reading.dropped_weight
                reading.count += sum(reading.counter_count)
            if "estimate" not in facts:
                reading.estimate = reading.count
        return message

    def upload(self):
        return encode(self.message())


class _Tables:
    def __init__(self, message, label_names):
        self.message, self.label_names = message, label_names
        if message.version != 1:
            message.label_names.extend(map(_bytes, label_names))
        self.strings, self.label_sets, self.locations, self.nodes = {}, {}, {}, {}
        self.string("")

    def string(self, text):
        text = _bytes(text)
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.message.strings.append(text)
        return self.strings[text]

    def label_set(self, labels):
        key = tuple(self.string(labels.get(name, "")) for name in self.label_names)
        if key not in self.label_sets:
            self.label_sets[key] = len(self.label_sets)
            if self.message.version == 1:
                self.message.contexts.add(**dict(zip(self.label_names, key, strict=True)))
            else:
                self.message.label_values.extend(key)
        return self.label_sets[key]

    def add_counts(self, reading, counts):
        for count, running, labels in counts:
            reading.counter_label_set.append(self.label_set(labels))
            reading.counter_count.append(count)
            reading.counter_enabled_ns.append(self.message.duration_ns)
            reading.counter_running_ns.append(round(self.message.duration_ns * running))
            reading.counter_estimate.append(round(count / running))

    def location(self, frame):
        """Each location gets a function and a file of its own, so no start is a difference."""
        if frame not in self.locations:
            index = self.locations[frame] = len(self.locations)
            has_file = isinstance(frame, tuple)
            build_id, file, start, address, name = frame if has_file else ("", "", 0, 0, frame)
            kind = pb.FILE_KIND_USER if has_file else pb.FILE_KIND_NONE
            if _bytes(name).startswith(b"py."):
                kind, file = pb.FILE_KIND_PYTHON, "app.py"
            self.message.files.add(kind=kind, build_id=_bytes(build_id), name=_bytes(file))
            self.message.function_file.append(index)
            self.message.function_start.append(start)
            self.message.function_name.append(self.string(name))
            self.message.location_function.append(min(index, 1))
            self.message.location_offset.append(address - start)
        return self.locations[frame]

    def node(self, frames):
        node = 0
        for frame in frames:
            key = (node, self.location(frame))
            if key not in self.nodes:
                self.nodes[key] = len(self.nodes) + 1
                self.message.node_parent.append(self.nodes[key] - node if node else 0)
                self.message.node_location.append(key[1])
            node = self.nodes[key]
        return node

    def add_samples(self, reading, samples):
        rows = [(self.node(frames), frames, *rest) for frames, *rest in samples]
        previous = 0
        label_sets = (
            reading.sample_context if self.message.version == 1 else reading.sample_label_set
        )
        reading.endings.extend([0] * len(pb.Ending.values()))
        for node, frames, count, weight, sample in sorted(rows, key=lambda row: row[0]):
            labels = dict(sample)
            ending = labels.pop("ending", pb.ENDING_ROOT)
            reading.sample_node.append(node - previous)
            reading.sample_cpu.append(labels.pop("cpu", 0) + 1)
            label_sets.append(self.label_set({"comm": "app"} | labels))
            reading.sample_ending.append(ending)
            reading.sample_count.append(count)
            reading.sample_weight.append(weight)
            reading.endings[ending] += count
            reading.kept += count
            reading.kept_weight += weight
            reading.weight_squares += weight * weight / count
            reading.period_min = min(reading.period_min or weight, weight // count)
            reading.period_max = reading.pending_bound = max(reading.period_max, weight // count)
            if not frames or (isinstance(frames[-1], tuple) and not frames[-1][-1]):
                reading.unnamed_weight += weight
            previous = node


def encode(*messages):
    return zstandard.ZstdCompressor().compress(pb.Upload(batches=messages).SerializeToString())


def decode(upload):
    """The Batch messages of an upload or a recording."""
    reader = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(upload), read_across_frames=True)
    return list(pb.Upload.FromString(reader.read()).batches)


def sample_labels(batch, reading, row):
    """The labels that one row of a reading's samples has, as text."""
    first = reading.sample_label_set[row] * len(batch.label_names)
    return {
        name.decode(): batch.strings[value].decode(errors="surrogateescape")
        for name, value in zip(batch.label_names, batch.label_values[first:], strict=False)
        if value
    }
