"""Programs with known answers, compiled on demand from tests/workloads."""

import contextlib
import hashlib
import os
import subprocess
from pathlib import Path

from harness import ROOT

SOURCES = ROOT / "tests" / "workloads"


def build(source, *flags, compiler="cc", name=None):
    """Returns the path. The file name, and so the comm, is `name` or the stem of the source."""
    path = SOURCES / source
    command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", str(path), *map(str, flags)]
    others = [flag for flag in flags if isinstance(flag, Path) and flag.suffix == ".c"]
    inputs = b"".join(p.read_bytes() for p in [path, *others, *sorted(SOURCES.rglob("*.h"))])
    digest = hashlib.sha256(repr(command).encode() + inputs).hexdigest()[:16]
    program = ROOT / "build" / "workloads" / digest / (name or path.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        partial = program.with_name(f"partial-{os.getpid()}")
        subprocess.run([*command, "-o", partial], check=True)
        # Another test may have built it meanwhile and be running it, so it is never replaced.
        with contextlib.suppress(FileExistsError):
            os.link(partial, program)
        partial.unlink()
    return program


def read_folded(text):
    """Folded stacks as {tuple of frames: weight}."""
    stacks = {}
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        frames = tuple(stack.split(";"))
        stacks[frames] = stacks.get(frames, 0) + int(weight)
    return stacks
