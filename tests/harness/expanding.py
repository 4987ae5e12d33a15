"""Inputs that are small as sent, and large once they are spelled out."""

import gzip

import pprof_pb2 as pprof
import tally_pb2 as pb

from harness.batches import Batch, decode, encode

LONG_NAME = b"n" * 4096
DEPTH = 1000


def batch(names, parents, locations, leaves, comms=(b"app",), functions=None):
    """
    `functions` has the index of each one's name, and each has one location. `parents` is as on the
    wire. Each process has one sample in each of `leaves`, which is a range of nodes.
    """
    message = Batch(label_names=["comm"]).reading(period_min=1, period_max=1).message()
    functions = range(len(names)) if functions is None else functions
    message.strings.extend([*names, *comms])
    message.label_values.extend(range(len(names) + 1, len(message.strings)))
    message.files.add(kind=pb.FILE_KIND_USER, name=b"app", build_id=b"ab")
    message.function_file.extend([0] * len(functions))
    message.function_start.extend([16] * len(functions))
    message.function_name.extend(name + 1 for name in functions)
    message.location_function.extend([0] + [1] * (len(functions) - 1))
    message.location_offset.extend([0] * len(functions))
    message.node_parent.extend(parents)
    message.node_location.extend(locations)

    (reading,), rows = message.readings, len(leaves) * len(comms)
    steps = [leaves.step] + [0] * (len(comms) - 1)
    reading.sample_node.extend(steps * len(leaves))
    reading.sample_node[0] = leaves.start
    reading.sample_label_set.extend(list(range(len(comms))) * len(leaves))
    reading.sample_cpu.extend([1] * rows)
    reading.sample_ending.extend([pb.ENDING_ROOT] * rows)
    reading.sample_count.extend([1] * rows)
    reading.flags |= pb.FLAG_SAMPLED
    reading.endings[pb.ENDING_ROOT] = reading.kept = reading.kept_weight = rows
    reading.count = reading.estimate = reading.weight_squares = rows
    return encode(message)


def flat(names, functions):
    count = len(functions)
    return batch(names, [0] * count, range(count), range(1, count + 1), functions=functions)


def shared_name(count):
    """That many functions have one long name."""
    return flat([LONG_NAME], [0] * count)


def unprintable_names(count):
    """Each byte is shown as four."""
    return flat([b"%08d" % n + b"\1" * 4000 for n in range(count)], range(count))


def _doubled_type(levels):
    """A mangled C++ type in which each level holds the one below it twice."""
    closings = (f"S{digit}_E" for digit in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:levels])
    return ("S0_I" * levels + "S0_IiE" + "".join(closings)).encode()


def mangled_names(count):
    """Back-references make each name of 90 bytes over 2 KiB long."""
    return flat([b"_Z8f%07dI1p%sEvv" % (n, _doubled_type(8)) for n in range(count)], range(count))


def endless_names(count):
    """A demangler can work on each for years, and write nothing."""
    names = [b"_Z8f%07dI1pDp%sEvv" % (n, _doubled_type(35)) for n in range(count)]
    return flat([*names, b"_RMINvC1a1bFGzzzzzzzzzz_EuEu"], range(count + 1))


def deep_stacks(count, names=(LONG_NAME,)):
    """That many leaves hang from one deep stack."""
    names = [*names, *(b"leaf%d" % n for n in range(count))]
    parents = [0, *[1] * (DEPTH - 1), *range(1, count + 1)]
    locations = [0] * DEPTH + list(range(1, count + 1))
    return batch(names, parents, locations, range(DEPTH + 1, DEPTH + count + 1))


def quoted_stacks(count):
    """That many deep stacks of one name, which JSON and XML spell at length."""
    parents, names = ([0] + [1] * (DEPTH - 1)) * count, [b"root%d" % n for n in range(count)]
    locations = [location for n in range(count) for location in [n + 1] + [0] * (DEPTH - 1)]
    return batch([b'"' * 4096, *names], parents, locations, range(DEPTH, DEPTH * count + 1, DEPTH))


def many_processes(count):
    """Each process has the same deep stacks, and a profile gives each its own copy."""
    comms = [b"comm%d" % n for n in range(count)]
    parents = ([0] + [1] * (DEPTH - 1)) * 8
    locations = [n // DEPTH for n in range(8 * DEPTH)]
    names = [b"f%d" % n for n in range(8)]
    return batch(names, parents, locations, range(DEPTH, 8 * DEPTH + 1, DEPTH), comms)


def long_labels(count):
    return batch(
        [b"main"], [0], [0], range(1, 2), [b"%08d" % n + b'"' * 4000 for n in range(count)]
    )


def repeated_samples(count):
    """Rows that were not merged, all of one deep stack."""
    (message,) = decode(
        batch([b"f"], [0] + [1] * (DEPTH - 1), [0] * DEPTH, range(DEPTH, DEPTH + 1))
    )
    (reading,) = message.readings
    for column in ("label_set", "cpu", "ending", "count"):
        values = getattr(reading, f"sample_{column}")
        values.extend([values[0]] * (count - 1))
    reading.sample_node.extend([0] * (count - 1))
    reading.endings[pb.ENDING_ROOT] = reading.kept = reading.kept_weight = count
    reading.count = reading.estimate = reading.weight_squares = count
    return encode(message)


def counted_labels(count):
    """Counters of long label values, which CSV repeats for each bucket."""
    made = Batch()
    for n in range(count):
        made.count("cycles", 1, comm=b"%08d" % n + b'"' * 4000)
    return made.upload()


def folded_lines(count):
    """Deep stacks that differ at the root, so that they share no node."""
    return gzip.compress(b"".join(b"%d" % n + b";f" * DEPTH + b" 1\n" for n in range(count)), 1)


def _profile():
    profile = pprof.Profile(strings=[b"", b"cpu", b"count", LONG_NAME])
    profile.columns.add(name=1, unit=2)
    return profile


def _with_samples(profile, count, **sample):
    samples = pprof.Profile(samples=[pprof.Sample(values=[1], **sample)]).SerializeToString()
    return gzip.compress(profile.SerializeToString() + samples * count, 1)


def pprof_inlined(count, name=1):
    """Each sample is one location, into which a deep stack was inlined."""
    profile = _profile()
    profile.functions.add(id=1, name=name)
    profile.locations.add(id=1, lines=[pprof.Line(function=1)] * DEPTH)
    return _with_samples(profile, count, locations=[1])


def pprof_labels(count):
    """Each sample has many labels of one long value."""
    profile = _profile()
    profile.strings.extend(b"label%d" % n for n in range(31))
    return _with_samples(profile, count, labels=[{"name": 4 + n, "text": 3} for n in range(31)])


def pprof_distinct(count):
    """Each sample has a caller of its own, so no two share a node of their deep stacks."""
    profile = _profile()
    profile.functions.add(id=1, name=1)
    profile.locations.add(id=1, lines=[pprof.Line(function=1)] * DEPTH)
    for n in range(2, count + 2):
        profile.locations.add(id=n, address=n)
        profile.samples.add(values=[1], locations=[1, n])
    return _with_samples(profile, 0)


def pprof_long_names(count):
    return pprof_inlined(count, name=3)


def folded_blanks(count):
    return gzip.compress(b"\n" * 1_000_000) * count
