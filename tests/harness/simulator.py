"""The fleet simulator of tests/bench/simulator."""

import json
import subprocess

from harness import BUILD

SIMULATOR = BUILD / "tests" / "bench" / "fleet-simulator"


def command(recording, *urls, **options):
    """Keywords are its flags: hosts=10, live=True."""
    flags = [f"--collector={url}" for url in urls]
    for name, value in options.items():
        if value is not False:
            flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return [str(SIMULATOR), *flags, str(recording)]


def simulate(recording, *urls, **options):
    """Returns what it sent, all of which was acknowledged: batches, samples, weight, from, to."""
    done = subprocess.run(command(recording, *urls, **options), check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)
