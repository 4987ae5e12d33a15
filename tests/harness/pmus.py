"""
Intel CPUs, simulated for an agent by tests/workloads/simulated_pmu.c. Their names, codes and scales
are those that Linux 6.12 puts in sysfs. Each event has a steady rate, so ratios are known.
"""

import os
from dataclasses import dataclass, field

from harness import workloads

FORMATS = {"event": "0-7", "umask": "8-15", "any": "21", "cmask": "24-31"}
# Events in a microsecond: cycles, instructions, cache references and misses, branches and misses.
GENERIC = {0x3C: 3000, 0xC0: 4500, 0x4F2E: 90, 0x412E: 9, 0xC4: 900, 0xC5: 18}
ALL_CPUS = range(os.cpu_count())

# By name: the definition in sysfs, the rate, and any scale.
ICE_LAKE = {
    "slots": ("event=0x00,umask=0x4", 15000),
    "topdown-retiring": ("event=0x00,umask=0x80", 6000),
    "topdown-bad-spec": ("event=0x00,umask=0x81", 1500),
    "topdown-fe-bound": ("event=0x00,umask=0x82", 3000),
    "topdown-be-bound": ("event=0x00,umask=0x83", 4500),
}
GRACEMONT = {
    "topdown-retiring": ("event=0xc2,umask=0x0", 2500),
    "topdown-bad-spec": ("event=0x73,umask=0x0", 500),
    "topdown-fe-bound": ("event=0x71,umask=0x0", 1000),
    "topdown-be-bound": ("event=0x74,umask=0x0", 6000),
}
SKYLAKE = {
    "topdown-total-slots": ("event=0x3c,umask=0x0", 3000, 4),
    "topdown-slots-issued": ("event=0xe,umask=0x1", 6600),
    "topdown-slots-retired": ("event=0xc2,umask=0x2", 6000),
    "topdown-fetch-bubbles": ("event=0x9c,umask=0x1", 1800),
    "topdown-recovery-bubbles": ("event=0xd,umask=0x3,cmask=1", 150, 4),
}
# With SMT these two count for both threads of a core, and so each thread has half of the scale.
SKYLAKE_SMT = SKYLAKE | {
    "topdown-total-slots": ("event=0x3c,umask=0x0,any=1", 6000, 2),
    "topdown-recovery-bubbles": ("event=0xd,umask=0x3,cmask=1,any=1", 300, 2),
}


@dataclass
class Pmu:
    events: dict = field(default_factory=dict)
    name: str = "cpu"
    type: int = 4
    counters: int = 8
    held: int = 0  # of those, by the NMI watchdog
    cpus: list | None = None  # of one kind of core
    cpumask: list | None = None  # of an uncore PMU, which opens anywhere
    raw: dict = field(default_factory=lambda: GENERIC)


def _config(definition):
    terms = (term.split("=") for term in definition.split(","))
    return sum(int(value, 0) << int(FORMATS[name].split("-")[0]) for name, value in terms)


def _files(pmu):
    yield "type", pmu.type
    for name in ["cpus", "cpumask"]:
        if getattr(pmu, name):
            yield name, ",".join(map(str, getattr(pmu, name)))
    for name, bits in FORMATS.items():
        yield f"format/{name}", f"config:{bits}"
    for name, (definition, _, *scale) in pmu.events.items():
        yield f"events/{name}", definition
        if scale:
            yield f"events/{name}.scale", scale[0]


def simulate(folder, *pmus, model=()):
    """The words to put before an agent's command, so that it sees these PMUs and no others."""
    lines = list(model)
    for pmu in pmus:
        for name, text in _files(pmu):
            path = folder / "devices" / pmu.name / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        mask = sum({1 << min(cpu, 63) for cpu in pmu.cpus or ALL_CPUS})
        rates = pmu.raw | {_config(event[0]): event[1] for event in pmu.events.values()}
        lines.append(f"pmu {pmu.type} {mask} {pmu.counters} {pmu.held}")
        lines += [f"event {pmu.type} {config} {rate}" for config, rate in rates.items()]
    (folder / "model").write_text("\n".join(lines) + "\n")
    library = workloads.build("simulated_pmu.c", "-shared", "-fPIC")
    return ["env", f"LD_PRELOAD={library}", f"SIMULATED_PMU={folder}"]
