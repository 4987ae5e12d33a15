"""
A made-up fleet's week, with planted regressions among all that can be mistaken for one.

Each service has a daily cycle of traffic, a quiet weekend, and hosts that start and stop with the
traffic and each have a mix of their own. Its functions have daily cycles and slow noise of their
own. It runs a nightly job, has a spike and a deploy each day, and once renames a function and once
makes one faster. The steps are the only truth that a scan should report.
"""

import math
import random
import time
from dataclasses import dataclass
from datetime import datetime

from harness import wait_for
from harness.batches import Batch, encode, identifier

MINUTE, HOUR, DAY = 60, 3600, 86400
HZ = 19
PERIOD = 10**9 // HZ
BUSY_CORES = 4  # of a host, at the most
HANDLERS, SHARED, OWN = 6, 10, 40
HOST_SPREAD = 0.03  # of a function's cost between hosts
DRIFT = 0.01  # of a function's cost from hour to hour, half of which lasts into the next hour
CYCLE = 0.05  # the most by which a function's share follows the time of day
UPLOAD_BATCHES = 200


@dataclass
class Step:
    service: str
    function: str
    time: float
    share: float
    deployed: bool


@dataclass
class Change:
    """From `start` to `end`, the stacks that hold `function` cost `factor` times as much."""

    function: str
    factor: float
    start: float
    end: float = math.inf


def part_between(start, end, window_start, seconds):
    return max(min(end, window_start + seconds) - max(start, window_start), 0) / seconds


class Service:
    def __init__(self, name, hosts, start, end, shares, seed):
        self.name, self.hosts, self.start, self.end = name, hosts, start, end
        rng = self.rng = random.Random(f"{seed}{name}")
        # Phases count from the start, so that a seed gives the same week whenever it is made.
        self.phase = rng.uniform(0, DAY) - start
        weights = {f"main;serve;own{i}": 1 / (i + 3) for i in range(OWN)}
        for handler in range(HANDLERS):
            for leaf in range(SHARED):
                weights[f"main;serve;handler{handler};shared{leaf}"] = (
                    0.2 / (handler + 2) / (leaf + 1) ** 0.5
                )
        self.base = {stack: weight / sum(weights.values()) for stack, weight in weights.items()}
        self.stacks = [*self.base, "main;serve;renamed", "main;nightly", "main;housekeeping"]
        self.functions = sorted({name for stack in self.base for name in stack.split(";")[2:]})
        self.cycles = {
            f: (rng.uniform(0, CYCLE), rng.uniform(0, DAY) - start) for f in self.functions
        }
        self.drifts = dict.fromkeys(self.functions, 0)
        self.deploys = [rng.uniform(day, day + DAY) for day in range(start, end, DAY)]
        self.plan_changes(shares)
        self.slots, self.started, self.templates = {}, 0, {}

    def share_of(self, function):
        return sum(share for stack, share in self.base.items() if function in stack.split(";"))

    def plan_changes(self, shares):
        rng, length = self.rng, self.end - self.start
        early, late = self.start + length / 12, self.end - length / 12
        deploys = [moment for moment in self.deploys if early < moment < late] or [
            (early + late) / 2
        ]
        self.renamed, faster = (f"own{i}" for i in rng.sample(range(OWN // 2), 2))
        self.rename_time = rng.choice(deploys)
        self.changes = [Change(faster, 0.5, rng.choice(deploys))]
        for day in range(self.start, self.end, DAY):
            moment = rng.uniform(day, day + DAY)
            self.changes.append(
                Change(rng.choice(self.functions), 3, moment, moment + rng.uniform(5, 60) * MINUTE)
            )
        self.steps = []
        free = [f for f in self.functions if f not in (self.renamed, faster)]
        for function, share in zip(rng.sample(free, len(shares)), shares, strict=True):
            deployed = rng.random() < 0.5
            moment = rng.choice(deploys) if deployed else rng.uniform(early, late)
            self.changes.append(Change(function, 1 + share / self.share_of(function), moment))
            self.steps.append(Step(self.name, function, moment, share, deployed))

    def traffic(self, moment):
        """As a share of the peak."""
        weekend = 0.8 if 3 * DAY < moment - self.start < 5 * DAY else 1
        return weekend * (0.7 + 0.3 * math.sin(2 * math.pi * (moment + self.phase) / DAY))

    def mix(self, start, seconds):
        """What each stack but the last costs in a window, for one core's worth of traffic."""
        kept, factors = 0.5 ** (seconds / HOUR), {}
        for function, (size, phase) in self.cycles.items():
            fresh = self.rng.gauss(0, DRIFT * math.sqrt(1 - kept * kept))
            drift = self.drifts[function] = kept * self.drifts[function] + fresh
            factors[function] = 1 + drift + size * math.sin(2 * math.pi * (start + phase) / DAY)
        for change in self.changes:
            factors[change.function] *= 1 + (change.factor - 1) * part_between(
                change.start, change.end, start, seconds
            )
        costs = {
            stack: share * math.prod(factors[f] for f in stack.split(";")[2:])
            for stack, share in self.base.items()
        }
        old = f"main;serve;{self.renamed}"
        moved = costs[old] * part_between(self.rename_time, math.inf, start, seconds)
        costs[old] -= moved
        night = start - (start + self.phase) % DAY + HOUR
        return [
            *costs.values(),
            moved,
            0.05 * part_between(night, night + 3 * HOUR, start, seconds),
        ]

    def scale(self, count):
        """Starts or stops hosts until `count` run. One that starts is a new machine."""
        for slot in range(self.hosts):
            if slot >= count:
                self.slots.pop(slot, None)
            elif slot not in self.slots:
                self.started += 1
                mix = [self.rng.lognormvariate(0, HOST_SPREAD) for _ in self.stacks]
                self.slots[slot] = {"name": f"{self.name}-{self.started}", "mix": mix, "window": 0}

    def template(self, version):
        """A batch with one row for each stack, in their order."""
        if version not in self.templates:
            labels = {"service_name": self.name, "service_version": f"1.{version}"}
            labels["build_id"] = identifier(f"{self.name}{version}").hex()
            batch = Batch(label_names=["comm", *labels])
            for stack in self.stacks:
                batch.add(stack, **labels)
            message = batch.message()
            nodes = message.readings[0].sample_node
            self.templates[version] = message, [sum(nodes[: i + 1]) for i in range(len(nodes))]
        return self.templates[version]

    def message(self, host, start, seconds, means):
        template, nodes = self.template(sum(moment <= start + 1 for moment in self.deploys))
        message = type(template)()
        message.CopyFrom(template)
        host["window"] += 1
        message.host = host["name"].encode()
        message.agent_id = message.run_id = identifier(host["name"])
        message.sequence = message.window = host["window"]
        message.start_unix_ns, message.duration_ns = round(start * 1e9), round(seconds * 1e9)
        gauss = self.rng.gauss
        counts = [round(gauss(mean, mean**0.5)) for mean in means]
        set_samples(
            message.readings[0],
            message.duration_ns,
            [(n, c) for n, c in zip(nodes, counts, strict=True) if c > 0],
        )
        return message

    def window(self, start, seconds):
        """Every host's batches. A deploy ends a window, since a batch here has one version."""
        traffic = self.traffic(start) * self.rng.lognormvariate(0, 0.02)
        self.scale(min(math.ceil(self.hosts * self.traffic(start)), self.hosts))
        load = BUSY_CORES * traffic * self.hosts / len(self.slots)
        cuts = [
            start,
            *(int(t) for t in self.deploys if start + 1 < t < start + seconds - 1),
            start + seconds,
        ]
        for first, last in zip(cuts, cuts[1:], strict=False):
            samples = HZ * (last - first)
            costs = [load * cost for cost in self.mix(first, last - first)] + [0.02 * BUSY_CORES]
            for host in self.slots.values():
                means = [samples * cost * own for cost, own in zip(costs, host["mix"], strict=True)]
                yield self.message(host, first, last - first, means)


def set_samples(reading, duration_ns, rows):
    nodes, counts = zip(*rows, strict=True)
    for column in ("sample_label_set", "sample_cpu", "sample_ending"):
        del getattr(reading, column)[len(rows) :]
    reading.sample_node[:] = [b - a for a, b in zip((0, *nodes), nodes, strict=False)]
    reading.sample_count[:] = counts
    del reading.sample_weight[:]
    reading.kept = reading.endings[0] = sum(counts)
    reading.count = reading.estimate = reading.kept_weight = reading.kept * PERIOD
    reading.weight_squares = reading.kept * PERIOD**2
    reading.period_min = reading.period_max = reading.pending_bound = PERIOD
    reading.enabled_ns = reading.running_ns = duration_ns


class Week:
    """
    Each service gets one step for each of `shares`. Windows last an hour, which is as finely as a
    store keeps old data, and ten minutes in the last `fine_days`.
    """

    def __init__(self, hosts=200, services=10, shares=(0.005,), days=7, fine_days=0, seed=1):
        self.end = int(time.time()) // HOUR * HOUR
        self.start, self.fine_start = self.end - days * DAY, self.end - fine_days * DAY
        self.services = [
            Service(f"svc{i}", hosts // services, self.start, self.end, shares, seed)
            for i in range(services)
        ]
        self.steps = [step for service in self.services for step in service.steps]
        self.range = {"from_": self.start, "to": self.end}

    def send(self, collector):
        starts = [
            *range(self.start, self.fine_start, HOUR),
            *range(self.fine_start, self.end + 1, 10 * MINUTE),
        ]
        messages = []
        for start, end in zip(starts, starts[1:], strict=False):
            for service in self.services:
                messages += service.window(start, end - start)
            while len(messages) >= UPLOAD_BATCHES or (messages and end == self.end):
                some, messages = messages[:UPLOAD_BATCHES], messages[UPLOAD_BATCHES:]
                reply = collector.post("/v1/batches", encode(*some)).ok().json()
                assert reply["stored"] == len(some), reply

    def score(self, regressions):
        """Each step's report, or None, and the reports of nothing that was planted."""
        reports = {}
        for row in regressions:
            reports.setdefault((row["labels"]["service_name"], row["function"]), row)
        found = [reports.get((step.service, step.function)) for step in self.steps]
        return found, [row for row in regressions if row not in found]


def seconds_off(step, report):
    return (
        abs(datetime.fromisoformat(report["time"]).timestamp() - step.time) if report else math.inf
    )


def wait_for_rollups(collector, seconds=120):
    def are_built():
        return "\ntally_collector_rollups_pending 0\n" in collector.get("/metrics").text

    wait_for(are_built, "the rollups", seconds, every=0.2)
